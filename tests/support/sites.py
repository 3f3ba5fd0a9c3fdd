"""Made-up vectors from a site that the model has not seen: the camera outweighs the person."""

from typing import NamedTuple

import numpy as np

from passerby.core.manifest import DEFAULT, read_manifest
from passerby.retrieval.similarity import unit_vectors

DIMENSIONS = read_manifest(DEFAULT).dimensions


class Sightings(NamedTuple):
    vectors: np.ndarray
    people: np.ndarray
    cameras: np.ndarray

    def at(self, rows):
        return Sightings(*(column[rows] for column in self))


def unseen_site(people=40, cameras=2, shots=3, seed=0, pose=0.5, dimensions=DIMENSIONS):
    """From camera to camera, a person varies along a few directions."""
    random = np.random.default_rng(seed)
    who, where, _ = np.indices((people, cameras, shots)).reshape(3, -1)

    def draw(*shape):
        return random.normal(size=(*shape, dimensions))

    poses = random.normal(size=(people, cameras, 12))[who, where] @ draw(12) / 12**0.5
    vectors = 3 * draw() + 2 * draw(cameras)[where] + draw(people)[who]
    vectors += pose * poses + 0.5 * draw(len(who))
    return Sightings(unit_vectors(vectors), who, where.astype(str))


def store(gallery, site):
    """Returns each row's id."""
    ids = np.zeros(len(site.people), int)
    for camera in np.unique(site.cameras):
        rows = np.flatnonzero(site.cameras == camera)
        names = [f"{len(gallery)}/{row}" for row in rows]
        gallery.add_vectors(
            site.vectors[rows], names, fingerprint=gallery.fingerprint, camera=camera
        )
        ids[rows] = gallery.find()[-len(rows) :]
    return ids
