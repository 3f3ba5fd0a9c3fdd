import numpy as np
from pytest import approx

from passerby import Detections
from passerby.evaluation.detection import score_detections


def test_ap_counts_duplicates_and_misses():
    truth = np.array([[left, 0, 10, 20.0] for left in (0, 50, 100, 150)])
    found = Detections.from_xywh(truth[[0, 0, 1, 2]], np.array([0.9, 0.8, 0.7, 0.6]))
    stray = Detections.from_xywh(truth[:1], np.array([0.1]))
    scores = score_detections([(found, truth), (stray, truth[:0])])
    assert scores == approx(((1 + 3 / 4 + 3 / 4) / 4, 0.6, 3 / 4, 3 / 4))
