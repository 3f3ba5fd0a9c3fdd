"""The SQL that reads format 1's tables, while they are being replaced."""

import json
from collections.abc import Iterator
from typing import Any

from passerby.gallery.database import Row
from passerby.gallery.store import CHUNK, Store


class Format1Store:
    """Sets the old tables aside. Use it inside `Store.upgrading`."""

    def __init__(self, store: Store) -> None:
        self._query, self._parts = store.query, store.FORMAT1_TABLES
        self._tables = ("settings", "log", "videos", *self._parts)
        self.last_id = store.last_format1_id()
        for index in ("by_source", "by_time", "by_camera", "nearest"):
            self._query(f"DROP INDEX IF EXISTS passerby_{index}")
        self._query("DROP TABLE IF EXISTS passerby_blocks")
        for table in self._tables:
            self._query(f"ALTER TABLE passerby_{table} RENAME TO passerby_old_{table}")

    def settings(self) -> dict[str, Any]:
        rows = self._query("SELECT key, value FROM passerby_old_settings")
        return {key: json.loads(value) for key, value in rows}

    def log(self) -> list[Row]:
        return self._query("SELECT time, action, sightings FROM passerby_old_log")

    def videos(self) -> list[Row]:
        return self._query("SELECT key, version, next FROM passerby_old_videos")

    def sightings(self) -> Iterator[list[Row]]:
        first, *rest = (f"passerby_old_{table}" for table in self._parts)
        sql = (
            "SELECT id, source, camera, label, time, details, vector, thumbnail "
            f"FROM {first}{''.join(f' JOIN {table} USING (id)' for table in rest)} "
            f"WHERE id > ? ORDER BY id LIMIT {4 * CHUNK}"
        )
        last = 0
        while rows := self._query(sql, [last]):
            yield rows
            last = rows[-1][0]

    def drop(self) -> None:
        for table in self._tables:
            self._query(f"DROP TABLE passerby_old_{table}")
