"""Timing, memory and test vectors."""

import importlib.util
import multiprocessing
import re
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path
from statistics import median
from time import perf_counter
from types import ModuleType
from typing import Any

import numpy as np

from passerby import Embedder
from passerby.datasets import read_dataset
from passerby.retrieval.similarity import Floats, unit_vectors


def timed(job: Callable[[], Any]) -> tuple[float, Any]:
    start = perf_counter()
    result = job()
    return perf_counter() - start, result


def side_by_side(jobs: dict[str, Callable[[], Any]], rounds: int = 3) -> dict[str, float]:
    """Median seconds. The jobs take turns, so a change in the machine's speed meets them all."""
    times = [{name: timed(job)[0] for name, job in jobs.items()} for _ in range(rounds)]
    return {name: median(turn[name] for turn in times) for name in jobs}


def command(*arguments: object) -> str:
    words = [sys.executable, "-m", "passerby", *map(str, arguments)]
    return subprocess.run(words, check=True, capture_output=True, text=True).stdout


def _with_peak(job: Callable[..., Any], *arguments: Any) -> tuple[float, float]:
    seconds, _ = timed(lambda: job(*arguments))
    kilobytes = re.findall(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[0]
    return seconds, int(kilobytes) * 1024 / 1e9


def in_new_process(job: Callable[..., Any], *arguments: Any) -> tuple[float, float]:
    """Seconds, and the whole process's peak GB. Linux only."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_with_peak, job, *arguments).result()


def torchreid_module(path: str) -> ModuleType:
    """One file of torchreid. Importing the package needs modules that it does not declare."""
    package = importlib.util.find_spec("torchreid")
    if package is None:
        sys.exit('This benchmark needs the peers: pip install ".[bench]"')
    spec = importlib.util.spec_from_file_location("peer", Path(package.origin).parent / path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@cache
def real_vectors(data: Path, model: str = "default") -> dict[str, np.ndarray]:
    """The arguments of `evaluate`, for a benchmark with numeric ids and cameras."""
    dataset, embedder = read_dataset(data), Embedder(model)
    arguments = {}
    for side, crops in (("query", dataset.query), ("gallery", dataset.gallery)):
        arguments[f"{side}_vectors"] = embedder.embed([crop.path for crop in crops])
        arguments[f"{side}_ids"] = np.array([int(crop.person) for crop in crops])
        arguments[f"{side}_cameras"] = np.array([int(crop.camera) for crop in crops])
    return arguments


def like_real(vectors: Floats, ids: np.ndarray, count: int, seed: int) -> Floats:
    """Made-up people, 20 sightings each: Gaussian centres with real people's covariance, plus
    real pictures' differences from their own person's mean."""
    random = np.random.default_rng(seed)
    vectors, ids = vectors[ids > 0], np.unique(ids[ids > 0], return_inverse=True)[1]
    centres = np.stack([vectors[ids == person].mean(0) for person in range(ids.max() + 1)])
    mix = random.standard_normal((count // 20 + 1, len(centres)), np.float32) / len(centres) ** 0.5
    made = centres.mean(0) + mix @ (centres - centres.mean(0))
    residuals = vectors - centres[ids]
    people = random.permutation(count) // 20
    return unit_vectors(made[people] + residuals[random.integers(len(vectors), size=count)])
