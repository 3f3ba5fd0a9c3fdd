"""How well a model suits a site, and its threshold there, both without labels."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace
from scipy.special import stdtrit

from passerby.core.manifest import Calibration
from passerby.core.sampling import evenly
from passerby.retrieval.calibration import FEWEST_FALSE_MATCHES, calibrate, score_at
from passerby.retrieval.clustering import Evidence, camera_rows
from passerby.retrieval.pairing import group_means
from passerby.retrieval.similarity import Floats, Indices, similarity_rows

RATE = 0.001  # of false matches, as for `passerby calibrate`
NEWCOMERS = 5  # strangers whom a model never saw pass a threshold about this many times as often
CALIBRATED_CROPS = 5000
NOISE, LEAST_GAIN = 0.005, 0.02  # shares of a clarity
CERTAINTY = 0.9  # of a one-sided t-test
PATIENCE = 3  # checks


def clarity(vectors: Floats, evidence: Evidence, rows: Indices) -> Floats:
    """For each of these crops, by how many deviations its best match stands above its other scores.

    The vectors must be `standardised`. Matches are sought in other cameras, where models differ
    most. With one camera, a crop's match is the least alike crop of its own track, if it has any.
    """
    places = np.empty(len(vectors), np.intp)
    for number, own in enumerate(camera_rows(evidence.cameras)):
        places[own] = number
    one_camera = not places.any()
    places = evidence.tracks if one_camera else places
    heights = []
    for row, scores in zip(rows, similarity_rows(vectors[rows], vectors), strict=True):
        same, others = scores[places == places[row]], scores[places != places[row]]
        match = same.min() if one_camera and len(same) > 1 else others.max()
        heights.append((match - others.mean()) / (others.std() + 1e-6))
    return np.array(heights, np.float32)


def chosen_check(clarities: Sequence[float]) -> int:
    """Which of a run's checks to keep. The first is of the starting model, which others must beat.

    Of those as good as the best, the latest has had the lowest learning rate.
    """
    needed = max(max(clarities) * (1 - NOISE), clarities[0] * (1 + LEAST_GAIN))
    return max((n for n, value in enumerate(clarities) if value >= needed), default=0)


def is_beyond_chance(gains: Floats, people: Indices) -> bool:
    """Whether crops' gains in clarity would hold for other people. One person's count as one."""
    each = group_means(gains[:, None], np.unique(people, return_inverse=True)[1])
    if len(each) < 2:
        return False
    error = each.std(ddof=1) / np.sqrt(len(each))
    return bool(each.mean() > stdtrit(len(each) - 1, CERTAINTY) * error)


def has_stalled(clarities: Sequence[float]) -> bool:
    """Whether the later half of the checks has gained nothing."""
    earlier = len(clarities) - max(PATIENCE, len(clarities) // 2)
    return earlier > 0 and max(clarities) <= max(clarities[:earlier]) * (1 + NOISE)


def estimate_calibration(vectors: Floats, people: Indices, data: str) -> Calibration:
    """With clusters as `people`. If one person makes two clusters, it errs on the strict side."""
    sample = evenly(vectors, CALIBRATED_CROPS)
    vectors, people = vectors[sample], people[sample]
    pairs = (len(people) ** 2 - int(np.square(np.bincount(people)).sum())) / 2
    measured = calibrate(vectors, people, None, max(RATE, 2 * FEWEST_FALSE_MATCHES / pairs), data)
    return replace(measured, false_match_rate=RATE, threshold=score_at(measured, RATE / NEWCOMERS))
