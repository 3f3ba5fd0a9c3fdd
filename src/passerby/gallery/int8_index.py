"""SQLite's search index: 8-bit copies of the vectors in large blobs, scanned in full.

A scan misses nothing that a graph index might, needs no building, and forgets by rewriting one
blob. The blobs change in the same transaction as the sightings.
"""

import hashlib
import sqlite3
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import reduce
from itertools import accumulate, groupby
from typing import Any

import numkong
import numpy as np
from numpy.typing import NDArray

from passerby.core.parallel import usable_cores
from passerby.gallery.checksums import Damage, bulk_checksum
from passerby.gallery.records import Scope
from passerby.gallery.stored import Entry, Settings
from passerby.retrieval.similarity import Floats, Indices, best

BLOCK = 2048  # consecutive ids in a blob
BLOCKS_PER_THREAD = 32  # fewer are scanned faster than a thread starts
FACTS = np.dtype(
    [
        *((name, "<i8") for name in ("id", "source", "camera")),
        *((name, "<f8") for name in ("time", "end", "counted")),
        ("scale", "<f4"),
    ]
)
# `padding` fills the part of a row that lives in the b-tree, which SQLite may copy about. The rest
# lies in overflow pages, which never move and are zeroed when freed.
TABLE = """CREATE TABLE passerby_blocks (
    revision INTEGER PRIMARY KEY AUTOINCREMENT, number INTEGER NOT NULL UNIQUE,
    facts_checksum INTEGER NOT NULL, codes_checksum INTEGER NOT NULL,
    padding BLOB NOT NULL, facts BLOB NOT NULL, codes BLOB NOT NULL)"""

Codes = NDArray[np.int8]
Facts = NDArray[np.void]
Block = tuple[Facts, Codes]


def quantise(vectors: Floats) -> tuple[Codes, Floats]:
    scales = np.maximum(np.abs(vectors).max(axis=1), np.float32(1e-12)) / 127
    return np.rint(vectors / scales[:, None]).astype(np.int8), scales


def camera_key(camera: str | None) -> int:
    return int.from_bytes(hashlib.sha256((camera or "").encode()).digest()[:8], signed=True)


def _block(entries: Mapping[int, Entry]) -> Block:
    codes, scales = quantise(np.stack([entry.vector for entry in entries.values()]))
    keys = {camera: camera_key(camera) for camera in {e.names.camera for e in entries.values()}}
    rows = [
        (number, e.source.id, keys[e.names.camera], e.time, e.end, e.counted, scale)
        for (number, e), scale in zip(entries.items(), scales.tolist(), strict=True)
    ]
    return np.array(rows, FACTS), codes


class Int8Index:
    def __init__(self, connection: sqlite3.Connection, settings: Callable[[], Settings]) -> None:
        self._connection, self._settings = connection, settings
        self._pool = ThreadPoolExecutor(usable_cores())
        self.drop_cache()

    def drop_cache(self) -> None:
        self._facts: dict[int, Facts] = {}  # by revision, in order of id
        self._codes: dict[int, Codes] = {}  # read only by a search
        self._columns: dict[str, NDArray[Any]] = {}

    def close(self) -> None:
        self._pool.shutdown()
        self.drop_cache()

    def clear(self) -> None:
        self._connection.execute("DELETE FROM passerby_blocks")
        self.drop_cache()

    def put(self, entries: Mapping[int, Entry]) -> None:
        for number, ids in groupby(sorted(entries), lambda sighting: sighting // BLOCK):
            facts, codes = _block({sighting: entries[sighting] for sighting in ids})
            if old := self._take(number, without=facts["id"]):
                facts, codes = np.concatenate([old[0], facts]), np.concatenate([old[1], codes])
            order = np.argsort(facts["id"], kind="stable")
            self._store(number, facts[order], codes[order])

    def remove(self, ids: Sequence[int]) -> None:
        for number, gone in groupby(sorted(ids), lambda sighting: sighting // BLOCK):
            if block := self._take(number, without=np.array(list(gone))):
                self._store(number, *block)

    def select(self, scope: Scope, sources: Collection[int] | None) -> list[int]:
        self._refresh()
        allowed, ids = self._allowed(scope, sources), self._column("id")
        chosen: list[int] = (ids if allowed is None else ids[allowed]).tolist()
        return chosen

    def by_time(self, scope: Scope) -> list[int]:
        self._refresh()
        allowed = self._allowed(scope)
        rows = slice(None) if allowed is None else allowed
        order = np.argsort(self._column("time")[rows], kind="stable")
        ids: list[int] = self._column("id")[rows][order].tolist()
        return ids

    def listed(self, ids: Collection[int]) -> list[int]:
        self._refresh()
        found: list[int] = self._column("id")[np.isin(self._column("id"), list(ids))].tolist()
        return found

    def count_by_camera(self, cutoff: float | None) -> dict[int, int]:
        """Each camera's count, under the id of its first sighting."""
        self._refresh()
        allowed = self._allowed(Scope(cutoff=cutoff))
        rows = slice(None) if allowed is None else allowed
        _, first, counts = np.unique(self._column("camera")[rows], True, return_counts=True)
        return dict(zip(self._column("id")[rows][first].tolist(), counts.tolist(), strict=True))

    def ids_by_camera(self, cutoff: float | None) -> list[Indices]:
        self._refresh()
        allowed = self._allowed(Scope(cutoff=cutoff))
        ids, keys = (self._column(n)[... if allowed is None else allowed] for n in ("id", "camera"))
        order = np.argsort(keys, kind="stable")
        return np.split(ids[order], np.flatnonzero(np.diff(keys[order])) + 1) if len(ids) else []

    def camera_keys(self, ids: Sequence[int]) -> list[int]:
        self._refresh()
        keys: list[int] = self._column("camera")[self._column("id").searchsorted(ids)].tolist()
        return keys

    def agrees(self, entries: Mapping[int, Entry]) -> bool:
        self._refresh()
        for number, ids in groupby(sorted(entries), lambda sighting: sighting // BLOCK):
            facts, codes = _block({sighting: entries[sighting] for sighting in ids})
            if (revision := self._revision(number)) is None:
                return False
            stored = self._read_facts(revision), self._read_codes(revision)
            rows = np.isin(stored[0]["id"], facts["id"])
            if not all(map(np.array_equal, (part[rows] for part in stored), (facts, codes))):
                return False
        return True

    def nearest(self, vector: Floats, scope: Scope, count: int) -> list[int]:
        self._refresh()
        if not self._facts:
            return []
        query = quantise(vector[None])[0]
        ends = list(accumulate(map(len, self._facts.values())))
        spans = [slice(start, end) for start, end in zip([0, *ends], ends, strict=False)]
        allowed = self._allowed(scope)
        work = []
        for revision, span in zip(self._facts, spans, strict=True):
            if allowed is None or allowed[span].any():
                if revision not in self._codes:
                    self._codes[revision] = self._read_codes(revision)
                work.append((self._codes[revision], span))
        scores = np.empty(ends[-1], np.float32)  # only what is scanned is read

        def scan(share: list[tuple[Codes, slice]]) -> None:
            for codes, span in share:
                numkong.dot(codes, query, out=scores[span])

        threads = max(1, min(usable_cores(), len(work) // BLOCKS_PER_THREAD))
        helpers = [self._pool.submit(scan, work[first::threads]) for first in range(1, threads)]
        scan(work[::threads])
        for helper in helpers:
            helper.result()
        if allowed is None:
            scores *= self._column("scale")
            chosen = best(scores, count)
        else:
            positions = np.flatnonzero(allowed)
            chosen = positions[best(scores[positions] * self._column("scale")[positions], count)]
        ids: list[int] = self._column("id")[chosen].tolist()
        return ids

    def _refresh(self) -> None:
        """Drop the cached blocks that any process has changed, and read the new ones' facts."""
        listing = self._connection.execute("SELECT revision FROM passerby_blocks ORDER BY number")
        revisions = [revision for (revision,) in listing]
        if revisions != list(self._facts):
            facts = {
                r: self._facts[r] if r in self._facts else self._read_facts(r) for r in revisions
            }
            firsts = [int(block["id"][0]) for block in facts.values()]
            if firsts != sorted(firsts):
                raise Damage("its search index is out of order")
            self._facts, self._columns = facts, {}
            self._codes = {r: codes for r, codes in self._codes.items() if r in facts}
        if len(self._column("id")) != self._settings().count:
            raise Damage("its search index is incomplete")

    def _allowed(
        self, scope: Scope, sources: Collection[int] | None = None
    ) -> NDArray[np.bool_] | None:
        tests = []
        if scope.cameras:
            cameras = self._column("camera")
            tests.append(reduce(np.logical_or, [cameras == camera_key(c) for c in scope.cameras]))
        if scope.since is not None:
            tests.append(self._column("end") >= scope.since)
        if scope.until is not None:
            tests.append(self._column("time") <= scope.until)
        if scope.cutoff is not None:
            tests.append(self._column("counted") >= scope.cutoff)
        if sources is not None:
            tests.append(np.isin(self._column("source"), list(sources)))
        return reduce(np.logical_and, tests) if tests else None

    def _column(self, name: str) -> NDArray[Any]:
        if name not in self._columns:
            blocks = self._facts.values() or [np.empty(0, FACTS)]
            self._columns[name] = np.concatenate([facts[name] for facts in blocks])
        return self._columns[name]

    def _read_facts(self, revision: int) -> Facts:
        return np.frombuffer(self._blob(revision, "facts"), FACTS)

    def _read_codes(self, revision: int) -> Codes:
        codes = np.frombuffer(self._blob(revision, "codes"), np.int8)
        return codes.reshape(-1, self._settings().dimensions)

    def _blob(self, revision: int, column: str) -> bytes:
        sql = f"SELECT {column}_checksum FROM passerby_blocks WHERE revision = ?"
        if checksum := self._connection.execute(sql, [revision]).fetchone():
            with self._connection.blobopen("passerby_blocks", column, revision, readonly=True) as b:
                content: bytes = b.read()
            if content and bulk_checksum(content) == checksum[0]:
                return content
        raise Damage("its search index fails its checksum")

    def _revision(self, number: int) -> int | None:
        sql = "SELECT revision FROM passerby_blocks WHERE number = ?"
        row = self._connection.execute(sql, [number]).fetchone()
        return row[0] if row else None

    def _take(self, number: int, without: NDArray[Any]) -> Block | None:
        if (revision := self._revision(number)) is None:
            return None
        facts, codes = self._read_facts(revision), self._read_codes(revision)
        self._connection.execute("DELETE FROM passerby_blocks WHERE revision = ?", [revision])
        self._codes.pop(revision, None)
        kept = ~np.isin(facts["id"], without)
        return facts[kept], codes[kept]

    def _store(self, number: int, facts: Facts, codes: Codes) -> None:
        if len(facts):
            blobs = facts.tobytes(), codes.tobytes()
            self._connection.execute(
                "INSERT INTO passerby_blocks "
                "SELECT NULL, ?, ?, ?, zeroblob(page_size), ?, ? FROM pragma_page_size",
                (number, *map(bulk_checksum, blobs), *blobs),
            )
