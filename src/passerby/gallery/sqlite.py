"""A gallery in one SQLite file.

`secure_delete` zeroes a deleted row, but not the copies that it left when SQLite moved it between
pages, which deleting its neighbours causes. So names and contents have tables where no row ever
moves: rows are only appended, and are erased by overwriting them with zeros of the same length.
"""

import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any

from passerby.core.errors import PasserbyError, StorageError
from passerby.gallery import int8_index
from passerby.gallery.records import Entry, Scope
from passerby.gallery.store import (
    SHARED_INDEXES,
    SHARED_TABLES,
    Row,
    Store,
    chunks,
    marks,
    pack,
    source_key,
)
from passerby.retrieval.similarity import Floats

APPLICATION_ID = int.from_bytes(b"PsBy")
WAIT_SECONDS = 60
APPEND_ONLY = {
    "passerby_names": ("source", "camera", "label"),
    "passerby_contents": ("details", "vector", "thumbnail"),
}
SPARE_CANDIDATES = 40  # beyond twice the number asked for, to absorb 8-bit rounding
ADVICE = {
    sqlite3.SQLITE_BUSY: "another process is using it; try again when that ends",
    sqlite3.SQLITE_FULL: "the disk is full; free some space and run the command again",
    sqlite3.SQLITE_IOERR: "a write or read failed; check for a full disk and run the command again",
    sqlite3.SQLITE_NOTADB: "it is not a passerby gallery; check the path",
    sqlite3.SQLITE_CORRUPT: "it is damaged; restore it from a backup",
    sqlite3.SQLITE_CANTOPEN: "it cannot be opened; check its path and permissions",
    sqlite3.SQLITE_READONLY: "it is read-only; check its and its folder's permissions",
}


class SqliteStore(Store):
    NAMES = "passerby_sightings JOIN passerby_names USING (id)"
    ROWS = f"{NAMES} JOIN passerby_contents USING (id)"

    def __init__(self, path: Path, create: bool) -> None:
        self.name = str(path)
        if not path.exists():
            if not create:
                raise PasserbyError(f"{path} does not exist: make it with `passerby index`.")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch(0o600)  # the journal files take this mode too
        self._path = path.absolute()
        with self._explained():
            try:
                self._connect("NORMAL")
            except sqlite3.OperationalError as error:
                if not error.sqlite_errorname.startswith("SQLITE_IOERR_SHM"):
                    raise
                self._connect("EXCLUSIVE")  # needs no shared-memory file, so works on a full disk
        self._index = int8_index.Int8Index(self._connection)

    def _connect(self, locking: str) -> None:
        self._connection = sqlite3.connect(
            self._path, WAIT_SECONDS, isolation_level=None, check_same_thread=False
        )
        try:
            self._connection.executescript(
                f"""PRAGMA locking_mode = {locking}; PRAGMA trusted_schema = OFF;
                PRAGMA secure_delete = ON; PRAGMA synchronous = FULL; PRAGMA temp_store = MEMORY"""
            )
            if not self.exists():
                self._path.chmod(0o600)
                self._connection.execute("PRAGMA page_size = 16384")
                self._use_write_ahead_log()
        except BaseException:
            self._connection.close()
            raise

    def _use_write_ahead_log(self) -> None:
        """SQLite does not wait for this lock, and two processes may create one gallery at once."""
        deadline = time.monotonic() + WAIT_SECONDS
        while True:
            try:
                self._connection.execute("PRAGMA journal_mode = WAL")
                return
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise
                time.sleep(0.01)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            cause = ADVICE.get(getattr(error, "sqlite_errorcode", 0) & 0xFF, error)
            raise StorageError(f"{self.name}: {cause}.") from error

    @contextmanager
    def _transaction(self, kind: str) -> Iterator[None]:
        with self._explained(), self._connection:
            self._connection.execute(f"BEGIN {kind}")
            yield

    def reading(self) -> AbstractContextManager[None]:
        return self._transaction("DEFERRED")

    def writing(self) -> AbstractContextManager[None]:
        return self._transaction("IMMEDIATE")

    def query(self, sql: str, values: Sequence[Any] = ()) -> list[Row]:
        return self._connection.execute(sql, values).fetchall()

    def exists(self) -> bool:
        [(application, tables)] = self.query(
            "SELECT application_id, (SELECT count(*) FROM sqlite_schema) FROM pragma_application_id"
        )
        if tables and application != APPLICATION_ID:
            raise PasserbyError(f"{self.name} is another program's database: check the path.")
        return bool(tables)

    def create(self, dimensions: int) -> None:
        for statement in (
            f"PRAGMA application_id = {APPLICATION_ID}",
            *SHARED_TABLES,
            """CREATE TABLE passerby_sightings (id INTEGER PRIMARY KEY AUTOINCREMENT,
                source_key INTEGER NOT NULL, time REAL NOT NULL)""",
            *SHARED_INDEXES,
            *(_append_only(table, columns) for table, columns in APPEND_ONLY.items()),
            int8_index.TABLE,
        ):
            self.query(statement)
        self.set(blank_rows=0)

    def insert(self, entries: Sequence[Entry]) -> list[int]:
        used = self.query("SELECT seq FROM sqlite_sequence WHERE name = 'passerby_sightings'")
        first = used[0][0] + 1 if used else 1
        rows = list(enumerate(entries, start=first))
        many = self._connection.executemany
        many(
            "INSERT INTO passerby_sightings VALUES (?, ?, ?)",
            ((number, source_key(entry.source), entry.time) for number, entry in rows),
        )
        many(
            "INSERT INTO passerby_names VALUES (?, ?, ?, ?)",
            ((number, entry.source, entry.camera, entry.label) for number, entry in rows),
        )
        many(
            "INSERT INTO passerby_contents VALUES (?, ?, ?, ?)",
            ((number, *pack(entry)) for number, entry in rows),
        )
        ids = [number for number, _ in rows]
        self._index.append(ids, entries)
        return ids

    def delete(self, ids: Sequence[int]) -> int:
        deleted = 0
        for chunk in chunks(ids):
            among = f"WHERE id IN ({marks(chunk)})"
            deleted += self._connection.execute(
                f"DELETE FROM passerby_sightings {among}", chunk
            ).rowcount
            for table, columns in APPEND_ONLY.items():
                zeros = ", ".join(f"{c} = zeroblob(length(CAST({c} AS BLOB)))" for c in columns)
                self.query(f"UPDATE {table} SET {zeros} {among}", chunk)
        self._index.remove(ids)
        self.set(blank_rows=self.settings()["blank_rows"] + deleted)
        return deleted

    def scrub(self) -> None:
        # Dropping blank rows only saves space, so a full disk must not fail the erasure.
        with suppress(StorageError), self.writing():
            settings = self.settings()
            if settings["blank_rows"] > settings["count"]:
                self._rewrite()
                self.set(blank_rows=0)
        with self._explained():
            [(blocked, _, _)] = self.query("PRAGMA wal_checkpoint(TRUNCATE)")
        if blocked:
            raise StorageError(
                f"{self.name}: the sightings are erased, but another program's open read keeps "
                "their bytes in the journal. Close it; the next passerby command clears them."
            )

    def _rewrite(self, vector: str = "vector") -> None:
        """Copy the live rows to new tables. The old tables' pages are zeroed as they are freed."""
        for table, columns in APPEND_ONLY.items():
            values = ", ".join(vector if column == "vector" else column for column in columns)
            self.query(f"ALTER TABLE {table} RENAME TO passerby_old")
            self.query(_append_only(table, columns))
            self.query(
                f"INSERT INTO {table} SELECT id, {values} "
                "FROM passerby_sightings JOIN passerby_old USING (id) ORDER BY id"
            )
            self.query("DROP TABLE passerby_old")

    def replace_vectors(self, ids: Sequence[int], vectors: Floats) -> None:
        rows = dict(zip(ids, range(len(ids)), strict=True))
        self._connection.create_function(
            "new_vector", 1, lambda number: vectors[rows[number]].astype("<f4").tobytes()
        )
        self._rewrite(vector="new_vector(id)")
        self._connection.create_function("new_vector", 1, None)
        self.set(blank_rows=0)
        self.query("DELETE FROM passerby_blocks")
        for chunk in chunks(ids):
            entries = self.entries(chunk)
            self._index.append(list(entries), list(entries.values()))

    def nearest(self, vector: Floats, scope: Scope, count: int) -> list[int]:
        return self._index.nearest(vector, scope, 2 * count + SPARE_CANDIDATES)

    def impatient(self, wait: float) -> AbstractContextManager[None]:
        return self._pragma("busy_timeout", round(wait * 1000), usual=WAIT_SECONDS * 1000)

    @contextmanager
    def logging(self) -> Iterator[None]:
        with self._pragma("synchronous", "NORMAL", usual="FULL"), self.writing():
            yield

    @contextmanager
    def _pragma(self, name: str, value: object, usual: object) -> Iterator[None]:
        with self._explained():
            self.query(f"PRAGMA {name} = {value}")
            try:
                yield
            finally:
                self.query(f"PRAGMA {name} = {usual}")

    def close(self) -> None:
        self._index.close()
        self._connection.close()


def _append_only(table: str, columns: tuple[str, ...]) -> str:
    return f"CREATE TABLE {table} (id INTEGER PRIMARY KEY, {', '.join(columns)})"
