"""Whether a pair shows one person, judged by how strangers score in the gallery itself.

A pair is judged from both sides: the query against the other people in the match's camera, and the
match against the other people in the query's camera. On each side it must stand far above the
strangers' spread, and clear of the most similar of them. `benchmarks/sites.py` measures the result.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from passerby.retrieval.similarity import Floats, Indices
from passerby.retrieval.site import Site

# In deviations of the strangers' scores.
ABOVE_STRANGERS = 4.0  # above the point halfway from their mean to the best of them
ABOVE_RIVAL = 2.0  # above the best of them
UNKNOWN_CAMERA = 0.75  # more, also if it saw few people: the match's rivals are then a guess
POSSIBLE = 3.0  # a pair that falls short by less is worth a look
SLACK = 4.0  # by which a person's other sightings may be less alike than a pair in their camera
SURELY_SAME = 3.0  # above the site's level for one person, from which nobody counts as a stranger
PRIOR = 10  # strangers' worth of belief that a camera's spread is the whole site's
AT_ONCE = 256  # candidates


class Seen(NamedTuple):
    """Sightings in a site's judging space, or the means of groups of them."""

    vectors: Floats
    cameras: Indices

    def at(self, rows: Indices | list[int]) -> "Seen":
        return Seen(self.vectors[rows], self.cameras[rows])


def least_needed(site: Site) -> float:
    """No confident match scores less, so most candidates need not be judged."""
    return site.middle + ABOVE_STRANGERS * site.spread + site.crowding


def margins(site: Site, query: Seen, candidates: Seen, rivals: Seen | None = None) -> Floats:
    """How far each candidate's score lies above what a confident match with one query needs.

    `rivals` are the query's near neighbours, for a gallery that is larger than the site's sample.
    """
    [vector], [camera] = query
    found = np.empty(len(candidates.cameras), np.float32)
    for start in range(0, len(found), AT_ONCE):
        block, own = (column[start : start + AT_ONCE] for column in candidates)
        near = np.isin(site.cameras, [camera, *own], kind="table")
        others, cameras, weights = site.vectors[near], site.cameras[near], site.weights[near]
        judged = np.column_stack([vector, block.T])
        products = [others @ judged]
        if rivals is not None:  # they were chosen for being alike, so say nothing of the spread
            products.append(rivals.vectors @ judged)
            cameras = np.concatenate([cameras, rivals.cameras])
            weights = np.concatenate([weights, np.zeros(len(rivals.cameras), np.float32)])
        [of_query], of_block = np.split(np.ascontiguousarray(np.concatenate(products).T), [1])
        in_own = cameras == own[:, None]
        # Further sightings of either person, in their own cameras, are no strangers. They must
        # be about as alike as the pair itself, or look-alikes would hide among them.
        scores = block @ vector
        same = scores - SLACK * site.spread * (own == camera)
        same = same.clip(site.same_person, site.same_person + SURELY_SAME * site.spread)[:, None]
        in_querys = cameras == camera
        strangers = ((of_query < same) | ~in_querys) & ((of_block < same) | ~in_own)
        needed = np.maximum(
            _needed(site, of_query, strangers & in_own, weights, own != camera),
            _needed(site, of_block, strangers & in_querys, weights, own != camera),
        )
        found[start : start + AT_ONCE] = scores - needed.clip(least_needed(site))
    return found


def _needed(
    site: Site,
    scores: Floats,
    strangers: NDArray[np.bool_],
    weights: Floats,
    across: NDArray[np.bool_],
) -> Floats:
    kept = strangers * (scores - np.float32(site.middle))
    count = strangers @ weights + PRIOR
    mean = kept @ weights / count
    spread = np.sqrt((np.square(kept) @ weights + PRIOR * site.spread**2) / count - mean**2)
    best = kept.max(axis=1)
    if (rank := min(site.rival_rank, kept.shape[1])) > 1:
        best[across] = np.partition(kept[across], -rank)[:, -rank]
    rival = np.maximum(best, mean + 2 * spread)  # a few strangers may all be unlike
    needed: Floats = site.middle + np.maximum(
        (mean + rival) / 2 + ABOVE_STRANGERS * spread + site.crowding,
        rival + ABOVE_RIVAL * spread,
    )
    return needed
