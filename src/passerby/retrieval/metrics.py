"""CMC, mAP and mINP under the standard re-identification protocol."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from passerby.core.arrays import as_array
from passerby.core.errors import PasserbyError
from passerby.retrieval.in_memory import InMemory
from passerby.retrieval.shortlist import check_expand
from passerby.retrieval.similarity import Floats, Indices, similarity_rows, unit_vectors

AveragePrecision = Literal["step", "trapezoid"]

ROUNDING = 0.01  # of the largest distance, which is what half precision may leave


@dataclass(frozen=True)
class Scores:
    """What `evaluate` measured. Scores are fractions from 0 to 1.

    Attributes:
        map: Mean average precision.
        cmc: The CMC curve, in which `cmc[0]` is Rank-1.
        minp: Mean inverse negative penalty, which says how high the last correct match ranks.
        queries: How many queries were scored.
        skipped: How many were not, as the gallery had no correct match left for them.
        same_camera_rule: Whether a query's own person was ignored in its own camera.
    """

    map: float
    cmc: NDArray[np.float64]
    minp: float
    queries: int
    skipped: int
    same_camera_rule: bool

    def as_dict(self) -> dict[str, Any]:
        """Give the scores as `passerby evaluate --json` prints them.

        Returns:
            The attributes, with `rank1`, `rank5` and `rank10` in place of the curve.

        Example:
            >>> scores.as_dict()["rank1"]
        """
        ranks = {f"rank{k}": float(self.cmc[k - 1]) for k in (1, 5, 10) if k <= len(self.cmc)}
        return {
            "map": self.map,
            **ranks,
            "minp": self.minp,
            "queries": self.queries,
            "skipped": self.skipped,
            "same_camera_rule": self.same_camera_rule,
        }


def evaluate(
    query_vectors: ArrayLike | None = None,
    gallery_vectors: ArrayLike | None = None,
    *,
    distances: ArrayLike | None = None,
    query_ids: ArrayLike,
    gallery_ids: ArrayLike,
    query_cameras: ArrayLike | None = None,
    gallery_cameras: ArrayLike | None = None,
    query_sources: ArrayLike | None = None,
    gallery_sources: ArrayLike | None = None,
    rerank: bool = False,
    expand: int = 0,
    ap: AveragePrecision = "step",
    max_rank: int = 50,
    as_gallery: bool = False,
) -> Scores:
    """Rank the gallery for each query, and score the rankings. A tie counts against the match.

    Args:
        query_vectors: (Q, D) vectors, which are compared by cosine similarity.
        gallery_vectors: (G, D) vectors.
        distances: In place of the vectors, a (Q, G) matrix in which smaller means more alike.
        query_ids: Each query's person.
        gallery_ids: Each gallery picture's person. Id -1 is junk.
        query_cameras: Each query's camera. A query's own person is ignored in its own camera,
            unless cameras are unknown or all the same.
        gallery_cameras: Each gallery picture's camera.
        query_sources: Each query's file name or the like, so that it never matches itself. Without
            them, a set that is compared with itself is recognised, and matched by position.
        gallery_sources: The same for the gallery.
        rerank: Apply k-reciprocal re-ranking.
        expand: First average each vector with this many of its nearest neighbours.
        ap: How average precision is summed: "step", or "trapezoid" as in Market-1501's own code.
        max_rank: The length of the CMC curve.
        as_gallery: Rank as a gallery's search does, after learning the cameras from the gallery's
            vectors, without their ids.

    Returns:
        mAP, the CMC curve and mINP, as fractions.

    Example:
        >>> evaluate(distances=[[0.2, 0.1]], query_ids=[7], gallery_ids=[7, 8]).map
        0.5
    """
    if ap not in ("step", "trapezoid"):
        raise PasserbyError(f"ap is {ap!r}: use 'step' or 'trapezoid'.")
    check_expand(expand)
    if distances is None and query_vectors is not None and gallery_vectors is not None:
        queries = unit_vectors(query_vectors, "query_vectors")
        gallery = unit_vectors(gallery_vectors, "gallery_vectors")
        sizes, with_itself = (len(queries), len(gallery)), np.array_equal(queries, gallery)
    elif distances is not None and query_vectors is None and gallery_vectors is None:
        if rerank or expand or as_gallery:
            raise PasserbyError("rerank, expand and as_gallery need the vectors, not distances.")
        matrix = _distance_matrix(distances)
        sizes = len(matrix), matrix.shape[1]
        labels = (query_ids, gallery_ids), (query_cameras, gallery_cameras)
        with_itself = all(np.array_equal(as_array(a), as_array(b)) for a, b in labels)
        with_itself = with_itself and _is_of_one_set(matrix)
    else:
        raise PasserbyError("Give either query_vectors and gallery_vectors, or distances.")
    count = sizes[0]
    if query_sources is None and gallery_sources is None and with_itself:
        query_sources = gallery_sources = np.arange(count)
    people = _codes("ids", query_ids, gallery_ids, sizes)
    cameras = _codes("cameras", query_cameras, gallery_cameras, sizes)
    sources = _codes("sources", query_sources, gallery_sources, sizes)
    same_camera_rule = query_cameras is not None and len(np.unique(cameras)) > 1
    # Among pictures of its own person, a query ignores those that share one of these with it.
    shared = np.stack([sources, cameras] if same_camera_rule else [sources], axis=1)

    wanted = ~np.isin(as_array(gallery_ids).astype(str), ("-1", "-1.0"))
    if not wanted.any():
        raise PasserbyError("The gallery holds only junk (id -1): check gallery_ids.")
    if distances is not None:
        rows: Iterable[Floats] = (np.nan_to_num(-row[wanted], copy=False) for row in matrix)
    else:
        gallery = gallery if wanted.all() else gallery[wanted]
        if as_gallery:
            named = (
                [None] * len(gallery)
                if query_cameras is None
                else cameras[count:][wanted].astype(str).tolist()
            )
            if site := InMemory(gallery, named).learn(None).site:
                queries, gallery = site.ranking(queries), site.ranking(gallery)
        rows = _similarities(queries, gallery, rerank, expand)
    ranks = _match_ranks(
        rows,
        (people[:count], people[count:][wanted]),
        (shared[:count], shared[count:][wanted]),
    )
    if not ranks:
        where = " in another camera" if same_camera_rule else ""
        raise PasserbyError(f"No query's person is in the gallery{where}: check the ids.")
    return _summarise(ranks, ap, max_rank, count - len(ranks), same_camera_rule)


def _similarities(queries: Floats, gallery: Floats, rerank: bool, expand: int) -> Iterable[Floats]:
    if not (rerank or expand):
        return similarity_rows(queries, gallery)
    from passerby.retrieval.reranking import refined_rows  # SciPy is slow to import

    return refined_rows(queries, gallery, rerank, expand)


def _distance_matrix(distances: ArrayLike) -> NDArray[Any]:
    """Doubles stay doubles, as rounding would make ties."""
    matrix = as_array(distances)
    if matrix.ndim != 2 or not matrix.size or matrix.dtype.kind not in "fiu":
        raise PasserbyError(f"distances must be (Q, G) numbers, not shape {matrix.shape}.")
    if np.isnan(matrix.min()):
        raise PasserbyError("distances contain NaN: check the code that made them.")
    return matrix.astype(np.result_type(matrix, np.float32), copy=False)


def _is_of_one_set(matrix: NDArray[Any]) -> bool:
    """Symmetric, with each picture nearest to itself, to within rounding."""
    if len(matrix) != matrix.shape[1]:
        return False
    first = matrix[0][np.isfinite(matrix[0])]
    close = partial(np.allclose, rtol=0, atol=ROUNDING * np.abs(first).max(initial=0))
    return close(matrix.diagonal(), matrix.min(1)) and all(map(close, matrix, matrix.T))


def _codes(
    name: str, of_queries: ArrayLike | None, of_gallery: ArrayLike | None, sizes: tuple[int, int]
) -> Indices:
    """One integer for each distinct label, queries first. Absent labels are all distinct."""
    if of_queries is None and of_gallery is None and name != "ids":
        return np.arange(sum(sizes))
    labels = [as_array(of_queries), as_array(of_gallery)]
    for side, array, size in zip(("query", "gallery"), labels, sizes, strict=True):
        if array.shape != (size,):
            raise PasserbyError(f"{side}_{name} must have one entry for each of {size} pictures.")
    joined = np.concatenate(labels)
    return np.unique(joined.astype(str) if joined.dtype == object else joined, return_inverse=True)[
        1
    ]


def _match_ranks(
    rows: Iterable[Floats], people: tuple[Indices, Indices], shared: tuple[Indices, Indices]
) -> list[Indices]:
    """For each query that has any, the ranks (from 1) of its correct matches."""
    by_person = np.argsort(people[1], kind="stable")
    starts, ends = (
        np.searchsorted(people[1][by_person], people[0], side) for side in ("left", "right")
    )
    ranks = []
    for row, start, end, own in zip(rows, starts, ends, shared[0], strict=True):
        same_person = by_person[start:end]
        matches = row[same_person[(shared[1][same_person] != own).all(axis=1)]]
        if not len(matches):
            continue
        matches.sort()
        row[same_person] = -np.inf
        # Only wrong pictures that beat the worst match matter. If most do, sorting all is faster.
        beats = row >= matches[0]
        rivals = row[beats] if np.count_nonzero(beats) < len(row) // 8 else row
        rivals.sort()
        ahead = len(rivals) - rivals.searchsorted(matches[::-1])
        ranks.append(ahead + np.arange(1, len(matches) + 1))
    return ranks


def _summarise(
    ranks: list[Indices], ap: AveragePrecision, max_rank: int, skipped: int, same_camera_rule: bool
) -> Scores:
    counts = np.array([len(of_query) for of_query in ranks])
    firsts = counts.cumsum() - counts
    rank = np.concatenate(ranks)
    hit = np.arange(1, len(rank) + 1) - firsts.repeat(counts)
    precision = hit / rank
    if ap == "trapezoid":
        precision = (precision + np.where(rank > 1, (hit - 1) / np.maximum(rank - 1, 1), 1)) / 2
    return Scores(
        map=float(np.mean(np.add.reduceat(precision, firsts) / counts)),
        cmc=(rank[firsts] <= np.arange(1, max_rank + 1)[:, None]).mean(axis=1),
        minp=float(np.mean(counts / rank[firsts + counts - 1])),
        queries=len(ranks),
        skipped=skipped,
        same_camera_rule=same_camera_rule,
    )
