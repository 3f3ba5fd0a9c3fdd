"""A training step in our loop, and in a bare PyTorch loop over the same network and batch."""

import tempfile
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from statistics import median
from time import perf_counter, process_time

import numpy as np
import torch

from passerby.cli.options import Assignments
from passerby.cli.output import print_table
from passerby.models import build
from passerby.training.loop import Trainer
from passerby.training.objective import Supervised
from passerby.training.presets import load_recipe
from passerby.training.run_state import RunState
from passerby.training.settings import override

PEOPLE, EACH = 751, 4  # as many people as Market-1501 trains on


def main(
    recipe: str = "quick", steps: int = 20, rounds: int = 3, settings: Assignments = ()
) -> None:
    """Median milliseconds a step, with random weights and pictures, which time the same.

    The bare loop has the same losses, optimisers, precision and memory layout, and one batch that
    is ready on the device. Ours also samples, loads, augments, logs and writes a checkpoint.
    """
    chosen = override(load_recipe(recipe), [*settings, f"steps={steps}"])
    labels, random = np.arange(PEOPLE * EACH) // EACH, np.random.default_rng(0)
    crops = random.integers(0, 256, (len(labels), *chosen.model.size, 3), np.uint8)
    with tempfile.TemporaryDirectory() as folder:
        network = build(chosen.model, pretrained=False)
        trainer = Trainer(chosen, network, partial(Supervised, chosen, labels), Path(folder), {})
        hardware, batch = trainer.hardware, trainer.objective.batches(random)[0]
        images = torch.randn(len(batch.rows), 3, *network.size, device=hardware.device)
        images = images.contiguous(memory_format=torch.channels_last)

        def ours() -> None:
            trainer.state = RunState()
            trainer.run(crops)

        def bare(arithmetic: Callable[[], AbstractContextManager], count: int = steps) -> None:
            for _ in range(count):
                with arithmetic():
                    losses = trainer.objective(network.features(images), batch)
                sum(losses.values()).backward()
                for optimiser in trainer.optimisers:
                    optimiser.step()
                    optimiser.zero_grad()

        mixed = hardware.precision != "fp32"
        plain = partial(
            torch.autocast, hardware.device.type, hardware.dtype if mixed else None, mixed
        )
        jobs = {"bare PyTorch": partial(bare, plain), "passerby": ours}
        if hardware.device.type == "cpu":
            jobs["bare, with passerby's CPU kernels"] = partial(bare, hardware.arithmetic)
        for arithmetic in (plain, hardware.arithmetic):  # the first steps choose their kernels
            bare(arithmetic, 2)
        turns = [{name: _timed(job) for name, job in jobs.items()} for _ in range(rounds)]
    times = {
        name: [1000 * median(turn[name][clock] for turn in turns) / steps for clock in (0, 1)]
        for name in jobs
    }
    print(f"{chosen.name}, a batch of {len(batch.rows)}, on {hardware}")
    rows = [
        [
            name,
            *(f"{t:.0f} ({t / b:.2f}x)" for t, b in zip(own, times["bare PyTorch"], strict=True)),
        ]
        for name, own in times.items()
    ]
    print_table([["loop", "ms a step", "CPU ms a step"], *rows])


def _timed(job: Callable[[], None]) -> tuple[float, float]:
    wall, cpu = perf_counter(), process_time()
    job()
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return perf_counter() - wall, process_time() - cpu
