"""Guessing who is who among unlabelled vectors, however many pictures there are of each person."""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from passerby.core.sampling import evenly
from passerby.retrieval.neighbours import nearest_neighbours
from passerby.retrieval.pairing import MOST_ROUNDS, group_means, mutual_matches
from passerby.retrieval.similarity import Floats, Indices, best, similarity_rows, unit_vectors

DIMENSIONS = 256  # of the vectors that the margins suit
FEWEST_IN_CAMERA = 20  # fewer pictures say more of their people than of their camera
WHITENING, WHITENING_FLOOR = 0.4, 0.3  # a power of the variances, after adding this of their mean
LEAST_SPREAD = 1e-3  # of unit vectors about their mean: any less is one picture
# A group's crowd is its cosine with the tenth nearest group. Two in a camera join if theirs stands
# above that by a margin. The more groups, the more look-alikes, so the margin rises with the count.
CROWD = 10
GROUPS, MARGINS = (70, 600), (0.15, 0.28)
SURELY_SAME = 0.5  # for someone with so many pictures that the tenth nearest is theirs too
# The better a model, the more alike it finds one person, and the less a look-alike should count. So
# a pair in one camera needs this share of the usual best cosine across cameras.
OF_BEST_ACROSS, SAMPLE = 0.55, 500
REPEATED = 0.9  # such pictures tie, so that few of them are mutually nearest
LOOK_ALIKES = 4
LINK_MARGIN = 0.1  # across cameras
USUAL_STRENGTH = 0.25  # of a mutual match


class Evidence(NamedTuple):
    """What is known of some crops without looking at them."""

    cameras: Indices
    tracks: Indices  # crops with one number show one person
    strangers: Sequence[tuple[int, int]] = ()  # pairs of tracks that show two people

    @classmethod
    def of_cameras(cls, cameras: Indices) -> "Evidence":
        return cls(cameras, np.arange(len(cameras)))

    def at(self, rows: Indices) -> "Evidence":
        return Evidence(self.cameras[rows], self.tracks[rows], self.strangers)

    def apart(self, groups: Indices) -> sparse.csr_array:
        """For a group number of each crop, which groups are known to be two people."""
        pairs = np.array(self.strangers, np.intp).reshape(-1, 2)
        size = max(self.tracks.max(), pairs.max(initial=0)) + 1
        members = sparse.csr_array(
            (np.ones(len(groups)), (groups, self.tracks)), (groups.max() + 1, size)
        )
        known = sparse.csr_array((np.ones(len(pairs)), tuple(pairs.T)), (size, size))
        return (members @ (known + known.T) @ members.T).astype(bool)


class Clusters(NamedTuple):
    labels: Indices  # from 0
    links: int  # between cameras


def cluster(vectors: Floats, evidence: Evidence) -> Clusters:
    """Group each camera's `standardised` vectors, then link groups across cameras.

    Clustering all at once would mostly find cameras. A group's mean is also a better guide than any
    one picture when the view changes. A picture that is like no other is a group of its own.
    """
    groups, count = np.empty(len(vectors), np.intp), 0
    lowest = OF_BEST_ACROSS * _best_across(vectors, evidence.cameras)
    for rows in camera_rows(evidence.cameras):
        groups[rows] = count + _group(vectors[rows], evidence.at(rows), lowest)
        count = int(groups[rows].max()) + 1
    people = _link(vectors, groups, evidence)
    return Clusters(people[groups], count - int(people.max()) - 1)


def look_alikes(vectors: Floats, labels: Indices, evidence: Evidence) -> Indices:
    """For each cluster, itself and the few nearest that may still be the same person.

    In place of one that is known to be someone else, it is listed again itself.
    """
    near = nearest_neighbours(unit_vectors(group_means(vectors, labels)), LOOK_ALIKES + 1).indices
    return np.where(_known_apart(near, labels, evidence), near[:, :1], near)


def _known_apart(near: Indices, groups: Indices, evidence: Evidence) -> NDArray[np.bool_]:
    """For each group's neighbours."""
    rows = np.arange(len(near)).repeat(near.shape[1])
    return np.reshape(evidence.apart(groups)[rows, near.ravel()], near.shape)


def camera_rows(cameras: Indices) -> list[Indices]:
    """The rows of each camera. Those with few pictures count as one."""
    cameras = np.where(np.bincount(cameras)[cameras] >= FEWEST_IN_CAMERA, cameras, -1)
    return [np.flatnonzero(cameras == camera) for camera in np.unique(cameras)]


def standardised(vectors: Floats, cameras: Indices) -> Floats:
    """Take out what each camera's pictures share, and shrink the few directions that dominate.

    A gallery's `Site` has one map for all cameras, as a query may have none. Here all have one.
    """
    result = vectors.copy()
    for rows in camera_rows(cameras):
        centred = vectors[rows] - vectors[rows].mean(axis=0)
        if centred.var(axis=0).sum() >= LEAST_SPREAD:  # or this would only enlarge rounding
            variances, axes = np.linalg.eigh(centred.T @ centred)
            floor = max(WHITENING_FLOOR, WHITENING_FLOOR * (len(axes) / len(rows)) ** 2)
            scales = (variances.clip(0) + floor * variances.mean()) ** -WHITENING
            result[rows] = centred @ ((axes * scales) @ axes.T)
    return unit_vectors(result)


def _best_across(vectors: Floats, cameras: Indices) -> float:
    """The usual cosine of a crop's best match in another camera, or 0 if there is none."""
    own = camera_rows(cameras)
    found = [
        np.delete(scores, rows).max(initial=0)
        for rows in own
        for scores in similarity_rows(vectors[rows[evenly(rows, SAMPLE // len(own) + 1)]], vectors)
    ]
    return float(np.median(found))


def _group(vectors: Floats, evidence: Evidence, lowest: float) -> Indices:
    """Average linkage from the tracks up. In each round, groups that are mutually nearest join."""
    groups = np.unique(evidence.tracks, return_inverse=True)[1]
    for _ in range(MOST_ROUNDS):
        own = np.arange(groups.max() + 1)
        means = group_means(vectors, groups)
        near, lengths = (
            nearest_neighbours(means, _crowd(len(own)) + 1),
            np.linalg.norm(means, axis=1),
        )
        barred = _known_apart(near.indices, groups, evidence)
        scores = np.where(barred | (near.indices == own[:, None]), -np.inf, near.scores)
        nearest, score = near.indices[own, scores.argmax(axis=1)], scores.max(axis=1)
        crowd = (near.scores[:, -1] + near.scores[nearest, -1]) / 2
        margin = np.interp(np.log(len(own)), np.log(GROUPS), MARGINS)
        close = score >= np.minimum(crowd + margin, SURELY_SAME)
        close &= score >= lowest * lengths * lengths[nearest]  # as a cosine of the two means
        joining = close & (nearest < own) & ((nearest[nearest] == own) | (score >= REPEATED))
        joining &= ~joining[nearest]
        if not joining.any():
            break
        groups = np.unique(np.where(joining, nearest, own), return_inverse=True)[1][groups]
    return groups


def _crowd(groups: int) -> int:
    return min(CROWD, max(groups // 3, 1))


def _link(vectors: Floats, groups: Indices, evidence: Evidence) -> Indices:
    """A person for each group. Mutual best matches join, one from a camera, strongest first.

    Two cameras may share nobody, so a match must also stand out among all the other cameras.
    """
    centres, apart = unit_vectors(group_means(vectors, groups)), evidence.apart(groups)
    seen = [np.unique(groups[rows]) for rows in camera_rows(evidence.cameras)]
    cameras, people = np.repeat(np.arange(len(seen)), [*map(len, seen)]), np.arange(len(centres))
    if len(seen) == 1:
        return people
    first_seen: dict[int, int] = {}
    for track, group in np.unique(np.c_[evidence.tracks, groups], axis=0).tolist():
        people[people == people[group]] = people[first_seen.setdefault(track, group)]
    crowds = np.empty(len(centres))
    for group, scores in enumerate(similarity_rows(centres, centres)):
        others = scores[cameras != cameras[group]]
        crowds[group] = others[best(others, _crowd(len(others)))[-1]]

    def margin(first: Indices, second: Indices) -> float:
        cosine = (centres[first] @ centres[second].T).mean()
        return float(cosine - (crowds[first].mean() + crowds[second].mean()) / 2)

    links = [
        (margin(first[[a]], second[[b]]) + (strength - USUAL_STRENGTH) / 2, first[a], second[b])
        for first, second in combinations(seen, 2)
        for strength, a, b in mutual_matches(centres[first], centres[second])
    ]
    for _, *pair in sorted((link for link in links if link[0] >= LINK_MARGIN), reverse=True):
        a, b = (np.flatnonzero(people == people[group]) for group in pair)
        allowed = {*cameras[a]}.isdisjoint(cameras[b]) and not apart[a][:, b].nnz
        if allowed and margin(a, b) >= LINK_MARGIN:
            people[b] = people[a[0]]
    return np.unique(people, return_inverse=True)[1]
