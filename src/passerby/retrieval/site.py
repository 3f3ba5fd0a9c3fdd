"""What a gallery learns about its cameras from its own vectors, with no labels.

At a site that a model has not seen, its vectors say more about the camera than about the person.
Two linear maps take that out. The first shrinks the directions in which cameras differ, and those
that dominate within a camera. The second shrinks those in which one person varies, as judged by
the best matches under the first. Each map serves all cameras, so a query needs no camera.

The second map ranks better, but it flatters the matches that it was learned from, right or wrong.
So confidence is judged under the first. `benchmarks/sites.py` measures the constants.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from passerby.core.manifest import Calibration
from passerby.core.sampling import evenly
from passerby.retrieval.pairing import average_linkage, group_means, mutual_matches
from passerby.retrieval.similarity import Floats, Indices

SAMPLE = 3000  # sightings that are learned from, so that the cost does not grow with the gallery
FEWEST_PEOPLE = 8  # fewer say more about themselves than about their cameras
FEWEST_IN_CAMERA = 8  # sightings; smaller cameras count as one
UNCALIBRATED = 0.7  # stands for a model's threshold, only to count people roughly
REPEAT, MOST_REPEATS = 0.1, 10  # within this share of the widest distance, only so many count
PRIOR = 5  # sightings' worth of belief that a mean is the pooled one, and that this is 0
CAMERA_WEIGHT = 100  # of the differences between cameras, against those between people
FLOOR, LEARNED_FLOOR = 2.0, 0.15  # added to each variance, as a share of the mean variance
SMALL_SAMPLE = 0.5  # and this, for each dimension per sighting
SAME_PERSON = 5.5  # deviations above strangers, from which one camera's sightings are grouped
PAIRS_KEPT, PAIRED_CAMERAS = 0.85, 8  # the strongest share, among the largest cameras
WITHIN_CAMERA = 0.3  # the weight of a person's variation in one camera, against that across two
SPREAD_SAMPLE = 300
# Where a model is at home, strangers' raw scores centre on 0, and its vectors are best left alone.
# The ranking is corrected less as their middle falls below this. At WARD and PKU-Reid it is double.
FOREIGN = 0.1
# Unless the matches across cameras are this strong on average, as with few people or after `adapt`.
UNSURE, SURE = 0.48, 0.6
# The more strangers there are, the higher the best of them scores. At WARD and PKU-Reid it rises by
# this many deviations for each tenfold, and the other levels were set with up to this many groups.
CROWD_RISE, USUAL_CROWD = 2.3, 125

Camera = str | None


class Space(NamedTuple):
    """A linear map, after which vectors are compared by their cosine."""

    centre: Floats
    axes: Floats

    def __call__(self, vectors: Floats) -> Floats:
        return _unit((vectors - self.centre) @ self.axes)

    def probe(self, query: Floats) -> Floats:
        """Its products with raw vectors order them as this space does, but for their lengths."""
        return _unit(self.axes @ self(query))


@dataclass(frozen=True)
class Site:
    ranking: Space
    judging: Space
    vectors: Floats  # the sample, in the judging space
    weights: Floats
    cameras: Indices  # of the sample, numbered as in `numbers`
    numbers: dict[Camera, int]
    familiar: set[Camera]  # the cameras that have seen enough people to judge a query's match by
    means: Floats  # of each camera's raw vectors
    middle: float  # of strangers' scores within a camera, in the judging space
    spread: float
    crowding: float  # what every level rises by, for the number of people
    rival_rank: int  # across cameras, the strangers' score of this rank stands for their best

    @property
    def same_person(self) -> float:
        return self.middle + SAME_PERSON * self.spread + self.crowding

    def number(self, cameras: Sequence[Camera], vectors: Floats) -> Indices:
        """The cameras' numbers. For one that is not known, that of the most similar camera."""
        nearest = (vectors @ self.means.T - np.square(self.means).sum(axis=1) / 2).argmax(axis=1)
        return np.array([*map(self.numbers.get, cameras, nearest)], np.intp)


def sample_rows(cameras: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """Up to `SAMPLE` of these cameras' ids, in order. A busy camera does not crowd out the rest."""
    chosen, left = [np.empty(0, np.int64)], SAMPLE
    for done, ids in enumerate(sorted(cameras, key=lambda ids: (len(ids), ids[0]))):
        count = min(len(ids), left // (len(cameras) - done))
        chosen.append(ids[np.linspace(0, len(ids) - 1, count).round().astype(np.intp)])
        left -= count
    return np.sort(np.concatenate(chosen))


def rows_by_camera(cameras: Sequence[Camera]) -> dict[Camera, Indices]:
    rows: dict[Camera, list[int]] = {}
    for row, camera in enumerate(cameras):
        rows.setdefault(camera, []).append(row)
    return {camera: np.array(own) for camera, own in rows.items()}


def learn_site(
    vectors: Floats, cameras: Sequence[Camera], calibration: Calibration | None, share: float = 1
) -> Site | None:
    """Learn from this `share` of a gallery's sightings. None if it shows too few people."""
    threshold = calibration.threshold if calibration else UNCALIBRATED
    if not _enough_people(vectors, threshold):
        return None
    numbers = _numbered(cameras)
    camera = np.array([numbers[name] for name in cameras])
    rows = [np.flatnonzero(camera == number) for number in range(camera.max() + 1)]
    weights = _weights(vectors, rows)
    total, sizes = weights.sum(), np.array([weights[own].sum() for own in rows])
    mean = weights @ vectors / total
    means = np.stack([weights[own] @ vectors[own] for own in rows]) / sizes[:, None]
    offsets = (means - mean) * (sizes / (sizes + PRIOR))[:, None]
    # The mean of a few people is mostly them, and taking it out would hide them from a search.
    enough = np.array([_enough_people(vectors[own], threshold) for own in rows])
    offsets[~enough] = 0
    centred = vectors - mean - offsets[camera]
    within = _covariance(centred, weights)
    between = CAMERA_WEIGHT * _covariance(offsets, sizes) / _mean_variance(within)

    def shrinking(spread: Floats, floor: float) -> Space:
        variances, axes = np.linalg.eigh(spread / _mean_variance(spread) + between)
        floor += SMALL_SAMPLE * len(spread) / total
        return Space(mean * total / (total + PRIOR), axes / np.sqrt(variances.clip(0) + floor))

    judging = shrinking(within, FLOOR)
    judged = judging(vectors)
    middle, spread = _strangers(judged, camera, weights)
    groups = [average_linkage(judged[own], middle + SAME_PERSON * spread) for own in rows]
    varying, strength = _variation(centred, judged, rows, groups, weights)
    varying += within / np.float32(50)  # for a gallery in which nobody is seen twice
    shift = max(_strangers(vectors, camera, weights)[0], FOREIGN / 10)
    doubt = float(np.interp(strength, (UNSURE, SURE), (1, 0)))
    ranking = shrinking(varying, LEARNED_FLOOR + doubt * (FOREIGN / shift) ** (4 * doubt))
    crowd = max(_crowd(groups, share) / USUAL_CROWD, 1)
    crowding = float(CROWD_RISE * spread * np.log10(crowd))
    # Where a person has several pictures, the best "strangers" are often the match's own unusual
    # views, and a real look-alike shows several times. In a crowd, the best one is real more often.
    repeats = _repeats(judged, camera, weights, middle + SAME_PERSON * spread)
    rank = math.ceil(min(repeats, MOST_REPEATS) / 2 / crowd**2)
    numbers.pop(None, None)  # a query without a camera may be from any
    familiar = {name for name, number in numbers.items() if enough[number]}
    sample = judged, weights, camera
    return Site(ranking, judging, *sample, numbers, familiar, means, middle, spread, crowding, rank)


def _enough_people(vectors: Floats, threshold: float) -> bool:
    for _ in range(FEWEST_PEOPLE):
        if not len(vectors):
            return False
        vectors = vectors[1:][vectors[1:] @ vectors[0] < threshold]
    return True


def _numbered(cameras: Sequence[Camera]) -> dict[Camera, int]:
    """From 0, largest first."""
    sizes = {name: len(rows) for name, rows in rows_by_camera(cameras).items()}
    large = sum(size >= FEWEST_IN_CAMERA for size in sizes.values())
    ordered = sorted(sizes, key=lambda name: -sizes[name])
    return {name: min(number, large) for number, name in enumerate(ordered)}


def _weights(vectors: Floats, rows: list[Indices]) -> Floats:
    """Someone who stands in view all day weighs no more than someone who walks past."""
    some = vectors[evenly(vectors, SPREAD_SAMPLE)]
    repeat = 1 - REPEAT * (1 - float(np.quantile(some @ some.T, 0.01))) - 1e-5
    weights = np.empty(len(vectors), np.float32)
    for own in rows:
        repeats = np.count_nonzero((seen := vectors[own]) @ seen.T >= repeat, axis=1)
        weights[own] = MOST_REPEATS / np.maximum(repeats, MOST_REPEATS)
    return weights


def _by_weight(weights: Floats) -> Indices:
    steps = (np.arange(SPREAD_SAMPLE) + 0.5) * weights.sum() / SPREAD_SAMPLE
    return np.unique(weights.cumsum().searchsorted(steps))


def _repeats(vectors: Floats, cameras: Indices, weights: Floats, same_person: float) -> float:
    """How many pictures of a person a camera usually has."""
    rows = _by_weight(weights)
    same = (vectors[rows] @ vectors.T >= same_person) & (cameras[rows, None] == cameras)
    return max(float(np.median(same @ weights)), 1)


def _strangers(vectors: Floats, cameras: Indices, weights: Floats) -> tuple[float, float]:
    """The middle and the deviation of their scores, from the lower half, where no true pair is."""
    rows = _by_weight(weights)
    pairs = np.triu(cameras[rows, None] == cameras[rows], 1)
    low, middle = np.quantile((vectors[rows] @ vectors[rows].T)[pairs], [0.16, 0.5])
    # No spread is narrower than that of random directions, but a small sample can look it.
    return float(middle), max(float(middle - low), vectors.shape[1] ** -0.5)


def _crowd(grouped: list[Indices], share: float) -> float:
    """Roughly, the people in a camera. Those seen once tell how many the sample has missed."""
    sizes = [np.bincount(groups) for groups in grouped]
    return max(len(own) + int(np.count_nonzero(own == 1)) * (1 / share - 1) for own in sizes)


def _variation(
    centred: Floats, judged: Floats, rows: list[Indices], grouped: list[Indices], weights: Floats
) -> tuple[Floats, float]:
    """The covariance of one person's vectors, and the mean strength of the pairs that it is from.

    It is measured within a camera's groups, and between the paired groups of two cameras.
    """
    residuals, means, guides = centred.copy(), [], []
    for own, groups in zip(rows, grouped, strict=True):
        means.append(group_means(centred[own], groups))
        guides.append(_unit(group_means(judged[own], groups)))
        residuals[own] -= means[-1][groups]
    pairs = [
        (strength, means[a][first] - means[b][second])
        for a, b in combinations(range(min(len(rows), PAIRED_CAMERAS)), 2)
        for strength, first, second in mutual_matches(guides[a], guides[b])
    ]
    pairs.sort(key=lambda pair: -pair[0])
    variation = WITHIN_CAMERA * _covariance(residuals, weights)
    if steps := [step for _, step in pairs[: round(PAIRS_KEPT * len(pairs))]]:
        variation += _covariance(np.stack(steps), np.ones(len(steps), np.float32)) / 2
    return variation, sum(strength for strength, _ in pairs) / max(len(pairs), 1)


def _covariance(centred: Floats, weights: Floats) -> Floats:
    scaled = centred * np.sqrt(weights / weights.sum())[:, None]
    covariance: Floats = scaled.T @ scaled
    return covariance


def _mean_variance(covariance: Floats) -> float:
    return float(covariance.diagonal().mean()) + 1e-12


def _unit(vectors: Floats) -> Floats:
    unit: Floats = vectors / np.sqrt(np.vecdot(vectors, vectors) + np.float32(1e-20))[..., None]
    return unit
