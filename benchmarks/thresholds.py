"""How the thresholds that `compare` uses hold at a site that the model has not seen."""

from pathlib import Path

import numpy as np

from benchmarks.sites import labelled
from passerby import Embedder
from passerby.core.sampling import evenly
from passerby.retrieval.calibration import pair_thresholds

MOST_PICTURES = 5000


def main(*data: Path, model: str = "default") -> None:
    """The share of pairs that get each answer."""
    embedder = Embedder(model)
    same, different = pair_thresholds(embedder.manifest)
    print(f"site, pairs, the same (from {same:.3f}), not sure, different (below {different:.3f})")
    for path in data:
        site = labelled(path, embedder)
        vectors, people, cameras = site.at(evenly(site.people, MOST_PICTURES))
        scores, true, near = (
            vectors @ vectors.T,
            people[:, None] == people,
            cameras[:, None] == cameras,
        )
        kinds = {"strangers": ~true, "one camera": true & near, "across cameras": true & ~near}
        for name, pairs in kinds.items():
            answers = np.digitize(scores[np.triu(pairs, 1)], [same, different])
            print(
                f"{path.name}, {name},", ", ".join(f"{np.mean(answers == n):.2%}" for n in range(3))
            )
