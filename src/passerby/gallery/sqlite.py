"""A gallery in one SQLite file.

`secure_delete` zeroes a deleted row, but not the copies that it left when SQLite moved it between
pages, which deleting its neighbours causes. So records have tables where no row ever moves: rows
are only appended, and are erased by overwriting them with zeros of the same length.

A damaged b-tree can hide rows without an error. The search index lists every sighting under a
checksum, so it answers which sightings there are.
"""

import sqlite3
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from passerby.core.errors import PasserbyError, StorageError
from passerby.core.files import replacing
from passerby.gallery import int8_index, sqlite_file
from passerby.gallery.checksums import Damage
from passerby.gallery.database import Row
from passerby.gallery.records import Scope
from passerby.gallery.store import (
    SHARED_INDEXES,
    SHARED_TABLES,
    LogRow,
    Store,
    chunks,
    pack,
    places,
)
from passerby.gallery.stored import Entry
from passerby.retrieval.similarity import Floats, Indices

RECORDS = {
    "sightings": ("vector", "details", "thumbnail"),
    "sources": ("body",),
    "cameras": ("body",),
    "people": ("body",),
}
TABLES = (
    """CREATE TABLE passerby_sightings
        (id INTEGER PRIMARY KEY, record INTEGER NOT NULL, source INTEGER, counted REAL)""",
    "CREATE TABLE passerby_sources (id INTEGER PRIMARY KEY, record INTEGER NOT NULL)",
    "CREATE TABLE passerby_cameras (id INTEGER PRIMARY KEY, record INTEGER NOT NULL)",
    "CREATE TABLE passerby_people (id INTEGER PRIMARY KEY, record INTEGER NOT NULL)",
    "CREATE TABLE passerby_keys (key, source, PRIMARY KEY (key, source)) WITHOUT ROWID",
)
SPARE_BLANK_ROWS = 100  # a small gallery is not rewritten for each erasure
ADVICE = {
    sqlite3.SQLITE_BUSY: "another process is using it; try again when that ends",
    sqlite3.SQLITE_FULL: "the disk is full; free some space and run the command again",
    sqlite3.SQLITE_IOERR: "a write or read failed; check for a full disk and run the command again",
    sqlite3.SQLITE_NOTADB: "it is not a passerby gallery; check the path",
    sqlite3.SQLITE_CORRUPT: "it is damaged, or was copied while in use; restore it from a backup",
    sqlite3.SQLITE_CANTOPEN: "it cannot be opened; check its path and permissions",
    sqlite3.SQLITE_READONLY: "it is read-only; check its and its folder's permissions",
}


class SqliteStore(Store):
    FORMAT1_TABLES = ("sightings", "names", "contents")

    def __init__(self, path: Path, create: bool) -> None:
        sqlite_file.check_version()
        self.name = str(path)
        if not path.exists():
            if not create:
                raise PasserbyError(f"{path} does not exist: make it with `passerby index`.")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch(0o600)  # the journal files take this mode too
        self._path = path.resolve()
        self.read_only = not sqlite_file.is_writable(self._path)
        self._camera_names: dict[int, str | None] = {}  # by their keys in the index
        self._watched: object = None  # the file's state, while a read-only view may go stale
        with self._explained():
            self._connect()

    def _connect(self) -> None:
        if self.read_only:
            self._watched = sqlite_file.state(self._path)
        connect = sqlite_file.connect_read_only if self.read_only else sqlite_file.connect
        self._use(connect(self._path))

    def _use(self, connection: sqlite3.Connection) -> None:
        self._connection, self._flushing = connection, True
        self._index = int8_index.Int8Index(connection, lambda: self.settings)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except Damage as damage:
            raise self.damaged(damage) from None
        except UnicodeDecodeError as error:  # SQLite's message quotes the damaged bytes
            raise self.damaged("its list of tables is unreadable") from error
        except sqlite3.Error as error:
            if cause := ADVICE.get(getattr(error, "sqlite_errorcode", 0) & 0xFF):
                raise StorageError(f"{self.name}: {cause}.") from error
            raise self.damaged(ascii(str(error))[1:80].rstrip("'\"")) from error

    @contextmanager
    def _transaction(self, kind: str, flush: bool = True) -> Iterator[None]:
        with self._explained():
            if self._watched and self._watched != sqlite_file.state(self._path):
                self.close()
                self._connect()
            if kind == "IMMEDIATE" and flush != self._flushing:
                self.query(f"PRAGMA synchronous = {'FULL' if flush else 'NORMAL'}")
                self._flushing = flush
            with self._connection:
                self._connection.execute(f"BEGIN {kind}")
                yield

    def reading(self) -> AbstractContextManager[None]:
        return self._transaction("DEFERRED")

    @contextmanager
    def writing(self) -> Iterator[None]:
        if self.read_only:
            raise StorageError(f"{self.name}: {ADVICE[sqlite3.SQLITE_READONLY]}.")
        try:
            with self._transaction("IMMEDIATE"):
                yield
        except BaseException:
            self._index.drop_cache()  # it may hold blocks that were rolled back
            raise
        # The commit stands if this fails. It keeps the file whole for a copy that omits the -wal.
        with suppress(sqlite3.Error):
            sqlite_file.use_write_ahead_log(self._connection)
            self.query("PRAGMA wal_checkpoint(PASSIVE)")

    def logging(self) -> AbstractContextManager[None]:
        return self._transaction("IMMEDIATE", flush=False)

    @contextmanager
    def impatient(self, wait: float) -> Iterator[None]:
        with self._explained():
            self.query(f"PRAGMA busy_timeout = {round(wait * 1000)}")
            try:
                yield
            finally:
                self.query(f"PRAGMA busy_timeout = {sqlite_file.WAIT_SECONDS * 1000}")

    @contextmanager
    def upgrading(self) -> Iterator[None]:
        if self.read_only:  # a copy in memory is upgraded in its place
            with self._explained():
                self._connection.backup(memory := sqlite_file.open_uri(":memory:"))
            self.close()
            self._use(memory)
            self._watched = None
        with self._transaction("IMMEDIATE"):
            yield

    def last_format1_id(self) -> int:
        used = self.query("SELECT seq FROM sqlite_sequence WHERE name = 'passerby_sightings'")
        return int(used[0][0]) if used else 0

    def query(self, sql: str, values: Sequence[Any] = ()) -> list[Row]:
        return self._connection.execute(sql, values).fetchall()

    def _many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        self._connection.executemany(sql, rows)

    def exists(self) -> bool:
        found = sqlite_file.holds_gallery(self._connection, self.name)
        if not found and self.read_only and self._path.stat().st_size:
            raise sqlite_file.lost_journal(self.name)
        return found

    def _create_tables(self) -> None:
        if not self.query("SELECT 1 FROM sqlite_schema"):
            self._path.chmod(0o600)
        for statement in (
            f"PRAGMA application_id = {sqlite_file.APPLICATION_ID}",
            *SHARED_TABLES,
            *TABLES,
            *SHARED_INDEXES,
            *map(_append_only, RECORDS),
            int8_index.TABLE,
        ):
            self.query(statement)

    def _joined(self, table: str) -> str:
        return f"passerby_{table} CROSS JOIN passerby_{table}_records USING (record)"

    def _put_sightings(self, entries: Mapping[int, Entry]) -> None:
        records = self._append("sightings", {n: pack(n, entry) for n, entry in entries.items()})
        self._many(
            "INSERT OR REPLACE INTO passerby_sightings VALUES (?, ?, ?, ?)",
            ((n, records[n], e.source.id, e.counted) for n, e in entries.items()),
        )
        self._index.put(entries)

    def _put_bodies(self, table: str, bodies: Mapping[int, bytes]) -> None:
        records = self._append(table, {number: (body,) for number, body in bodies.items()})
        self._many(f"INSERT OR REPLACE INTO passerby_{table} VALUES (?, ?)", records.items())

    def _append(self, table: str, rows: Mapping[int, Row]) -> dict[int, int]:
        """Blank what these ids had, and return their new records' numbers."""
        self._blank(table, list(rows))
        [(last,)] = self.query(f"SELECT coalesce(max(record), 0) FROM passerby_{table}_records")
        records = {number: record for record, number in enumerate(rows, start=last + 1)}
        self._many(
            f"INSERT INTO passerby_{table}_records VALUES (?, {places(RECORDS[table])})",
            ((records[number], *row) for number, row in rows.items()),
        )
        return records

    def _blank(self, table: str, ids: Sequence[int]) -> None:
        zeros = ", ".join(f"{c} = zeroblob(length(CAST({c} AS BLOB)))" for c in RECORDS[table])
        for chunk in chunks(ids):
            self.settings.blank_rows += self._connection.execute(
                f"UPDATE passerby_{table}_records SET {zeros} WHERE record IN "
                f"(SELECT record FROM passerby_{table} WHERE id IN ({places(chunk)}))",
                chunk,
            ).rowcount

    def _delete(self, table: str, ids: Sequence[int]) -> int:
        self._blank(table, ids)
        if table == "sightings":
            self._index.remove(ids)
        sql = f"DELETE FROM passerby_{table} WHERE id = ?"
        return self._connection.executemany(sql, ((number,) for number in ids)).rowcount

    def refile(self, entries: Mapping[int, Entry]) -> None:
        self.settings.revision += 1
        self._many(
            "UPDATE passerby_sightings SET source = ?, counted = ? WHERE id = ?",
            ((entry.source.id, entry.counted, number) for number, entry in entries.items()),
        )
        self._index.put(entries)

    @contextmanager
    def rebuilding(self) -> Iterator[None]:
        self._index.clear()
        yield

    def wasteful(self) -> bool:
        live = self.settings.count + self.settings.sources
        return self.settings.blank_rows > live + SPARE_BLANK_ROWS

    def scrub(self) -> None:
        # Dropping blank rows only saves space, so a full disk must not fail the erasure.
        with suppress(StorageError), self.writing():
            self.load_settings()
            if self.wasteful():
                self._rewrite()
        with self._explained():
            [(blocked, _, _)] = self.query("PRAGMA wal_checkpoint(TRUNCATE)")
        if blocked:
            raise StorageError(
                f"{self.name}: the sightings are erased, but another program's open read keeps "
                "their bytes in the journal. Close it; the next passerby command clears them."
            )

    def _rewrite(self) -> None:
        """Copy the live rows to new tables. The old tables' pages are zeroed as they are freed."""
        for table in RECORDS:
            self.query(f"ALTER TABLE passerby_{table}_records RENAME TO passerby_old")
            self.query(_append_only(table))
            self.query(
                f"INSERT INTO passerby_{table}_records SELECT * FROM passerby_old "
                f"WHERE record IN (SELECT record FROM passerby_{table}) ORDER BY record"
            )
            self.query("DROP TABLE passerby_old")
        self.settings.blank_rows = 0
        self.save_settings()

    def select(self, scope: Scope, sources: Collection[int] | None = None) -> list[int]:
        return self._index.select(scope, sources)

    def by_time(self, scope: Scope) -> list[int]:
        return self._index.by_time(scope)

    def cameras(self, cutoff: float | None) -> dict[str | None, int]:
        counts = self._index.count_by_camera(cutoff)
        return {entry.names.camera: counts[n] for n, entry in self.entries(list(counts)).items()}

    def ids_by_camera(self, cutoff: float | None) -> list[Indices]:
        return self._index.ids_by_camera(cutoff)

    def cameras_of(self, ids: Sequence[int]) -> list[str | None]:
        keys, names = self._index.camera_keys(ids), self._camera_names
        unnamed = {key: number for key, number in zip(keys, ids, strict=True) if key not in names}
        for entry in self.entries(list(unnamed.values())).values() if unnamed else ():
            names[int8_index.camera_key(entry.names.camera)] = entry.names.camera
        if not all(key in names for key in unnamed):
            raise Damage("its search index has the wrong cameras")
        return [names[key] for key in keys]

    def nearest(self, vector: Floats, scope: Scope, count: int) -> list[int]:
        return self._index.nearest(vector, scope, count)

    def _confirm_absent(self, ids: Collection[int]) -> None:
        if listed := self._index.listed(ids):
            raise Damage(f"sighting {listed[0]} is missing")

    def is_filed(self, entries: Mapping[int, Entry]) -> bool:
        rows = self._where_in("id, source, counted", "passerby_sightings", "id", list(entries))
        expected = {(n, entry.source.id, entry.counted) for n, entry in entries.items()}
        return set(rows) == expected and self._index.agrees(entries)

    def read_log(self) -> list[LogRow]:
        if self.query("PRAGMA quick_check(passerby_log)") != [("ok",)]:
            raise Damage("its log is broken")
        return super().read_log()

    def structural_faults(self) -> list[str]:
        rows = self.query("PRAGMA integrity_check(5)")
        return [" ".join(str(fault).split()) for (fault,) in rows if fault != "ok"]

    def copy(self, path: Path) -> None:
        with self._explained(), replacing(path) as partial:
            partial.unlink(missing_ok=True)
            partial.touch(0o600)
            with closing(sqlite_file.open_uri(partial.resolve().as_uri())) as target:
                self._connection.backup(target)

    def close(self) -> None:
        self._index.close()
        self._connection.close()


def _append_only(table: str) -> str:
    columns = ", ".join(RECORDS[table])
    return f"CREATE TABLE passerby_{table}_records (record INTEGER PRIMARY KEY, {columns})"
