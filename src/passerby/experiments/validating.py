"""Scores during training, on people held out of the training set."""

from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path
from statistics import mean

from passerby.training.inference import describe

# isort: split
import numpy as np
from numpy.typing import ArrayLike

from passerby.core.errors import PasserbyError
from passerby.core.images import Size
from passerby.core.progress import log
from passerby.core.sampling import evenly
from passerby.datasets import Crop
from passerby.retrieval.metrics import Scores, evaluate
from passerby.training.loop import Trainer
from passerby.training.pictures import decode_crops

MOST_CROPS, MOST_OF_A_PERSON = 1000, 20  # of each data set, so that a score takes seconds


class Validation:
    """The mean mAP and Rank-1 over several sets of crops, in which each crop is a query."""

    def __init__(self, sets: Sequence[Sequence[Crop]], size: Size, folder: Path) -> None:
        self.sets = [
            (crops, decode_crops([crop.path for crop in crops], size, folder))
            for crops in map(_sample, sets)
            if _can_score(crops)
        ]

    def __call__(self, trainer: Trainer) -> dict[str, float]:
        scores = [
            _score(crops, describe(trainer.network, pixels, trainer.hardware).cpu())
            for crops, pixels in self.sets
        ]
        if not scores:
            return {}
        return {"map": mean(s.map for s in scores), "rank1": mean(float(s.cmc[0]) for s in scores)}


def _sample(crops: Sequence[Crop]) -> list[Crop]:
    by_person: dict[str, list[Crop]] = {}
    for crop in crops:
        by_person.setdefault(crop.person, []).append(crop)
    groups = [group[evenly(group, MOST_OF_A_PERSON)] for group in by_person.values()]
    totals = accumulate(map(len, groups))
    return [c for group, n in zip(groups, totals, strict=True) if n <= MOST_CROPS for c in group]


def _can_score(crops: list[Crop]) -> bool:
    """Found out before training, which a failure would stop."""
    try:
        _score(crops, np.ones((len(crops), 1)))
    except PasserbyError:
        log.info("A data set has too few held-out pictures that match to score during training.")
        return False
    return True


def _score(crops: list[Crop], vectors: ArrayLike) -> Scores:
    people = [crop.person for crop in crops]
    known = all(crop.camera is not None for crop in crops)
    cameras = [str(crop.camera) for crop in crops] if known else None
    return evaluate(
        vectors,
        vectors,
        query_ids=people,
        gallery_ids=people,
        query_cameras=cameras,
        gallery_cameras=cameras,
    )
