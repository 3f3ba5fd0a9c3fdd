"""The one training loop.

Every random draw is a function of the seed and the step, so a checkpoint needs no generator state
and a resumed run repeats an unbroken one exactly.

A step never waits for the device: batches are loaded ahead, losses are read many steps late, and
checkpoints are written by another thread.
"""

import math
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from copy import deepcopy
from dataclasses import replace
from functools import partial
from pathlib import Path
from time import monotonic
from typing import Any

import msgspec
import numpy as np
import torch
from torch import Tensor, nn

from passerby.core.errors import PasserbyError
from passerby.core.parallel import ordered_map
from passerby.core.progress import log, progress_bar
from passerby.models.network import Features, Network
from passerby.models.own import OwnNet
from passerby.training.board import tensorboard_log
from passerby.training.checkpoint import (
    CHECKPOINT,
    read_notes,
    restore_checkpoint,
    save_checkpoint,
    snapshot,
)
from passerby.training.distributed import join_processes
from passerby.training.feeding import Feed
from passerby.training.hardware import choose_hardware
from passerby.training.inference import describe
from passerby.training.objective import Batch, Objective, Step
from passerby.training.optimisers import make_optimisers, rate_factor, set_rates
from passerby.training.pictures import Pictures
from passerby.training.run_state import RunState
from passerby.training.settings import Recipe

MakeObjective = Callable[[Features], Objective]  # from the features of one example image
Validate = Callable[["Trainer"], dict[str, float]]

AHEAD = 2  # batches, for each loading thread
MOST_UNREAD = 100  # steps whose losses are still on the device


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
        self.hardware = replace(choose_hardware(recipe.precision), any_layout=network.any_layout)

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
        idle_weights = not recipe.losses.id or isinstance(network, OwnNet)
        features = self.processes.wrap(network, self.hardware.device, idle_weights)
        self.step = Step(network, features, self.hardware, self.processes)
        self._unread: list[dict[str, Tensor]] = []
        self._writer = ThreadPoolExecutor(1)
        self._writing: Future[None] | None = None

    def run(self, pictures: Pictures, validate: Validate | None = None) -> None:
        """`validate` gives scores for the log, at each `score_every` of the schedule."""
        recipe, state, leads = self.recipe, self.state, self.processes.leads
        log.info(f"Training {recipe.name} on {self.hardware}.")
        if state.progress < 1 and str(self.hardware) not in state.hardware:
            state.hardware.append(str(self.hardware))
        self.modules.train()
        with ExitStack() as stack:
            stack.callback(self._finish_writing)
            show, publish = stack.enter_context(progress_bar()), None
            if recipe.tensorboard and leads:
                publish = stack.enter_context(tensorboard_log(self.folder, state.step))
            feed = Feed(pictures, self.hardware, self.processes)
            started, saved = monotonic() - state.seconds, state.seconds
            for step, batch, epochs_done in self._batches(feed):
                self._unread.append(self._step(step, pictures, batch))
                self._advance(len(batch.rows), monotonic() - started, epochs_done)
                scoring = validate if leads and state.has_passed(recipe.score_every) else None
                if scoring or state.row_is_due():
                    self._read_losses()
                    scores = scoring(self) if scoring else {}
                    state.add_row(self.optimisers[0].param_groups[0]["lr"], scores)
                    if scoring:  # its time is not the schedule's
                        started = monotonic() - state.seconds
                    if publish:
                        publish(state.rows[-1])
                elif len(self._unread) == MOST_UNREAD:
                    self._read_losses()
                show(state.progress, state.status())
                if state.progress == 1 or state.seconds - saved >= recipe.checkpoint_seconds:
                    self._save()
                    saved = state.seconds

    def _batches(self, feed: Feed) -> Iterator[tuple[Step, Batch, float]]:
        """Each step, its batch, and the epochs done once it is taken."""
        state = self.state
        while state.progress < 1:
            if state.batch == 0:
                self._read_losses()  # or the objective might meet a diverged network first
                state.figures = self.objective.begin_epoch(
                    self.network,
                    lambda: self.processes.agree(
                        describe(self.network, np.asarray(feed.pictures), self.hardware).cpu()
                    ),
                )
                if self.objective.has_converged():
                    state.progress = 1.0
                    self._save()
                    return
            batches = self.objective.batches(np.random.default_rng([self.recipe.seed, state.epoch]))
            left, load = batches[state.batch :], partial(self.objective.load_batch, feed)
            loads = ordered_map(load, left, self.hardware.loaders, AHEAD)
            for loaded, batch in zip(loads, left, strict=True):
                epochs_done = state.epoch + (state.batch + 1) / len(batches)
                yield self.step._replace(loaded=loaded), batch, epochs_done
                if state.progress == 1:
                    return
            state.epoch, state.batch = state.epoch + 1, 0

    def _advance(self, images: int, seconds: float, epochs_done: float) -> None:
        state = self.state
        state.step, state.batch, state.images = (
            state.step + 1,
            state.batch + 1,
            state.images + images,
        )
        # Agreeing waits for the device, so it is done only where the clock decides the schedule.
        state.seconds = self.processes.agree(seconds) if self.recipe.minutes else seconds
        state.progress = min(1.0, self._progress(epochs_done))

    def _progress(self, epochs_done: float) -> float:
        if self.recipe.minutes:
            return self.state.seconds / (60 * self.recipe.minutes)
        if self.recipe.steps:
            return self.state.step / self.recipe.steps
        return epochs_done / self.recipe.epochs

    def _step(self, step: Step, pictures: Pictures, batch: Batch) -> dict[str, Tensor]:
        recipe, processes = self.recipe, self.processes
        torch.manual_seed(hash((recipe.seed, self.state.step, processes.rank)))
        set_rates(self.optimisers, rate_factor(recipe, self.state.progress))
        terms = self.objective.losses(step, pictures, batch)
        loss = torch.stack(list(terms.values())).sum()
        self.scaler.scale(loss).backward()
        for optimiser in self.optimisers:
            self.scaler.step(optimiser)
            optimiser.zero_grad()
        self.scaler.update()
        return {name: term.detach() for name, term in ({"loss": loss} | terms).items()}

    def _read_losses(self) -> None:
        """Fetch every unread step's losses at once, and stop if anything has gone wrong."""
        if self._writing and self._writing.done():
            self._finish_writing()
        unread, self._unread = self._unread, []
        terms = [term for losses in unread for term in losses.values()]
        values = iter(torch.stack(terms).tolist() if terms else [])
        for step, names in enumerate(unread, start=self.state.step - len(unread) + 1):
            self.state.pending.append({name: next(values) for name in names})
            if not math.isfinite(self.state.pending[-1]["loss"]):
                raise self._diverged("The loss", step)

    def _save(self) -> None:
        """Copy the state now, and write it while training goes on."""
        self._read_losses()
        if not self.processes.leads:
            return
        self._finish_writing()
        tensors, state = snapshot(self.modules, self.optimisers), deepcopy(self.state)
        notes = {
            "identity": self.identity,
            "journal": msgspec.to_builtins(state),
            "scaler": self.scaler.state_dict(),
        }

        def write() -> None:
            if not all(tensor.isfinite().all() for tensor in tensors.modules.values()):
                raise self._diverged("A weight", state.step)
            save_checkpoint(self.folder / CHECKPOINT, tensors, notes)
            state.write(self.folder)

        self._writing = self._writer.submit(write)

    def _finish_writing(self) -> None:
        writing, self._writing = self._writing, None
        if writing:
            writing.result()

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
