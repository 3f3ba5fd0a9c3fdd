"""SQLite's search index: 8-bit copies of the vectors in large blobs, scanned in full.

A scan misses nothing that a graph index might, needs no building, and forgets by rewriting one
blob. The blobs change in the same transaction as the sightings.
"""

import hashlib
import sqlite3
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from typing import Any

import numkong
import numpy as np
from numpy.typing import NDArray

from passerby.core.parallel import usable_cores
from passerby.gallery.records import Entry, Scope
from passerby.retrieval.similarity import Floats, best

BLOCK = 2048  # consecutive ids in a blob
BLOCKS_PER_THREAD = 32  # fewer are scanned faster than a thread starts
FACTS = np.dtype([("id", "<i8"), ("time", "<f8"), ("camera", "<i8"), ("scale", "<f4")])
# `padding` fills the part of a row that lives in the b-tree, which SQLite may copy about. The rest
# lies in overflow pages, which never move and are zeroed when freed.
TABLE = """CREATE TABLE passerby_blocks (
    revision INTEGER PRIMARY KEY AUTOINCREMENT, number INTEGER NOT NULL UNIQUE,
    padding BLOB NOT NULL, facts BLOB NOT NULL, codes BLOB NOT NULL)"""

Codes = NDArray[np.int8]
Block = tuple[NDArray[np.void], Codes]


def quantise(vectors: Floats) -> tuple[Codes, Floats]:
    scales = np.maximum(np.abs(vectors).max(axis=1), np.float32(1e-12)) / 127
    return np.rint(vectors / scales[:, None]).astype(np.int8), scales


def camera_key(camera: str | None) -> int:
    return int.from_bytes(hashlib.sha256((camera or "").encode()).digest()[:8], signed=True)


class Int8Index:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self._pool = ThreadPoolExecutor(usable_cores())
        self.drop_cache()

    def drop_cache(self) -> None:
        self._cached: dict[int, Block] = {}  # by revision, in order of id
        self._columns: dict[str, NDArray[Any]] = {}

    def close(self) -> None:
        self._pool.shutdown()
        self.drop_cache()

    def append(self, ids: Sequence[int], entries: Sequence[Entry]) -> None:
        codes, scales = quantise(np.stack([entry.vector for entry in entries]))
        keys = {camera: camera_key(camera) for camera in {entry.camera for entry in entries}}
        facts = np.empty(len(ids), FACTS)
        facts["id"], facts["scale"] = ids, scales
        facts["time"] = [entry.time for entry in entries]
        facts["camera"] = [keys[entry.camera] for entry in entries]
        for number in np.unique(facts["id"] // BLOCK).tolist():
            new = facts["id"] // BLOCK == number
            old = self._take(number) or (facts[:0], codes[:0])
            self._put(
                number, np.concatenate([old[0], facts[new]]), np.concatenate([old[1], codes[new]])
            )

    def remove(self, ids: Sequence[int]) -> None:
        for number, gone in groupby(sorted(ids), lambda sighting: sighting // BLOCK):
            if block := self._take(number):
                kept = ~np.isin(block[0]["id"], list(gone))
                self._put(number, block[0][kept], block[1][kept])
        self.refresh(load=False)

    def refresh(self, load: bool = True) -> None:
        """Drop the cached blocks that any process has changed and, with `load`, read the new."""
        listing = self._connection.execute("SELECT revision FROM passerby_blocks ORDER BY number")
        revisions = [revision for (revision,) in listing if load or revision in self._cached]
        if revisions != list(self._cached):
            self._cached = {r: self._cached.get(r) or self._read(r) for r in revisions}
            self._columns = {}

    def nearest(self, vector: Floats, scope: Scope, count: int) -> list[int]:
        self.refresh()
        blocks = list(self._cached.values())
        if not blocks:
            return []
        query = quantise(vector[None])[0]
        ends = np.cumsum([len(facts) for facts, _ in blocks]).tolist()
        spans = [slice(start, end) for start, end in zip([0, *ends], ends, strict=False)]
        allowed = self._allowed(scope)
        work = [
            (codes, span)
            for (_, codes), span in zip(blocks, spans, strict=True)
            if allowed is None or allowed[span].any()
        ]
        scores = np.zeros(ends[-1], np.float32)

        def scan(share: list[tuple[Codes, slice]]) -> None:
            for codes, span in share:
                numkong.dot(codes, query, out=scores[span])

        threads = max(1, min(usable_cores(), len(work) // BLOCKS_PER_THREAD))
        helpers = [self._pool.submit(scan, work[first::threads]) for first in range(1, threads)]
        scan(work[::threads])
        for helper in helpers:
            helper.result()
        scores *= self._column("scale")
        if allowed is None:
            chosen = best(scores, count)
        else:
            positions = np.flatnonzero(allowed)
            chosen = positions[best(scores[positions], count)]
        ids: list[int] = self._column("id")[chosen].tolist()
        return ids

    def _allowed(self, scope: Scope) -> NDArray[np.bool_] | None:
        tests = []
        if scope.cameras:
            cameras = self._column("camera")
            tests.append(np.logical_or.reduce([cameras == camera_key(c) for c in scope.cameras]))
        if scope.since is not None:
            tests.append(self._column("time") >= scope.since)
        if scope.until is not None:
            tests.append(self._column("time") <= scope.until)
        return np.logical_and.reduce(tests) if tests else None

    def _column(self, name: str) -> NDArray[Any]:
        if name not in self._columns:
            self._columns[name] = np.concatenate(
                [facts[name] for facts, _ in self._cached.values()]
            )
        return self._columns[name]

    def _read(self, revision: int) -> Block:
        def blob(column: str) -> bytes:
            with self._connection.blobopen("passerby_blocks", column, revision, readonly=True) as b:
                return b.read()

        facts = np.frombuffer(blob("facts"), FACTS)
        return facts, np.frombuffer(blob("codes"), np.int8).reshape(len(facts), -1)

    def _take(self, number: int) -> Block | None:
        execute = self._connection.execute
        row = execute("SELECT revision FROM passerby_blocks WHERE number = ?", [number]).fetchone()
        if row is None:
            return None
        block = self._read(row[0])
        execute("DELETE FROM passerby_blocks WHERE revision = ?", row)
        return block

    def _put(self, number: int, facts: NDArray[np.void], codes: Codes) -> None:
        if len(facts):
            self._connection.execute(
                "INSERT INTO passerby_blocks (number, padding, facts, codes) "
                "SELECT ?, zeroblob(page_size), ?, ? FROM pragma_page_size",
                (number, facts.tobytes(), codes.tobytes()),
            )
