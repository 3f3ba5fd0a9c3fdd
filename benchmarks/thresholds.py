"""How often a present person is found, and an absent one is falsely matched."""

from pathlib import Path

import numpy as np

from benchmarks.common import real_vectors
from passerby.evaluation.calibrating import FALSE_MATCH_RATE
from passerby.retrieval.calibration import calibrate, gallery_threshold


def main(data: Path, model: str = "default") -> None:
    """Calibrate on half of the test people, query with the other half, and swap."""
    real, random = real_vectors(data, model), np.random.default_rng(0)
    gallery, ids, cameras = (real[f"gallery_{key}"] for key in ("vectors", "ids", "cameras"))
    scores = real["query_vectors"] @ gallery.T
    own = real["query_ids"][:, None] == ids
    findable = own & (real["query_cameras"][:, None] != cameras)
    halves = [(ids > 0) & (ids % 2 == half) for half in (0, 1)]
    calibrations = [calibrate(gallery[h], ids[h], cameras[h], FALSE_MATCH_RATE, "") for h in halves]
    best_right = np.where(findable, scores, -1).max(1)
    print("sightings, threshold, right one first, and confident, absent but confident")
    for size in (100, 1000, len(gallery)):
        sample = random.choice(len(gallery), size, replace=False)
        best_wrong = np.where(own[:, sample], -1, scores[:, sample]).max(1)
        of_other_half = np.array([gallery_threshold(c, size) for c in calibrations[::-1]])
        threshold = of_other_half[real["query_ids"] % 2]
        first = best_right > best_wrong
        shares = first, first & (best_right >= threshold), best_wrong >= threshold
        print(f"{size}, {threshold.mean():.3f},", ", ".join(f"{s.mean():.1%}" for s in shares))
