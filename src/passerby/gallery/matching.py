"""Stored sightings, for `retrieval` to search. Use these inside `Transactions.reading`."""

from collections.abc import Collection, Sequence

import numpy as np

from passerby.core.errors import PasserbyError
from passerby.core.quality import Flaw, doubt, shared_flaw
from passerby.gallery.records import Found, Scope
from passerby.gallery.store import Store, chunks
from passerby.gallery.stored import Entry
from passerby.retrieval.matching import Knowledge, Person, Searchable, search
from passerby.retrieval.similarity import Floats, best
from passerby.retrieval.site import Camera


def stored_entries(store: Store, ids: Sequence[int]) -> dict[int, Entry]:
    """Sightings that the caller has named, and so must be there."""
    found = store.entries(ids, store.settings.cutoff) if ids else {}
    if missing := set(ids) - set(found):
        raise PasserbyError(f"{store.name} has no sighting {min(missing)}: it may be erased.")
    return found


def as_person(
    given: list[tuple[Floats, Flaw | None]],
    camera: Camera,
    own: Collection[Entry],
    rejected: Collection[Entry],
) -> Person:
    examples = [*given, *((entry.vector, entry.details.flaw) for entry in own)]
    if not examples:
        raise PasserbyError("Say who to search for: give a picture or a sighting's id.")
    if camera is None and not given and len(cameras := {e.names.camera for e in own}) == 1:
        camera = cameras.pop()
    others = np.array([entry.vector for entry in rejected]) if rejected else None
    vectors, flaws = zip(*examples, strict=True)
    return Person(np.mean(vectors, axis=0), camera, shared_flaw(flaws), others)


class InScope(Searchable):
    """The sightings in a scope, through the store's index. `own` are the query's."""

    def __init__(
        self,
        store: Store,
        scope: Scope,
        own: Collection[Entry] = (),
        left_out: Collection[int] = (),
    ) -> None:
        self._store, self._scope, self._own, self._left_out = store, scope, own, left_out
        self.entries: dict[int, Entry] = {}  # of the matches, once they are judged

    def nearest(self, probe: Floats, count: int) -> tuple[list[int], Floats]:
        nearest = self._store.nearest(probe, self._scope, count + len(self._left_out))
        return self._store.vectors([number for number in nearest if number not in self._left_out])

    def cameras(self, ids: Sequence[int]) -> list[Camera]:
        return self._store.cameras_of(ids)

    def doubts(self, ids: Sequence[int]) -> list[str | None]:
        self.entries |= self._store.entries(ids)
        return [
            "it is in the same frame as the query"
            if any(entry.shares_frame(own) for own in self._own)
            else doubt(None, entry.details.flaw)
            for entry in map(self.entries.__getitem__, ids)
        ]


class Scanned(InScope):
    """These sightings, by an exact scan: an erasure must not miss what an index might."""

    def __init__(self, store: Store, ids: list[int], likeness: Floats) -> None:
        super().__init__(store, Scope())
        self._ids, self._likeness = np.array(ids), likeness

    def nearest(self, probe: Floats, count: int) -> tuple[list[int], Floats]:
        return self._store.vectors(self._ids[best(self._likeness, count)].tolist())


def alike(
    store: Store, known: Knowledge, ids: list[int], examples: list[Floats], min_score: float | None
) -> Found:
    """Those of the sightings, whose ids are in order, that are like any of the examples."""
    if not ids or not examples:
        return Found([], [])
    stacked, compare = np.stack(examples), known if min_score is None else known._replace(site=None)
    scores = np.concatenate([compare.likeness(stacked, store.vectors(c)[1]) for c in chunks(ids)])
    if min_score is not None:
        passing = chunks([ids[row] for row in np.flatnonzero(scores.max(axis=1) >= min_score)])
        entries = (item for chunk in passing for item in store.entries(chunk).items())
        return Found([number for number, entry in entries if not entry.details.flaw], [])
    judged = [
        item
        for example, own in zip(examples, scores.T, strict=True)
        for item in search(
            Scanned(store, ids, own), known, Person(example), 1, also="possible"
        ).items()
    ]
    judged.sort(key=lambda item: -item[1].likeness)
    confident = {number for number, judgement in judged if judgement.confident}
    possible = (n for n, judgement in judged if judgement.possible and n not in confident)
    return Found(sorted(confident), list(dict.fromkeys(possible)))


def check_judgeable(known: Knowledge, min_score: float | None) -> None:
    if min_score is not None and not -1 <= min_score <= 1:
        raise PasserbyError(f"The minimum score is {min_score}: give a cosine, from -1 to 1.")
    if min_score is None and not known.site and not known.thresholds:
        raise PasserbyError(
            "The gallery shows too few people to judge by, and the model has no threshold: "
            "give --min-score, or calibrate it."
        )
