"""Scoring stored sightings against a person. Call these inside `Transactions.reading`."""

from collections.abc import Sequence

import numpy as np

from passerby.core.errors import PasserbyError
from passerby.gallery.records import Scope
from passerby.gallery.store import Store, chunks
from passerby.retrieval.shortlist import SHORTLIST, rank
from passerby.retrieval.similarity import Floats


def stored_vectors(store: Store, ids: Sequence[int]) -> Floats:
    found, vectors = store.vectors(ids)
    if missing := set(ids) - set(found):
        raise PasserbyError(f"{store.name} has no sighting {min(missing)}: it may be erased.")
    return vectors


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
    examples = [*given, *stored_vectors(store, own)]
    if not examples:
        raise PasserbyError("Say who to search for: give a picture or a sighting's id.")
    query, left_out = np.mean(examples, axis=0), {*own, *rejected}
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
