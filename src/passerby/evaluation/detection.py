"""A detector's average precision, and the threshold at which it does best."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from passerby.core.boxes import Array, Detections, overlaps

LEAST_OVERLAP = 0.5
BETA = 0.5  # a false box starts a false track, while a missed person is found in the next frame
LOWEST_CONFIDENCE = 0.05  # to ask a detector for, so that the whole curve is seen


class DetectionScores(NamedTuple):
    ap50: float
    threshold: float  # where the F-score is highest
    precision: float  # at that threshold
    recall: float


def score_detections(pictures: Iterable[tuple[Detections, Array]]) -> DetectionScores:
    """From each picture's detections and true boxes (left, top, width, height).

    AP is the area under the whole precision envelope, as in PASCAL VOC from 2010.
    """
    outcomes, people = [], 0
    for found, truth in pictures:
        people += len(truth)
        fits = overlaps(found.xywh[:, None], truth[None])
        for row in np.argsort(-found.confidence, kind="stable"):
            if right := fits[row].max(initial=0) >= LEAST_OVERLAP:
                fits[:, fits[row].argmax()] = 0
            outcomes.append((found.confidence[row], right))
    if not outcomes or not people:
        return DetectionScores(0.0, LOWEST_CONFIDENCE, 0.0, 0.0)
    confidence, hits = np.array(sorted(outcomes, key=lambda outcome: -outcome[0])).T
    ranks = np.arange(1, len(hits) + 1)
    precision, recall = hits.cumsum() / ranks, hits.cumsum() / people
    envelope = np.maximum.accumulate(precision[::-1])[::-1]
    best = (hits.cumsum() / (ranks + BETA**2 * people)).argmax()
    figures = (envelope * hits).sum() / people, confidence[best], precision[best], recall[best]
    return DetectionScores(*(round(float(figure), 4) for figure in figures))
