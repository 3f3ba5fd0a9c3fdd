"""Evaluation and re-ranking against torchreid and the bare matrix product."""

from pathlib import Path

import numpy as np

from benchmarks.common import in_new_process, real_vectors, side_by_side, timed, torchreid_module
from passerby import evaluate
from passerby.retrieval.similarity import unit_vectors

MARKET, MSMT17 = (3_368, 15_913, 750), (11_659, 82_161, 3_060)


def synthetic(queries: int, gallery: int, people: int, noise: float = 2.3) -> dict[str, np.ndarray]:
    random = np.random.default_rng(0)
    centres = random.standard_normal((people, 512), np.float32)
    arguments = {}
    for side, count in (("query", queries), ("gallery", gallery)):
        ids = arguments[f"{side}_ids"] = random.integers(people, size=count)
        arguments[f"{side}_cameras"] = random.integers(6, size=count)
        scatter = noise * random.standard_normal((count, 512), np.float32)
        arguments[f"{side}_vectors"] = unit_vectors(centres[ids] + scatter)
    return arguments


def at_size(size: tuple[int, int, int], rerank: bool) -> None:
    evaluate(**synthetic(*size), rerank=rerank)


def speed(name: str, data: dict[str, np.ndarray]) -> None:
    times = side_by_side(
        {
            "product": lambda: data["query_vectors"] @ data["gallery_vectors"].T,
            "evaluate": lambda: evaluate(**data),
            "rerank": lambda: evaluate(**data, rerank=True),
        }
    )
    ratios = (f"{job} {s:.2f} s ({s / times['product']:.1f}x)" for job, s in times.items())
    print(f"{name}, {data['query_vectors'].shape[1]} values:", ", ".join(ratios))


def agreement(data: dict[str, np.ndarray], rerank: bool) -> None:
    queries, gallery = data["query_vectors"], data["gallery_vectors"]
    labels = [data[f"{side}_{k}"] for k in ("ids", "cameras") for side in ("query", "gallery")]

    def peer() -> tuple[np.ndarray, float]:
        distances = 2 - 2 * queries @ gallery.T  # squared Euclidean, as torchreid's engine has it
        if rerank:
            own = 2 - 2 * queries @ queries.T, 2 - 2 * gallery @ gallery.T
            distances = torchreid_module("reid/utils/rerank.py").re_ranking(distances, *own)
        return torchreid_module("reid/metrics/rank.py").eval_market1501(distances, *labels, 50)

    theirs, (cmc, mean_ap) = timed(peer)
    ours, scores = timed(lambda: evaluate(**data, rerank=rerank))
    print(
        f"rerank={rerank}: mAP {scores.map:.7f} in {ours:.2f} s; torchreid {mean_ap:.7f} in "
        f"{theirs:.1f} s; largest CMC difference {np.abs(cmc - scores.cmc).max():.1e}"
    )


def main(data: Path, model: str = "default") -> None:
    """Evaluation and re-ranking against the bare matrix product, and their peak memory."""
    speed("real", real_vectors(data, model))
    speed("synthetic", synthetic(*MARKET))
    speed("noise alone, the worst case", synthetic(*MARKET, noise=1000))
    for rerank in (False, True):
        for size in (MARKET, MSMT17):
            seconds, peak = in_new_process(at_size, size, rerank)
            print(f"rerank={rerank} at {size[0]} x {size[1]}: {seconds:.1f} s, {peak:.2f} GB")
