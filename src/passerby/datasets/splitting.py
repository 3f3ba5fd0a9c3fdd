"""Splitting by identity, for data that has no split and for tuning."""

import hashlib
import os
from collections import Counter
from dataclasses import replace

from passerby.core.errors import PasserbyError
from passerby.datasets.records import Crop, Dataset

# Not the training seed: `evaluate` must find the same people that `train` left out.
SPLIT_SEED = b"passerby-split-1"
FEWEST_PEOPLE = 2  # on either side


def check_holdout(fraction: float) -> None:
    if not 0 <= fraction <= 1:
        raise PasserbyError(f"holdout is {fraction}: give a fraction from 0 to 1.")


def hold_out(dataset: Dataset, fraction: float) -> Dataset:
    """Replace query and gallery with a fraction of the training people, each photo a query."""
    photos = Counter(crop.person for crop in dataset.train)
    matchable = sorted((person for person, count in photos.items() if count > 1), key=_lot)
    wanted = max(FEWEST_PEOPLE, round(fraction * len(photos)))
    if fraction >= 1:
        chosen = set(photos)
    elif fraction > 0 and len(photos) >= 2 * FEWEST_PEOPLE:
        chosen = set(matchable[: min(wanted, len(photos) - FEWEST_PEOPLE)])
    else:
        chosen = set()
    test: list[Crop] = [crop for crop in dataset.train if crop.person in chosen]
    train = [crop for crop in dataset.train if crop.person not in chosen]
    return replace(
        dataset, train=train, query=test, gallery=test, multi_query=[], held_out=bool(test)
    )


def _lot(person: str) -> bytes:
    return hashlib.sha256(SPLIT_SEED + os.fsencode(person)).digest()
