"""What a gallery has learned about its cameras.

It is learned in memory from a sample of checked records, and never stored. So an erasure or damage
cannot leave it wrong, and a read-only gallery has it too.
"""

import numpy as np

from passerby.core.manifest import Manifest, read_manifest
from passerby.gallery.own_model import find_model
from passerby.gallery.store import Store, chunks
from passerby.retrieval.matching import Knowledge, learn
from passerby.retrieval.site import sample_rows

GROWTH = 0.02  # learning again for less would slow the searches of a gallery that is being filled


class Learner:
    """Call it inside `Transactions.reading`. It learns again when the gallery has changed."""

    def __init__(self, store: Store, manifest: Manifest) -> None:
        self._store, self._manifest = store, manifest
        self._known: Knowledge | None = None
        self._state: object = None
        self._count = 0

    def __call__(self) -> Knowledge:
        store, settings = self._store, self._store.settings
        expired = 0 if settings.cutoff is None else len(store.older_than(settings.cutoff))
        state = settings.secret, settings.fingerprint, settings.revision, expired
        if not self._known or state != self._state or settings.count > self._count * (1 + GROWTH):
            self._known, self._state, self._count = self._learn(), state, settings.count
        return self._known

    def _model(self) -> Manifest | None:
        """Of the model that made the vectors, which a search by sighting need not have open."""
        if self._manifest.fingerprint == self._store.settings.fingerprint:
            return self._manifest
        return read_manifest(folder) if (folder := find_model(self._store)) else None

    def _learn(self) -> Knowledge:
        store = self._store
        sample = sample_rows(store.ids_by_camera(store.settings.cutoff)).tolist()
        fit = [
            (entry.vector, entry.names.camera)
            for chunk in chunks(sample)
            for entry in store.entries(chunk).values()
            if not entry.details.flaw
        ]
        vectors, cameras = np.array([vector for vector, _ in fit]), [camera for _, camera in fit]
        return learn(vectors, cameras, sample, store.settings.count, self._model())
