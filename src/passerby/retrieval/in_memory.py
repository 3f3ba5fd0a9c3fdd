"""Vectors that are searched as a gallery is, but are not stored."""

from collections.abc import Callable, Sequence

from passerby.core.manifest import Manifest
from passerby.core.quality import Flaw, doubt
from passerby.retrieval.matching import Knowledge, Searchable, learn
from passerby.retrieval.similarity import Floats, best
from passerby.retrieval.site import Camera, rows_by_camera, sample_rows


class InMemory(Searchable):
    """A sighting's id is its row. `flaw` is asked only about the sample and the matches."""

    def __init__(
        self,
        vectors: Floats,
        cameras: Sequence[Camera],
        flaw: Callable[[int], Flaw | None] = lambda row: None,
    ) -> None:
        self._vectors, self._cameras, self._flaw = vectors, cameras, flaw

    def learn(self, manifest: Manifest | None) -> Knowledge:
        sample = sample_rows([*rows_by_camera(self._cameras).values()]).tolist()
        rows = [row for row in sample if not self._flaw(row)]
        return learn(self._vectors[rows], self.cameras(rows), sample, len(self._vectors), manifest)

    def nearest(self, probe: Floats, count: int) -> tuple[list[int], Floats]:
        rows = best(self._vectors @ probe, count)
        rows.sort()
        return rows.tolist(), self._vectors[rows]

    def cameras(self, ids: Sequence[int]) -> list[Camera]:
        return [self._cameras[row] for row in ids]

    def doubts(self, ids: Sequence[int]) -> list[str | None]:
        return [doubt(None, self._flaw(row)) for row in ids]
