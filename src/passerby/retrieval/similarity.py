"""Cosine similarities a block of queries at a time, and the top k of them."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike, NDArray

from passerby.core.arrays import as_array
from passerby.core.errors import PasserbyError

Floats = NDArray[np.float32]
Indices = NDArray[np.intp]

BLOCK_VALUES = 2**24  # 64 MB of float32
FEWEST_ROWS = 64  # below this a matrix product is bound by memory, not arithmetic


def unit_vectors(vectors: ArrayLike, name: str = "vectors") -> Floats:
    array = as_array(vectors).astype(np.float32, copy=False)
    if array.ndim != 2 or not array.size:
        raise PasserbyError(f"{name} must be a non-empty (N, D) array, not shape {array.shape}.")
    lengths = np.sqrt(np.einsum("ij,ij->i", array, array))
    if not np.isfinite(lengths).all():
        raise PasserbyError(f"{name} contain NaN or infinity: check the model that made them.")
    if np.allclose(lengths, 1, rtol=0, atol=1e-6):
        return array
    unit: Floats = array / np.maximum(lengths, np.float32(1e-12))[:, None]
    return unit


def check_same_model(queries: Floats, gallery: Floats) -> None:
    if queries.shape[1] != gallery.shape[1]:
        raise PasserbyError(
            f"Queries have {queries.shape[1]} values and the gallery has {gallery.shape[1]}: "
            "embed both with one model."
        )


def similarity_rows(queries: Floats, gallery: Floats) -> Iterator[Floats]:
    """Rows of queries @ gallery.T, computed in blocks. A row is valid until the next is taken."""
    check_same_model(queries, gallery)
    rows = min(len(queries), max(FEWEST_ROWS, BLOCK_VALUES // len(gallery)))
    buffer = np.empty((rows, len(gallery)), np.float32)
    for start in range(0, len(queries), rows):
        block = queries[start : start + rows]
        yield from np.matmul(block, gallery.T, out=buffer[: len(block)])


def best(scores: Floats, count: int) -> Indices:
    """Positions of the highest finite scores, highest first, ties in order of position."""
    count = min(count, len(scores))
    if not count:
        return np.empty(0, np.intp)
    # The k-th best of a sample is a floor for the k-th best of all, and spares a full partition.
    sample = scores[:: max(1, int((len(scores) / count) ** 0.5) // 2)]
    floor = max(np.partition(sample, -count)[-count], np.finfo(np.float32).min)
    contenders = np.flatnonzero(scores >= floor)
    return contenders[np.argsort(-scores[contenders], kind="stable")[:count]]
