"""The SQL that both databases share. Each adds its own storage and nearest-neighbour search."""

import json
import os
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from passerby.gallery.records import Entry, Scope
from passerby.retrieval.similarity import Floats

FORMAT_VERSION = 1
CHUNK = 500  # ids in one statement

SHARED_TABLES = (
    "CREATE TABLE passerby_settings (key TEXT PRIMARY KEY, value TEXT NOT NULL)",
    """CREATE TABLE passerby_log (
        time DOUBLE PRECISION NOT NULL, action TEXT NOT NULL, sightings BIGINT NOT NULL)""",
    # How far each video is indexed. It holds hashes, and no name.
    """CREATE TABLE passerby_videos (key TEXT PRIMARY KEY, source_key BIGINT,
        version TEXT NOT NULL, names TEXT NOT NULL, next BIGINT NOT NULL)""",
)
SHARED_INDEXES = (
    "CREATE INDEX passerby_by_source ON passerby_sightings (source_key)",
    "CREATE INDEX passerby_by_time ON passerby_sightings (time)",
)

Row = tuple[Any, ...]
LogRow = tuple[float, str, int]


def source_key(source: str) -> int:
    """Indexed in place of the name, so that no index holds a name."""
    return zlib.crc32(source.encode())


def marks(values: Sequence[object]) -> str:
    return ", ".join("?" * len(values))


def chunks(values: Sequence[Any]) -> Iterator[Sequence[Any]]:
    return (values[start : start + CHUNK] for start in range(0, len(values), CHUNK))


def pack(entry: Entry) -> tuple[str, bytes, bytes | None]:
    return json.dumps(entry.details), entry.vector.astype("<f4").tobytes(), entry.thumbnail


def scope_conditions(scope: Scope) -> tuple[list[str], list[Any]]:
    conditions: list[str] = [f"camera IN ({marks(scope.cameras)})"] if scope.cameras else []
    values: list[Any] = [*scope.cameras]
    for comparison, bound in (("time >= ?", scope.since), ("time <= ?", scope.until)):
        if bound is not None:
            conditions.append(comparison)
            values.append(bound)
    return conditions, values


class Store(ABC):
    name: str  # safe to print: no password
    NAMES: str  # a FROM clause with id, source_key, time, source, camera and label
    ROWS: str  # the same with details, vector and thumbnail

    @abstractmethod
    def query(self, sql: str, values: Sequence[Any] = ()) -> list[Row]: ...

    @abstractmethod
    def reading(self) -> AbstractContextManager[None]:
        """One consistent view, which does not wait for a writer."""

    @abstractmethod
    def writing(self) -> AbstractContextManager[None]:
        """One durable transaction. Writers take turns."""

    @abstractmethod
    def create(self, dimensions: int) -> None: ...

    @abstractmethod
    def exists(self) -> bool: ...

    @abstractmethod
    def insert(self, entries: Sequence[Entry]) -> list[int]: ...

    @abstractmethod
    def delete(self, ids: Sequence[int]) -> int:
        """Remove those that exist, and return how many did."""

    @abstractmethod
    def scrub(self) -> None:
        """Clear what deleted sightings left behind. Runs outside any transaction."""

    @abstractmethod
    def nearest(self, vector: Floats, scope: Scope, count: int) -> list[int]:
        """Candidates among which the best `count` are, to be scored exactly."""

    @abstractmethod
    def replace_vectors(self, ids: Sequence[int], vectors: Floats) -> None:
        """Give every sighting a new vector, which may be of another length."""

    @abstractmethod
    def impatient(self, wait: float) -> AbstractContextManager[None]:
        """Inside, a write fails once it has waited this many seconds for another writer."""

    @abstractmethod
    def logging(self) -> AbstractContextManager[None]:
        """A transaction for log rows. It is not flushed: that would take longer than a search."""

    @abstractmethod
    def close(self) -> None: ...

    def settings(self) -> dict[str, Any]:
        rows = self.query("SELECT key, value FROM passerby_settings")
        return {key: json.loads(value) for key, value in rows}

    def set(self, **settings: Any) -> None:
        for key, value in settings.items():
            self.query(
                "INSERT INTO passerby_settings VALUES (?, ?) "
                "ON CONFLICT (key) DO UPDATE SET value = excluded.value",
                (key, json.dumps(value)),
            )

    def log(self, rows: Iterable[LogRow]) -> None:
        for row in rows:
            self.query("INSERT INTO passerby_log VALUES (?, ?, ?)", row)

    def drop_emptied_videos(self) -> None:
        self.query(
            "DELETE FROM passerby_videos WHERE source_key IS NOT NULL AND NOT EXISTS (SELECT 1 "
            "FROM passerby_sightings s WHERE s.source_key = passerby_videos.source_key)"
        )

    def older_than(self, cutoff: float) -> list[int]:
        return [
            i for (i,) in self.query("SELECT id FROM passerby_sightings WHERE time < ?", [cutoff])
        ]

    def select(
        self, scope: Scope, label: str | None = None, source: str | None = None
    ) -> list[int]:
        """`source` matches itself and, as a folder, everything below it."""
        conditions, values = scope_conditions(scope)
        if label is not None:
            conditions.append("label = ?")
            values.append(label)
        if source is not None:
            folder = source.removesuffix(os.sep) + os.sep
            conditions.append("(source = ? OR substr(source, 1, ?) = ?)")
            values += [source, len(folder), folder]
        where = " AND ".join(conditions) or "TRUE"
        return sorted(
            i for (i,) in self.query(f"SELECT id FROM {self.NAMES} WHERE {where}", values)
        )

    def of_sources(self, sources: Sequence[str]) -> list[tuple[int, str]]:
        wanted = set(sources)
        rows = self._where_in("id, source", self.NAMES, "source_key", [*map(source_key, wanted)])
        return [(number, source) for number, source in rows if source in wanted]

    def entries(self, ids: Sequence[int]) -> dict[int, Entry]:
        columns = "id, source, camera, label, time, details, vector, thumbnail"
        return {
            number: Entry(
                source,
                camera,
                label,
                time,
                json.loads(details),
                np.frombuffer(vector, "<f4"),
                thumbnail,
            )
            for number, source, camera, label, time, details, vector, thumbnail in self._where_in(
                columns, self.ROWS, "id", ids
            )
        }

    def vectors(self, ids: Sequence[int]) -> tuple[list[int], Floats]:
        """The ids that exist, and their vectors."""
        rows = sorted(self._where_in("id, vector", self.ROWS, "id", ids))
        values = np.frombuffer(b"".join(vector for _, vector in rows), "<f4")
        return [number for number, _ in rows], values.reshape(len(rows), -1 if rows else 0)

    def _where_in(self, columns: str, table: str, key: str, values: Sequence[int]) -> list[Row]:
        return [
            row
            for chunk in chunks(sorted(set(values)))
            for row in self.query(
                f"SELECT {columns} FROM {table} WHERE {key} IN ({marks(chunk)})", chunk
            )
        ]
