"""First guesses at who is who, with NumPy alone, as a search cannot wait for SciPy to load."""

import numpy as np

from passerby.retrieval.similarity import Floats, Indices

RIVALS = 5  # a pair counts by how far it stands above this many alternatives
MOST_ROUNDS = 30  # copies of one picture tie, and would join one pair in each round


def group_means(vectors: Floats, groups: Indices) -> Floats:
    """A row for each group. Groups are numbered from 0, with no gaps."""
    sizes = np.bincount(groups)
    sums = np.add.reduceat(vectors[np.argsort(groups, kind="stable")], sizes.cumsum() - sizes)
    return (sums / sizes[:, None]).astype(np.float32)


def average_linkage(vectors: Floats, threshold: float) -> Indices:
    """A group for each vector. In each round, groups that are each other's nearest join."""
    groups, sums = np.arange(len(vectors)), vectors.copy()
    sizes, open_ = np.ones((len(vectors), 1), np.float32), groups.copy()
    for _ in range(MOST_ROUNDS):
        if len(open_) < 2:
            break
        means, own = sums[open_] / sizes[open_], np.arange(len(open_))
        scores = means @ means.T
        scores[own, own] = -np.inf
        nearest = scores.argmax(axis=1)
        near = scores[own, nearest] >= threshold
        mutual = near & (nearest[nearest] == own)
        first = mutual & (own < nearest)
        kept, joined = open_[first], open_[nearest[first]]
        sums[kept] += sums[joined]
        sizes[kept] += sizes[joined]
        renamed = np.arange(len(vectors))
        renamed[joined] = kept
        groups, open_ = renamed[groups], open_[near & (first | ~mutual)]
    return np.unique(groups, return_inverse=True)[1]


def mutual_matches(first: Floats, second: Floats) -> list[tuple[float, int, int]]:
    """The strength and the two rows of each pair that are each other's best match."""
    scores = first @ second.T
    rivals = [np.sort(side)[:, -RIVALS:].mean(axis=1) for side in (scores, scores.T)]
    scores = 2 * scores - rivals[0][:, None] - rivals[1]
    backward = scores.argmax(axis=0)
    return [
        (float(scores[row, column]), row, int(column))
        for row, column in enumerate(scores.argmax(axis=1))
        if backward[column] == row
    ]
