"""Thresholds for "same person", from how high different people score."""

from typing import NamedTuple

import numpy as np

from passerby.core.errors import PasserbyError
from passerby.core.manifest import Calibration, Manifest
from passerby.retrieval.similarity import Floats, Indices, similarity_rows

BINS = 4000  # across similarities from -1 to 1
FEWEST_FALSE_MATCHES = 10  # a rate that rests on fewer is noise
CURVE_RATES = [10 ** (-half / 2) for half in range(1, 19)]
# At WARD and PKU-Reid, strangers pass a threshold from a model's own training site up to this many
# times as often, if it trained on one site and if on several.
AFTER_ONE_SITE, AFTER_SEVERAL = 30, 3
DIFFERENT_RATE = 0.1  # up to 1 true pair in 20 there scores less than strangers do at this rate
TAIL_POINTS = 5  # two decades of the curve
MOST_PICTURES = 20_000  # pairs grow with the square; this many give 200 million


def calibrate(
    vectors: Floats, people: Indices, cameras: Indices | None, rate: float, data: str
) -> Calibration:
    """The score that a share `rate` of the pairs of different people reach.

    True matches are counted across cameras where there are several, as in evaluation.
    """
    if not 0 < rate < 1:
        raise PasserbyError(f"The false-match rate is {rate}: give a fraction, such as 0.001.")
    if cameras is None or len(np.unique(cameras)) < 2:
        cameras = np.arange(len(people))
    different, same = np.zeros((2, BINS + 1), np.int64)
    for index, row in enumerate(similarity_rows(vectors, vectors)):
        bins = ((row[:index].clip(-1, 1) + 1) * (BINS / 2)).astype(np.intp)
        alike = people[:index] == people[index]
        different += np.bincount(bins[~alike], minlength=BINS + 1)
        same += np.bincount(bins[alike & (cameras[:index] != cameras[index])], minlength=BINS + 1)

    pairs = int(different.sum())
    if pairs * rate < FEWEST_FALSE_MATCHES or not same.any():
        raise PasserbyError(
            f"{pairs:,} pairs of different people and {same.sum():,} of the same cannot measure a "
            f"false-match rate of {rate:g}: add people and pictures, or give "
            "`passerby calibrate` a higher --false-match-rate."
        )
    reaching = np.append(different[::-1].cumsum()[::-1] / pairs, 0)

    def first_bin(share: float) -> int:
        return int(np.argmax(reaching <= share))

    def score(share: float) -> float:
        return round(first_bin(share) * 2 / BINS - 1, 4)

    measurable = {r for r in (*CURVE_RATES, rate) if r * pairs >= FEWEST_FALSE_MATCHES}
    return Calibration(
        data=data,
        people=len(np.unique(people)),
        pairs=pairs,
        false_match_rate=rate,
        threshold=score(rate),
        true_match_rate=float(same[first_bin(rate) :].sum() / same.sum()),
        curve=[(r, score(r)) for r in sorted(measurable, reverse=True)],
    )


class PairThresholds(NamedTuple):
    """For raw cosines, where there is no gallery to learn from. Between the two is "not sure"."""

    same: float
    different: float


def pair_thresholds(manifest: Manifest) -> PairThresholds | None:
    """A model's thresholds for one pair of pictures, from cameras that it may never have seen.

    Args:
        manifest: The model's.

    Returns:
        The thresholds, or None if the model is not calibrated.

    Example:
        >>> pair_thresholds(Embedder().manifest).same
    """
    if (calibration := manifest.calibration) is None:
        return None
    same = calibration.threshold
    if any(data.name == calibration.data for data in manifest.training_data):
        rise = AFTER_ONE_SITE if len(manifest.training_data) == 1 else AFTER_SEVERAL
        same = max(same, score_at(calibration, calibration.false_match_rate / rise))
    return PairThresholds(same, min(same, score_at(calibration, DIFFERENT_RATE)))


def score_at(calibration: Calibration, rate: float) -> float:
    """The score that this share of the pairs of strangers reach.

    Past the rarest rate that was measured, the curve goes on straight in Fisher's z against the
    logarithm of the rate. Real tails bend down, so that errs on the strict side.
    """
    wanted = np.log(rate)
    rates, scores = np.array(calibration.curve[::-1]).T
    rates, z = np.log(rates), np.arctanh(scores.clip(-0.9999, 0.9999))
    if wanted >= rates[0] or len(rates) < 2:
        return round(float(np.tanh(np.interp(wanted, rates, z))), 4)
    slope = np.polyfit(rates[:TAIL_POINTS], z[:TAIL_POINTS], 1)[0]
    return round(float(np.tanh(z[0] + slope * (wanted - rates[0]))), 4)
