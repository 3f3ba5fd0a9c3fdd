"""Nearest-neighbour lists, and the k-reciprocal encoding of Zhong et al. (CVPR 2017) built on them.

Everything is sparse, so memory grows with the number of vectors and not with its square.
Re-ranking, query expansion and adaptation all start here.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from passerby.retrieval.similarity import Floats, Indices, best, similarity_rows

PAIRS_AT_ONCE = 2048  # keeps both gathered sides in the processor's cache


class Neighbours(NamedTuple):
    indices: Indices  # N×k, nearest first, starting with the vector itself
    scores: Floats  # N×k cosines
    lowest: Floats  # N: each vector's cosine to the one least like it


def nearest_neighbours(vectors: Floats, count: int) -> Neighbours:
    size, count = len(vectors), min(count, len(vectors))
    indices, scores = np.empty((size, count), np.intp), np.empty((size, count), np.float32)
    lowest = np.empty(size, np.float32)
    for own, row in enumerate(similarity_rows(vectors, vectors)):
        lowest[own] = row.min()
        row[own] = 2  # first, even among its duplicates
        indices[own] = best(row, count)
        scores[own] = row[indices[own]]
    return Neighbours(indices, np.minimum(scores, 1), lowest)


def as_graph(indices: Indices, weights: Floats | None = None) -> sparse.csr_array:
    size, count = indices.shape
    values = np.ones(indices.size, np.float32) if weights is None else weights.flatten()
    starts = np.arange(size + 1, dtype=np.int32) * count
    return sparse.csr_array((values, indices.astype(np.int32).ravel(), starts), (size, size))


def relative_distance(cosines: Floats, lowest: Floats) -> Floats:
    """From 0 to 1. It is the squared Euclidean distance squared again, as torchreid has it."""
    distance: Floats = np.square((1 - cosines) / np.maximum(1 - lowest, np.float32(1e-6)))
    return distance


def reciprocal_encoding(vectors: Floats, near: Neighbours, k1: int, k2: int) -> sparse.csr_array:
    """Each row sums to 1 over a vector's k-reciprocal neighbours. `near` needs k1 + 1 columns."""

    def reciprocal(k: int) -> sparse.csr_array:
        graph = as_graph(near.indices[:, : k + 1])
        return graph.multiply(graph.T).tocsr()

    wide, narrow = reciprocal(k1), reciprocal(round(k1 / 2))
    # A neighbour brings in its own closest neighbours, if over two thirds of them are in already.
    shared = (wide @ narrow.T).multiply(wide).tocsr()
    shared.data = (3 * shared.data > 2 * np.diff(narrow.indptr)[shared.indices]).astype(np.float32)
    shared.eliminate_zeros()
    members = (wide + shared @ narrow).tocsr()

    rows, columns = members.tocoo().coords
    cosines = np.concatenate(
        [
            np.vecdot(vectors[rows[i : i + PAIRS_AT_ONCE]], vectors[columns[i : i + PAIRS_AT_ONCE]])
            for i in range(0, len(rows), PAIRS_AT_ONCE)
        ]
    )
    members.data = np.exp(-relative_distance(cosines, near.lowest[rows]))
    members.data /= members.sum(axis=1)[rows]
    local = near.indices[:, :k2]
    return as_graph(local) @ members / np.float32(local.shape[1])


def jaccard_rows(
    encoding: sparse.csr_array, rows: Iterable[int]
) -> Iterator[tuple[Indices, Floats]]:
    """For each row, the vectors that share a neighbour with it and their Jaccard similarity."""
    holders = encoding.tocsc()
    for row in rows:
        own = slice(*encoding.indptr[row : row + 2])
        starts = holders.indptr[encoding.indices[own]]
        lengths = holders.indptr[encoding.indices[own] + 1] - starts
        positions = np.arange(lengths.sum()) + np.repeat(
            starts - lengths.cumsum() + lengths, lengths
        )
        smaller = np.minimum(holders.data[positions], np.repeat(encoding.data[own], lengths))
        overlap = np.bincount(holders.indices[positions], smaller)
        others = np.flatnonzero(overlap > 0)
        yield others, (overlap[others] / (2 - overlap[others])).astype(np.float32)
