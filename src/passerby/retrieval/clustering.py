"""Guessing who is who among unlabelled vectors."""

from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from passerby.retrieval.neighbours import jaccard_rows, nearest_neighbours, reciprocal_encoding
from passerby.retrieval.pairing import mutual_matches
from passerby.retrieval.similarity import Floats, Indices, unit_vectors

K1, K2 = 7, 2
FEWEST_MEMBERS = 3  # DBSCAN's min_samples
RADII = np.arange(0.3, 0.71, 0.025)
FEWEST_IN_CAMERA = 20  # fewer pictures say more of their people than of their camera
WHITENING, WHITENING_FLOOR = 0.4, 0.3  # a power of the variances, after adding this of their mean
LINKS_KEPT = 0.7  # the strongest share
LEAST_SPREAD = 1e-3  # of unit vectors about their mean: any less is one picture
OUTLIER = -1


class Clusters(NamedTuple):
    labels: Indices  # from 0, or OUTLIER
    radius: float  # the mean over cameras
    links: int  # between cameras

    @property
    def sizes(self) -> Indices:
        return np.bincount(self.labels[self.labels != OUTLIER])


def cluster(vectors: Floats, cameras: Indices) -> Clusters:
    """Group each camera's pictures, then link groups across cameras.

    Clustering all at once would mostly find cameras. A group's mean is also a better guide than any
    one picture when the view changes.
    """
    cameras = np.where(np.bincount(cameras)[cameras] >= FEWEST_IN_CAMERA, cameras, -1)
    labels = np.full(len(vectors), OUTLIER)
    centres: list[Floats] = []
    radii = []
    for camera in np.unique(cameras):
        rows = np.flatnonzero(cameras == camera)
        own = standardise(vectors[rows])
        if vectors[rows].var(axis=0).sum() < LEAST_SPREAD:  # standardising only enlarged rounding
            found, radius = np.zeros(len(rows), int), float(RADII[0])
        else:
            found, radius = most_clusters(own)
        if found.max() != OUTLIER:
            members = found != OUTLIER
            labels[rows[members]] = found[members] + sum(map(len, centres))
            sums = np.zeros((found.max() + 1, own.shape[1]), np.float32)
            np.add.at(sums, found[members], own[members])
            centres.append(unit_vectors(sums))
            radii.append(radius)
    if not centres:
        return Clusters(labels, float(RADII[-1]), 0)
    people = link_cameras(centres)
    labels = np.where(labels == OUTLIER, OUTLIER, people[labels])
    return Clusters(labels, round(float(np.mean(radii)), 3), len(people) - int(people.max()) - 1)


def standardise(vectors: Floats) -> Floats:
    """Take out what one camera's pictures share, and shrink the few directions that dominate."""
    centred = vectors - vectors.mean(axis=0)
    variances, axes = np.linalg.eigh(centred.T @ centred)
    scales = (variances.clip(0) + WHITENING_FLOOR * variances.mean() + 1e-6) ** -WHITENING
    return unit_vectors(centred @ ((axes * scales) @ axes.T))


def most_clusters(vectors: Floats) -> tuple[Indices, float]:
    """DBSCAN at the radius that gives the most clusters: below it they form, and above it merge."""
    distances = jaccard_distances(vectors)
    tried = [(dbscan(distances, radius), float(radius)) for radius in RADII[::-1]]
    return max(tried, key=lambda attempt: attempt[0].max())


def link_cameras(centres: list[Floats]) -> Indices:
    """A person for each centre. Mutual best matches join, one from a camera, strongest first."""
    starts = np.cumsum([0, *map(len, centres)]).tolist()
    links = []
    for a, b in combinations(range(len(centres)), 2):
        pairs = mutual_matches(centres[a], centres[b])
        links += [(strength, starts[a] + row, starts[b] + other) for strength, row, other in pairs]
    people = np.arange(starts[-1])
    seen_by = [{camera} for camera, own in enumerate(centres) for _ in own]
    for _, first, second in sorted(links, reverse=True)[: round(LINKS_KEPT * len(links))]:
        kept, joined = people[first], people[second]
        if seen_by[kept].isdisjoint(seen_by[joined]):
            seen_by[kept] |= seen_by[joined]
            people[people == joined] = kept
    return np.unique(people, return_inverse=True)[1]


def jaccard_distances(vectors: Floats) -> sparse.coo_array:
    """Those within the largest radius."""
    encoding = reciprocal_encoding(vectors, nearest_neighbours(vectors, K1 + 1), K1, K2)
    columns, values = [], []
    for others, shared in jaccard_rows(encoding, range(len(vectors))):
        close = 1 - shared <= RADII[-1]
        columns.append(others[close])
        values.append(1 - shared[close])
    rows = np.repeat(np.arange(len(vectors)), [len(close) for close in columns])
    return sparse.coo_array(
        (np.concatenate(values), (rows, np.concatenate(columns))), encoding.shape
    )


def dbscan(distances: sparse.coo_array, radius: float) -> Indices:
    size = distances.shape[0]
    rows, columns = (axis[distances.data <= radius] for axis in distances.coords)
    core = np.bincount(rows, minlength=size) >= FEWEST_MEMBERS
    linked = core[rows] & core[columns]
    graph = sparse.coo_array((np.ones(linked.sum()), (rows[linked], columns[linked])), (size, size))
    labels = np.full(size, OUTLIER)
    labels[core] = np.unique(
        connected_components(graph, directed=False)[1][core], return_inverse=True
    )[1]
    border = ~core[rows] & core[columns]
    labels[rows[border]] = labels[columns[border]]
    return labels
