"""The SQL that both databases share. Each adds its own storage and nearest-neighbour search.

Sightings, sources, people, settings and the log are sealed records, and are checked whenever they
are read. The columns beside them, the keys and the search index are derived, and can be rebuilt.
"""

import zlib
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

import msgspec
import numpy as np

from passerby.core.errors import PasserbyError, StorageError
from passerby.gallery.checksums import Damage, sealed, unsealed
from passerby.gallery.database import Database, Row
from passerby.gallery.stored import FORMAT_VERSION, Details, Entry, Marks, Settings, Source
from passerby.retrieval.similarity import Floats

CHUNK = 500  # ids in one statement

SHARED_TABLES = (
    "CREATE TABLE passerby_settings (key TEXT PRIMARY KEY, value TEXT NOT NULL)",
    """CREATE TABLE passerby_log (time DOUBLE PRECISION NOT NULL, action TEXT NOT NULL,
        sightings BIGINT NOT NULL, checksum BIGINT NOT NULL)""",
)
SHARED_INDEXES = (
    "CREATE INDEX passerby_by_source ON passerby_sightings (source, id)",
    "CREATE INDEX passerby_by_age ON passerby_sightings (counted)",
)

LogRow = tuple[float, str, int]

encode = msgspec.msgpack.encode
_source = msgspec.msgpack.Decoder(Source).decode
_details = msgspec.msgpack.Decoder(Details).decode
_marks = msgspec.msgpack.Decoder(Marks).decode
_settings = msgspec.json.Decoder(Settings).decode


def places(values: Sequence[object]) -> str:
    return ", ".join("?" * len(values))


def chunks(values: Sequence[Any]) -> Iterator[Sequence[Any]]:
    return (values[start : start + CHUNK] for start in range(0, len(values), CHUNK))


def pack(number: int, entry: Entry) -> tuple[bytes, bytes, bytes | None]:
    vector = sealed("vector", number, entry.vector.astype("<f4").tobytes())
    return (
        vector,
        sealed("sighting", number, encode(entry.details), entry.thumbnail),
        entry.thumbnail,
    )


class Store(Database):
    def damaged(self, damage: object) -> StorageError:
        return StorageError(
            f"{self.name} is damaged ({damage}): run `passerby check`, or restore it from a backup."
        )

    def create(self, settings: Settings) -> None:
        self.settings = settings
        self._create_tables()
        self._set({"format_version": str(FORMAT_VERSION)})
        self.save_settings()

    def version(self) -> int:
        rows = self.query("SELECT value FROM passerby_settings WHERE key = 'format_version'")
        if not rows or not str(rows[0][0]).isdecimal():
            raise Damage("it has no format number")
        return int(rows[0][0])

    def load_settings(self) -> Settings:
        rows: dict[str, str] = dict(self.query("SELECT key, value FROM passerby_settings"))
        if (version := rows.get("format_version")) != str(FORMAT_VERSION):
            if self.version() < FORMAT_VERSION:
                raise Damage("its format number is wrong")
            raise PasserbyError(
                f"{self.name} has format {version}, from a newer release: upgrade passerby."
            )
        text = str(rows.get("settings")).encode()
        if rows.get("checksum") != str(zlib.crc32(text)):
            raise Damage("its settings fail their checksum")
        self.settings = _settings(text)
        return self.settings

    def save_settings(self) -> None:
        text = msgspec.json.encode(self.settings)
        self._set({"settings": text.decode(), "checksum": str(zlib.crc32(text))})

    def _set(self, values: Mapping[str, str]) -> None:
        self._many(
            "INSERT INTO passerby_settings VALUES (?, ?) "
            "ON CONFLICT (key) DO UPDATE SET value = excluded.value",
            values.items(),
        )

    def log(self, rows: Iterable[LogRow]) -> None:
        sql = "INSERT INTO passerby_log VALUES (?, ?, ?, ?)"
        self._many(sql, ((*row, zlib.crc32(encode(row))) for row in rows))

    def read_log(self) -> list[LogRow]:
        rows = self.query("SELECT time, action, sightings, checksum FROM passerby_log")
        if any(row[3] != zlib.crc32(encode(row[:3])) for row in rows):
            raise Damage("its log fails its checksum")
        return sorted((row[:3] for row in rows), key=lambda row: row[0])

    def drop_damaged_log(self) -> None:
        rows = self.query("SELECT time, action, sightings, checksum FROM passerby_log")
        self.query("DELETE FROM passerby_log")
        self.log(row[:3] for row in rows if row[3] == zlib.crc32(encode(row[:3])))

    def insert(self, entries: Sequence[Entry]) -> list[int]:
        """Store new sightings, whose sources are stored, and return their ids."""
        first = self.settings.last_id + 1
        self.settings.last_id += len(entries)
        self.settings.count += len(entries)
        self._write(numbered := dict(enumerate(entries, start=first)))
        return list(numbered)

    def put(self, entries: Mapping[int, Entry]) -> None:
        """Store sightings under ids that are theirs already."""
        self.settings.revision += bool(entries)
        self._write(entries)

    def _write(self, entries: Mapping[int, Entry]) -> None:
        for entry in entries.values():
            entry.details.source = entry.source.id
        if entries:
            self._put_sightings(entries)

    def delete(self, ids: Sequence[int]) -> int:
        deleted = self._delete("sightings", ids)
        self.settings.count -= deleted
        self.settings.revision += bool(deleted)
        return deleted

    def entries(self, ids: Sequence[int], cutoff: float | None = None) -> dict[int, Entry]:
        """Those that exist and are not past the cutoff, by id."""
        rows = self._sightings("vector, details, thumbnail", ids)
        details = {n: _details(unsealed("sighting", n, d, picture)) for n, _, d, picture in rows}
        sources = self.sources([d.source for d in details.values()])
        if any(source.names is None for source in sources.values()):
            raise Damage("a sighting's source is erased")
        found = {
            number: Entry(
                sources[details[number].source],
                details[number],
                np.frombuffer(unsealed("vector", number, vector), "<f4"),
                thumbnail,
            )
            for number, vector, _, thumbnail in rows
        }
        return found if cutoff is None else {n: e for n, e in found.items() if e.counted >= cutoff}

    def vectors(self, ids: Sequence[int]) -> tuple[list[int], Floats]:
        """The ids that exist, and their vectors."""
        rows = self._sightings("vector", ids)
        values = np.frombuffer(b"".join([unsealed("vector", n, v) for n, v in rows]), "<f4")
        return [number for number, _ in rows], values.reshape(len(rows), self.settings.dimensions)

    def _sightings(self, columns: str, ids: Sequence[int]) -> list[Row]:
        rows = self._where_in(f"id, {columns}", self._joined("sightings"), "id", ids)
        wanted, found = set(ids), {row[0] for row in rows}
        if len(found) != len(rows) or not found <= wanted:
            raise Damage("its sightings are out of order")
        if len(found) != len(wanted):
            self._confirm_absent(wanted - found)
        return sorted(rows)

    def ids(self, table: str) -> list[int]:
        """Of every row of "sightings", "sources" or "people", sound or not."""
        return [n for (n,) in self.query(f"SELECT id FROM passerby_{table} ORDER BY id")]

    def older_than(self, cutoff: float, limit: int = 2**62) -> list[int]:
        sql = "SELECT id FROM passerby_sightings WHERE counted < ? LIMIT ?"
        return [number for (number,) in self.query(sql, [cutoff, limit])]

    def of_source(self, source: int, after: int = 0) -> list[int]:
        sql = "SELECT id FROM passerby_sightings WHERE source = ? AND id > ? ORDER BY id"
        return [number for (number,) in self.query(sql, [source, after])]

    def of_sources(self, sources: Sequence[int]) -> list[int]:
        return [n for (n,) in self._where_in("id", "passerby_sightings", "source", sources)]

    def occupied(self, sources: Sequence[int]) -> set[int]:
        """Those of the sources that have a sighting."""
        rows = self._where_in("DISTINCT source", "passerby_sightings", "source", sources)
        return {source for (source,) in rows}

    def sources(self, ids: Sequence[int]) -> dict[int, Source]:
        """Sources that are known to exist."""
        rows = self._where_in("id, body", self._joined("sources"), "id", ids)
        found = {number: _source(unsealed("source", number, body)) for number, body in rows}
        if found.keys() != set(ids):
            raise Damage("a source is missing")
        return found

    def sources_by_key(self, keys: Sequence[int]) -> dict[int, Source]:
        rows = self._where_in("source", "passerby_keys", "key", keys)
        return self.sources([source for (source,) in rows])

    def all_sources(self) -> Iterator[Source]:
        sql = f"SELECT id, body FROM {self._joined('sources')} WHERE id > ? ORDER BY id LIMIT 5000"
        last = count = 0
        while rows := self.query(sql, [last]):
            for number, body in rows:
                source = _source(unsealed("source", number, body))
                if number <= last:
                    raise Damage("its sources are out of order")
                last, count = number, count + 1
                yield source
        if count != self.settings.sources:
            raise Damage("a source is missing")

    def put_sources(self, sources: Collection[Source]) -> None:
        """Store new and changed sources. New ones are given their ids."""
        self._drop_keys([source.id for source in sources if source.id])
        for source in sources:
            if not source.id:
                self.settings.sources += 1
                source.id = self.settings.last_source = self.settings.last_source + 1
        self._put_bodies("sources", {s.id: sealed("source", s.id, encode(s)) for s in sources})
        self._add_keys(sources)

    def delete_sources(self, ids: Sequence[int], readable: bool = True) -> None:
        """The keys of sources that cannot be read stay until `rebuild_keys`."""
        if readable:
            self._drop_keys(ids)
        self.settings.sources -= self._delete("sources", ids)

    def rebuild_keys(self) -> None:
        self.query("DELETE FROM passerby_keys")
        for chunk in chunks(self.ids("sources")):
            self._add_keys(self.sources(chunk).values())

    def keys(self) -> list[Row]:
        return self.query("SELECT key, source FROM passerby_keys")

    def _add_keys(self, sources: Collection[Source]) -> None:
        self._many("INSERT INTO passerby_keys VALUES (?, ?)", sorted(_keys(sources)))

    def _drop_keys(self, ids: Sequence[int]) -> None:
        sql = "DELETE FROM passerby_keys WHERE key = ? AND source = ?"
        self._many(sql, _keys(self.sources(ids).values()))

    def renames(self) -> dict[str, str]:
        """The names that users gave to inferred cameras."""
        if not self.settings.renamed:
            return {}
        rows = self.query(f"SELECT body FROM {self._joined('cameras')} WHERE id = 0")
        body = rows[0][0] if rows else None
        return msgspec.msgpack.decode(unsealed("cameras", 0, body), type=dict[str, str])

    def put_renames(self, renames: Mapping[str, str]) -> None:
        self.settings.renamed = True
        self._put_bodies("cameras", {0: sealed("cameras", 0, encode(renames))})

    def people(self) -> list[Marks]:
        found = self.some_people(self.ids("people")) if self.settings.people else {}
        if len(found) != self.settings.people:
            raise Damage("a person is missing")
        return [found[number] for number in sorted(found)]

    def some_people(self, ids: Sequence[int]) -> dict[int, Marks]:
        rows = self._where_in("id, body", self._joined("people"), "id", ids)
        return {number: _marks(unsealed("person", number, body)) for number, body in rows}

    def put_people(self, people: Collection[Marks]) -> None:
        if people:
            known = self._where_in("id", "passerby_people", "id", [marks.id for marks in people])
            self.settings.people += len(people) - len(known)
            self._put_bodies("people", {m.id: sealed("person", m.id, encode(m)) for m in people})

    def delete_people(self, ids: Sequence[int]) -> int:
        deleted = self._delete("people", ids)
        self.settings.people -= deleted
        return deleted

    def _where_in(self, columns: str, table: str, key: str, values: Sequence[int]) -> list[Row]:
        return [
            row
            for chunk in chunks(sorted(set(values)))
            for row in self.query(
                f"SELECT {columns} FROM {table} WHERE {key} IN ({places(chunk)})", chunk
            )
        ]


def _keys(sources: Iterable[Source]) -> set[tuple[int, int]]:
    return {(key, source.id) for source in sources for key in source.keys}
