"""Better rankings from the gallery's own structure: query expansion and k-reciprocal re-ranking."""

from collections.abc import Iterator

import numpy as np

from passerby.retrieval.neighbours import (
    as_graph,
    jaccard_rows,
    nearest_neighbours,
    reciprocal_encoding,
    relative_distance,
)
from passerby.retrieval.similarity import Floats, check_same_model, similarity_rows, unit_vectors

K1, K2, ORIGINAL_SHARE = 20, 6, 0.3  # Zhong et al.'s settings
EXPANSION_POWER = 3  # on a neighbour's cosine, so that doubtful ones count little


def refined_rows(queries: Floats, gallery: Floats, rerank: bool, expand: int) -> Iterator[Floats]:
    """Like `similarity_rows`: higher is better. `expand` is a number of neighbours, or 0."""
    check_same_model(queries, gallery)
    count = len(queries)
    vectors = np.concatenate([queries, gallery])
    if expand:
        near = nearest_neighbours(vectors, expand + 1)
        weights = np.maximum(near.scores, 0) ** EXPANSION_POWER
        vectors = unit_vectors(as_graph(near.indices, weights) @ vectors)
    rows = similarity_rows(vectors[:count], vectors[count:])
    if not rerank:
        yield from rows
        return
    near = nearest_neighbours(vectors, K1 + 1)
    jaccard = jaccard_rows(reciprocal_encoding(vectors, near, K1, K2), range(count))
    for cosines, lowest, (others, shared) in zip(rows, near.lowest, jaccard, strict=False):
        scores = -ORIGINAL_SHARE * relative_distance(cosines, lowest)
        in_gallery = others >= count
        scores[others[in_gallery] - count] += (1 - ORIGINAL_SHARE) * shared[in_gallery]
        yield scores
