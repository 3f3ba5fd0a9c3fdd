"""Guessing who is who among unlabelled vectors."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from passerby.retrieval.neighbours import jaccard_rows, nearest_neighbours, reciprocal_encoding
from passerby.retrieval.similarity import Floats, Indices, unit_vectors

K1, K2 = 15, 3
FEWEST_MEMBERS = 4  # DBSCAN's min_samples
RADII = np.arange(0.3, 0.76, 0.025)
KEPT_OF_PEAK = 0.8
FEWEST_TO_CENTRE = 20  # the mean of fewer pictures says more of their people than of their camera
OUTLIER = -1


class Clusters(NamedTuple):
    labels: Indices  # from 0, or OUTLIER
    radius: float

    @property
    def sizes(self) -> Indices:
        return np.bincount(self.labels[self.labels != OUTLIER])


def centre_by_camera(vectors: Floats, cameras: Indices) -> Floats:
    """Take out what all of a camera's pictures share: its light, angle and background."""
    centred = vectors - vectors.mean(axis=0)
    for camera in np.flatnonzero(np.bincount(cameras) >= FEWEST_TO_CENTRE):
        centred[cameras == camera] -= centred[cameras == camera].mean(axis=0)
    return unit_vectors(centred)


def cluster(vectors: Floats) -> Clusters:
    """DBSCAN on Jaccard distances, at a radius that it chooses.

    As the radius grows, clusters first form and then merge. Just past the peak of their number,
    one person's fragments have joined and different people's mostly have not.
    """
    distances = jaccard_distances(vectors)
    tried = [Clusters(dbscan(distances, radius), round(float(radius), 3)) for radius in RADII]
    peak = max(len(clusters.sizes) for clusters in tried)
    return [clusters for clusters in tried if len(clusters.sizes) >= KEPT_OF_PEAK * peak][-1]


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
