"""Scoring stored sightings against a person. Call these inside `Transactions.reading`."""

from collections.abc import Sequence

import numpy as np

from passerby.core.errors import PasserbyError
from passerby.core.manifest import BUNDLED, Manifest, bundled_name, read_manifest
from passerby.gallery.records import Scope, Sighting, sighting_fields
from passerby.gallery.store import Store, chunks
from passerby.gallery.stored import Entry, Settings
from passerby.retrieval.calibration import gallery_threshold
from passerby.retrieval.shortlist import SHORTLIST, rank
from passerby.retrieval.similarity import Floats


def stored_entries(store: Store, ids: Sequence[int]) -> dict[int, Entry]:
    """Sightings that the caller has named, and so must be there."""
    found = store.entries(ids, store.settings.cutoff) if ids else {}
    if missing := set(ids) - set(found):
        raise PasserbyError(f"{store.name} has no sighting {min(missing)}: it may be erased.")
    return found


def stored_vectors(store: Store, ids: Sequence[int]) -> Floats:
    return np.array([entry.vector for entry in stored_entries(store, ids).values()])


def best_scores(
    store: Store,
    given: list[Floats],
    own: list[int],
    rejected: list[int],
    scope: Scope,
    top: int,
    rerank: bool,
    expand: int,
) -> dict[int, float]:
    """By id, best first, for the person in the `given` vectors and the `own` sightings."""
    examples = [*given, *stored_vectors(store, own)] if own else given
    if not examples:
        raise PasserbyError("Say who to search for: give a picture or a sighting's id.")
    query = examples[0] if len(examples) == 1 else np.mean(examples, axis=0)
    left_out = {*own, *rejected}
    wanted = max(top, SHORTLIST) if rejected or rerank or expand else top
    nearest = store.nearest(query, scope, wanted + len(left_out))
    ids, candidates = store.vectors([i for i in nearest if i not in left_out])
    scores = candidates @ query if ids else np.empty(0, np.float32)
    if ids and rejected:
        rival = (candidates @ stored_vectors(store, rejected).T).max(axis=1)
        scores -= np.maximum(rival - scores, 0)
    rows = rank(query, candidates, scores, top, rerank, expand)
    return {ids[row]: min(float(scores[row]), 1.0) for row in rows}


def alike(store: Store, ids: list[int], examples: list[Floats], floor: float) -> list[int]:
    """An exact scan: an erasure must not miss what an index might."""
    kept: list[int] = []
    for chunk in chunks(ids if examples else []):
        found, vectors = store.vectors(chunk)
        scores = (vectors @ np.stack(examples).T).max(axis=1)
        kept += [found[row] for row in np.flatnonzero(scores >= floor)]
    return kept


def linked(entries: dict[int, Entry], threshold: float, adaptive: bool) -> list[list[Sighting]]:
    """The sightings as people, each in order of time."""
    from passerby.retrieval.linking import Span, link  # SciPy is slow to import

    found = sorted(entries.items(), key=lambda item: (item[1].time, item[0]))
    spans = [
        Span(str(e.source.id), int(track[0][0]), int(track[-1][0]))
        if (track := e.details.track)
        else None
        for _, e in found
    ]
    numbers = link(np.array([e.vector for _, e in found]), spans, threshold, adaptive=adaptive)
    people: dict[int, list[Sighting]] = {}
    for person, member in zip(numbers, found, strict=True):
        people.setdefault(person, []).append(Sighting(**sighting_fields(*member)))
    return list(people.values())


def search_threshold(manifest: Manifest, settings: Settings) -> float | None:
    if manifest.fingerprint != settings.fingerprint:  # a search by sighting needs no model
        if (name := bundled_name(settings.fingerprint)) is None:
            return None
        manifest = read_manifest(BUNDLED / name)
    if manifest.calibration is None:
        return None
    return gallery_threshold(manifest.calibration, settings.count)


def pair_threshold(manifest: Manifest, given: float | None) -> float:
    if given is not None:
        if not -1 <= given <= 1:
            raise PasserbyError(f"The minimum score is {given}: give a cosine, from -1 to 1.")
        return given
    if manifest.calibration is None:
        raise PasserbyError("The model has no threshold: give --min-score, or calibrate it.")
    return manifest.calibration.threshold
