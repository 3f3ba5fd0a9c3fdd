"""A gallery in PostgreSQL with pgvector, for several machines."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

from passerby.core.errors import PasserbyError, StorageError, require_extra

require_extra("postgres", "psycopg")

import numpy as np
import psycopg

from passerby.gallery.checksums import Damage
from passerby.gallery.database import Row
from passerby.gallery.records import Scope
from passerby.gallery.store import SHARED_INDEXES, SHARED_TABLES, Store, pack, places
from passerby.gallery.stored import Entry
from passerby.retrieval.similarity import Floats, Indices

WRITER_LOCK = int.from_bytes(b"passerby", signed=True)
MOST_DIMENSIONS = 4000  # pgvector's limit for an HNSW index on halfvec
SEARCH_WIDTH = 200  # hnsw.ef_search
INDEX = "CREATE INDEX passerby_nearest ON passerby_sightings USING hnsw (indexed halfvec_ip_ops)"


class PostgresStore(Store):
    FORMAT1_TABLES = ("sightings",)

    def __init__(self, url: str) -> None:
        try:
            settings = psycopg.conninfo.conninfo_to_dict(url)
        except psycopg.Error:  # its message quotes the URL, password and all
            raise PasserbyError(
                "The PostgreSQL URL is malformed: write postgresql://USER@HOST/DATABASE."
            ) from None
        self.name = f"postgresql://{settings.get('host', '')}/{settings.get('dbname', '')}"
        self._lock_timeout = 0  # milliseconds; 0 waits for ever
        self._url = psycopg.conninfo.make_conninfo("", **{"connect_timeout": 10} | settings)
        with self._explained():
            self._connect()
        self._found = False  # the tables are known to exist

    def _connect(self) -> None:
        # Never prepared: the best plan depends on how much a filter lets through.
        self._connection = psycopg.connect(self._url, autocommit=True, prepare_threshold=None)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except Damage as damage:
            raise self.damaged(damage) from None
        except psycopg.Error as error:
            raise StorageError(f"{self.name}: {' '.join(str(error).split())}") from error

    @contextmanager
    def _transaction(self, *opening: str) -> Iterator[None]:
        with self._explained():
            if self._connection.broken:  # the call that met the break has reported it
                self._connect()
            with self._connection.transaction():
                self._connection.execute("; ".join(opening))
                yield

    def reading(self) -> AbstractContextManager[None]:
        # A table that is rewritten looks empty to older snapshots, so the lock must come first.
        lock = ["LOCK TABLE passerby_sightings IN ACCESS SHARE MODE"] * self._found
        return self._transaction(
            "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY", *lock
        )

    def writing(self) -> AbstractContextManager[None]:
        return self._transaction(
            f"SET LOCAL lock_timeout = {self._lock_timeout}",
            f"SELECT pg_advisory_xact_lock({WRITER_LOCK})",
        )

    def query(self, sql: str, values: Sequence[Any] = ()) -> list[Row]:
        cursor = self._connection.execute(sql.replace("?", "%s"), values)
        return cursor.fetchall() if cursor.description else []

    def _many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        if rows := list(rows):
            self._connection.cursor().executemany(sql.replace("?", "%s"), rows)

    def upgrading(self) -> AbstractContextManager[None]:
        return self._transaction(
            f"SELECT pg_advisory_xact_lock({WRITER_LOCK})", "LOCK TABLE passerby_sightings"
        )

    def last_format1_id(self) -> int:
        sequence = "pg_get_serial_sequence('passerby_sightings', 'id')"
        return int(self.query(f"SELECT pg_sequence_last_value({sequence})")[0][0] or 0)

    def exists(self) -> bool:
        visible = "SELECT 1 FROM pg_class WHERE relname = ? AND pg_table_is_visible(oid)"
        self._found = bool(self.query(visible, ["passerby_settings"]))
        return self._found

    def _create_tables(self) -> None:
        for statement in (
            "CREATE EXTENSION IF NOT EXISTS vector",
            *SHARED_TABLES,
            f"""CREATE TABLE passerby_sightings (id BIGINT PRIMARY KEY, source BIGINT NOT NULL,
                time DOUBLE PRECISION NOT NULL, ends DOUBLE PRECISION NOT NULL,
                counted DOUBLE PRECISION NOT NULL, camera TEXT,
                indexed {_half(self.settings.dimensions)},
                vector BYTEA NOT NULL, details BYTEA NOT NULL, thumbnail BYTEA)""",
            "CREATE TABLE passerby_sources (id BIGINT PRIMARY KEY, body BYTEA NOT NULL)",
            "CREATE TABLE passerby_cameras (id BIGINT PRIMARY KEY, body BYTEA NOT NULL)",
            "CREATE TABLE passerby_people (id BIGINT PRIMARY KEY, body BYTEA NOT NULL)",
            "CREATE TABLE passerby_keys (key BIGINT, source BIGINT, PRIMARY KEY (key, source))",
            *SHARED_INDEXES,
            "CREATE INDEX passerby_by_time ON passerby_sightings (time)",
            "CREATE INDEX passerby_by_end ON passerby_sightings (ends)",
            "CREATE INDEX passerby_by_camera ON passerby_sightings (camera, ends)",
            INDEX,
        ):
            self.query(statement)
        self._found = True

    def _joined(self, table: str) -> str:
        return f"passerby_{table}"

    def _put_sightings(self, entries: Mapping[int, Entry]) -> None:
        rows = {n: (*_derived(e), _text(e.vector), *pack(n, e)) for n, e in entries.items()}
        self._replace("sightings", rows)

    def _put_bodies(self, table: str, bodies: Mapping[int, bytes]) -> None:
        self._replace(table, {number: (body,) for number, body in bodies.items()})

    def _replace(self, table: str, rows: Mapping[int, Row]) -> None:
        if rows:
            self._delete(table, list(rows))
            with self._connection.cursor().copy(f"COPY passerby_{table} FROM STDIN") as copy:
                for number, row in rows.items():
                    copy.write_row((number, *row))

    def _delete(self, table: str, ids: Sequence[int]) -> int:
        sql = f"DELETE FROM passerby_{table} WHERE id = ANY(%s)"
        return self._connection.execute(sql, [list(ids)]).rowcount if ids else 0

    def refile(self, entries: Mapping[int, Entry]) -> None:
        self.put(entries)

    @contextmanager
    def rebuilding(self) -> Iterator[None]:
        self.query("DROP INDEX IF EXISTS passerby_nearest")
        kind = _half(self.settings.dimensions)
        self.query(f"ALTER TABLE passerby_sightings ALTER indexed TYPE {kind} USING NULL")
        yield
        self.query(INDEX)

    def scrub(self) -> None:
        """The rows are gone from every query. Their bytes are the server's to clear."""

    def select(self, scope: Scope, sources: Collection[int] | None = None) -> list[int]:
        where, values = _conditions(scope)
        if sources is not None:
            where, values = f"{where} AND source = ANY(?)", [*values, list(sources)]
        sql = f"SELECT id FROM passerby_sightings WHERE {where} ORDER BY id"
        return [number for (number,) in self.query(sql, values)]

    def by_time(self, scope: Scope) -> list[int]:
        where, values = _conditions(scope)
        sql = f"SELECT id FROM passerby_sightings WHERE {where} ORDER BY time, id"
        return [number for (number,) in self.query(sql, values)]

    def cameras(self, cutoff: float | None) -> dict[str | None, int]:
        where, values = _conditions(Scope(cutoff=cutoff))
        sql = f"SELECT camera, count(*) FROM passerby_sightings WHERE {where} GROUP BY camera"
        return dict(self.query(sql, values))

    def ids_by_camera(self, cutoff: float | None) -> list[Indices]:
        where, values = _conditions(Scope(cutoff=cutoff))
        sql = f"SELECT array_agg(id) FROM passerby_sightings WHERE {where} GROUP BY camera"
        return [np.sort(ids) for (ids,) in self.query(sql, values)]

    def cameras_of(self, ids: Sequence[int]) -> list[str | None]:
        cameras: dict[int, str | None] = dict(
            self._where_in("id, camera", "passerby_sightings", "id", ids)
        )
        return [cameras[number] for number in ids]

    def _confirm_absent(self, ids: Collection[int]) -> None:
        """The server answers for its own tables."""

    def structural_faults(self) -> list[str]:
        return []

    def is_filed(self, entries: Mapping[int, Entry]) -> bool:
        columns = "id, indexed::real[], source, time, ends, counted, camera"
        return all(
            tuple(derived) == _derived(entries[number])
            and vector is not None
            and np.allclose(vector, entries[number].vector, atol=1e-3)
            for number, vector, *derived in self._where_in(
                columns, "passerby_sightings", "id", list(entries)
            )
        )

    def copy(self, path: Path) -> None:
        raise PasserbyError(f"{self.name} is not a file: copy it with pg_dump.")

    def nearest(self, vector: Floats, scope: Scope, count: int) -> list[int]:
        self.query(f"SET LOCAL hnsw.ef_search = {SEARCH_WIDTH}")
        self.query("SET LOCAL hnsw.iterative_scan = relaxed_order")
        where, values = _conditions(scope)
        select = f"SELECT id FROM passerby_sightings WHERE {where}"
        values += [_text(vector), count]
        rows = self.query(f"{select} ORDER BY indexed <#> ? LIMIT ?", values)
        if len(rows) < count:  # the graph walk gave up, or little matches: "+ 0" scans exactly
            rows = self.query(f"{select} ORDER BY (indexed <#> ?) + 0 LIMIT ?", values)
        return [number for (number,) in rows]

    @contextmanager
    def impatient(self, wait: float) -> Iterator[None]:
        self._lock_timeout = max(1, round(wait * 1000))
        try:
            yield
        finally:
            self._lock_timeout = 0

    def logging(self) -> AbstractContextManager[None]:
        return self._transaction("SET LOCAL synchronous_commit = off")

    def close(self) -> None:
        self._connection.close()


def _derived(entry: Entry) -> Row:
    return entry.source.id, entry.time, entry.end, entry.counted, entry.names.camera


def _conditions(scope: Scope) -> tuple[str, list[Any]]:
    bounds = {"ends >= ?": scope.since, "time <= ?": scope.until, "counted >= ?": scope.cutoff}
    given = {condition: bound for condition, bound in bounds.items() if bound is not None}
    cameras = [f"camera IN ({places(scope.cameras)})"] if scope.cameras else []
    return " AND ".join([*cameras, *given]) or "TRUE", [*scope.cameras, *given.values()]


def _half(dimensions: int) -> str:
    if dimensions > MOST_DIMENSIONS:
        raise PasserbyError(
            f"pgvector indexes up to {MOST_DIMENSIONS} values: use a smaller model."
        )
    return f"halfvec({dimensions:d})"


def _text(vector: Floats) -> str:
    return "[" + ",".join(f"{value:.5g}" for value in vector.tolist()) + "]"
