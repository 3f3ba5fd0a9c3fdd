"""The one training loop.

Every random draw is a function of the seed and the step, so a checkpoint needs no generator state
and a resumed run repeats an unbroken one exactly.
"""

import math
from collections.abc import Callable, Iterator
from pathlib import Path
from time import monotonic
from typing import Any

import msgspec
import numpy as np
import torch
from torch import nn

from passerby.core.errors import PasserbyError
from passerby.core.progress import log, progress_bar
from passerby.models.network import Features, Network
from passerby.training.checkpoint import CHECKPOINT, read_notes, restore_checkpoint, save_checkpoint
from passerby.training.distributed import join_processes
from passerby.training.hardware import choose_hardware
from passerby.training.inference import describe
from passerby.training.objective import Batch, Objective, Step
from passerby.training.optimisers import make_optimisers, rate_factor, set_rates
from passerby.training.pictures import Pictures
from passerby.training.run_state import RunState
from passerby.training.settings import Recipe

MakeObjective = Callable[[Features], Objective]  # from the features of one example image


class Trainer:
    """Trains `network`, continuing from the checkpoint in `folder` if there is one."""

    def __init__(
        self,
        recipe: Recipe,
        network: Network,
        objective: MakeObjective,
        folder: Path,
        identity: Any,
    ) -> None:
        self.recipe, self.network, self.folder = recipe, network, folder
        self.identity = identity  # stored, so that the caller can tell this run from another
        self.processes = join_processes()
        self.hardware = choose_hardware(recipe.precision)

        self.objective = objective(network.example())
        self.modules = nn.ModuleDict({"network": network, "objective": self.objective})
        self.hardware.place(self.modules)
        _freeze(network, recipe.frozen)
        self.optimisers = make_optimisers(recipe, network, self.objective, self.hardware.dtype)
        self.scaler = torch.amp.GradScaler(enabled=self.hardware.precision == "fp16")

        self.state = RunState()
        if (folder / CHECKPOINT).exists():
            notes = read_notes(folder / CHECKPOINT)
            restore_checkpoint(folder / CHECKPOINT, self.modules, self.optimisers)
            self.identity = notes["identity"]  # as the release that began the run stated it
            self.state = msgspec.convert(notes["journal"], RunState)
            if notes["scaler"]:
                self.scaler.load_state_dict(notes["scaler"])
            log.info(f"Resuming at step {self.state.step} ({self.state.progress:.0%}).")
        if self.processes.agree(self.state.step) != self.state.step:
            raise PasserbyError(
                f"The hosts see different checkpoints: put {folder} on a shared disk."
            )
        # Without the identity loss, the heads that feed only a classifier get no gradient.
        features = self.processes.wrap(network, self.hardware.device, not recipe.losses.id)
        self.step = Step(network, features, self.hardware, self.processes)

    def run(self, pictures: Pictures) -> None:
        state, interval = self.state, self.recipe.checkpoint_seconds
        log.info(f"Training {self.recipe.name} on {self.hardware}.")
        if state.progress < 1 and str(self.hardware) not in state.hardware:
            state.hardware.append(str(self.hardware))
        self.modules.train()
        started, saved = monotonic() - state.seconds, state.seconds
        with progress_bar() as show:
            for batch, epochs_done in self._batches(pictures):
                losses = self._step(pictures, batch)
                state.step += 1
                state.batch += 1
                state.images += len(batch.rows)
                state.seconds = self.processes.agree(monotonic() - started)
                state.progress = min(1.0, self._progress(epochs_done))
                state.record(losses, self.optimisers[0].param_groups[0]["lr"])
                show(state.progress, state.status())
                if self.processes.leads and (
                    state.progress == 1 or state.seconds - saved >= interval
                ):
                    self._save()
                    saved = state.seconds

    def _batches(self, pictures: Pictures) -> Iterator[tuple[Batch, float]]:
        """Each step's batch, and the epochs done once it is taken."""
        state = self.state
        while state.progress < 1:
            if state.batch == 0:
                state.figures = self.objective.begin_epoch(
                    self.network,
                    lambda: self.processes.agree(
                        describe(self.network, np.asarray(pictures), self.hardware).cpu()
                    ),
                )
                if self.objective.has_converged():
                    state.progress = 1.0
                    if self.processes.leads:
                        self._save()
                    return
            batches = self.objective.batches(np.random.default_rng([self.recipe.seed, state.epoch]))
            for batch in batches[state.batch :]:
                yield batch, state.epoch + (state.batch + 1) / len(batches)
                if state.progress == 1:
                    return
            state.epoch, state.batch = state.epoch + 1, 0

    def _progress(self, epochs_done: float) -> float:
        if self.recipe.minutes:
            return self.state.seconds / (60 * self.recipe.minutes)
        if self.recipe.steps:
            return self.state.step / self.recipe.steps
        return epochs_done / self.recipe.epochs

    def _step(self, pictures: Pictures, batch: Batch) -> dict[str, float]:
        recipe, processes = self.recipe, self.processes
        torch.manual_seed(hash((recipe.seed, self.state.step, processes.rank)))
        set_rates(self.optimisers, rate_factor(recipe, self.state.progress))
        terms = self.objective.losses(self.step, pictures, batch)
        loss = torch.stack(list(terms.values())).sum()
        values = {name: term.item() for name, term in ({"loss": loss} | terms).items()}
        if not math.isfinite(values["loss"]):
            raise self._diverged("The loss", self.state.step + 1)
        self.scaler.scale(loss).backward()
        for optimiser in self.optimisers:
            self.scaler.step(optimiser)
            optimiser.zero_grad()
        self.scaler.update()
        return values

    def _save(self) -> None:
        if not all(tensor.isfinite().all() for tensor in self.modules.state_dict().values()):
            raise self._diverged("A weight", self.state.step)
        notes = {
            "identity": self.identity,
            "journal": msgspec.to_builtins(self.state),
            "scaler": self.scaler.state_dict(),
        }
        save_checkpoint(self.folder / CHECKPOINT, self.modules, self.optimisers, notes)
        self.state.write(self.folder)

    def _diverged(self, what: str, step: int) -> PasserbyError:
        return PasserbyError(
            f"{what} became NaN or infinite at step {step}; any earlier checkpoint is kept. "
            "Train into a new folder with a lower rate (--set lr=...)."
        )


def _freeze(network: Network, names: tuple[str, ...]) -> None:
    for name in names:
        try:
            network.get_submodule(name).requires_grad_(False)
        except AttributeError as error:
            parts = ", ".join(part for part, _ in network.named_children())
            raise PasserbyError(
                f"Cannot freeze '{name}': the network's parts are {parts}."
            ) from error
