"""What the loop minimises, and on which batches."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import msgspec
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from passerby.core.errors import PasserbyError
from passerby.core.progress import log
from passerby.core.registry import PLUGINS, registered_losses
from passerby.models.network import Features, Network
from passerby.training import losses
from passerby.training.augment import HUE_TURNS, augment, turn_hues
from passerby.training.classifier import Classifier
from passerby.training.distributed import Processes
from passerby.training.feeding import Feed, send
from passerby.training.hardware import Hardware
from passerby.training.inference import fit_projection
from passerby.training.pictures import Pictures
from passerby.training.run_state import COLUMNS
from passerby.training.sampler import Integers, epoch_batches, people_per_batch, pools
from passerby.training.settings import Losses, Recipe


class Batch(NamedTuple):
    rows: Integers  # which pictures
    turns: Integers  # how often each one's hues are turned. Above 0, it shows its person's twin

    @classmethod
    def of(cls, rows: Integers) -> "Batch":
        return cls(rows, np.zeros_like(rows))


class Step(NamedTuple):
    """What the loop lends to an objective."""

    network: Network
    features: Callable[[Tensor], Features]  # `Network.features`, with gradients shared
    hardware: Hardware
    processes: Processes
    loaded: Sequence[Tensor] = ()  # what `Objective.load_batch` gave for this step


class Objective(nn.Module):
    """All of its state is in its `state_dict`, so that a checkpoint holds it."""

    recipe: Recipe

    def begin_epoch(self, network: Network, describe_all: Callable[[], Tensor]) -> dict[str, float]:
        """Prepare an epoch, and return figures for the log."""
        return {}

    def has_converged(self) -> bool:
        """Asked after `begin_epoch`. If so, the run ends before its schedule does."""
        return False

    def batches(self, random: np.random.Generator) -> list[Batch]:
        """One for each step of this epoch."""
        raise NotImplementedError

    def load_batch(self, feed: Feed, batch: Batch) -> Sequence[Tensor]:
        """This process's inputs, on the device.

        It runs ahead in another thread, so it must not use PyTorch's random numbers, or anything
        that a step changes.
        """
        return ()

    def losses(self, step: Step, pictures: Pictures, batch: Batch) -> dict[str, Tensor]:
        """The weighted terms of the loss. Reading a tensor's value here would stall a GPU."""
        raise NotImplementedError

    def finish(self, step: Step, pictures: Pictures) -> None:
        """Fit what follows from the trained network."""


class Identification(Objective):
    """Telling people apart. `forward` takes the whole batch's features and gives the losses."""

    def load_batch(self, feed: Feed, batch: Batch) -> Sequence[Tensor]:
        rows, turns = map(feed.share, batch)
        return [turn_hues(feed.crops(rows), turns)]

    def losses(self, step: Step, pictures: Pictures, batch: Batch) -> dict[str, Tensor]:
        images = augment(step.loaded[0], self.recipe.augment, step.network)
        with step.hardware.arithmetic():
            terms: dict[str, Tensor] = self(step.processes.gather(step.features(images)), batch)
        return terms

    def finish(self, step: Step, pictures: Pictures) -> None:
        fit_projection(step.network, np.asarray(pictures), step.hardware, self.sightings())

    def sightings(self) -> Integers:
        """Each image's person and camera, as far as they are known."""
        raise NotImplementedError


class Supervised(Identification):
    """A recipe's losses on people numbered from 0, each averaged over the heads it applies to."""

    def __init__(
        self,
        recipe: Recipe,
        labels: Integers,
        example: Features,
        cameras: Integers | None = None,
        trained: bool = False,
        data_sets: Integers | None = None,
        own: Mapping[str, losses.Loss] | None = None,
    ) -> None:
        super().__init__()
        self.recipe, self.labels = recipe, labels
        self.cameras = np.zeros_like(labels) if cameras is None else cameras
        people = int(labels.max(initial=-1)) + 1
        self.people = people_per_batch(recipe.batch, recipe.images_per_person, people)
        self.pools = pools(labels, data_sets if recipe.separate_data else None, self.people)
        if (batch := self.people * recipe.images_per_person) < recipe.batch:
            log.info(f"With {people} people, the batch is {batch}, not {recipe.batch}.")
        turns = HUE_TURNS if recipe.augment.twins else 1
        self.identities = np.stack([labels + turn * people for turn in range(turns)])
        weights = msgspec.structs.asdict(recipe.losses) | recipe.own_losses
        self.weights = {name: weight for name, weight in weights.items() if weight}
        self.functions = losses.METRIC_LOSSES | _own_losses(recipe, own or {})
        # A loss that is a module may have weights of its own, to train and to keep.
        self.loss_modules = nn.ModuleList(
            loss for loss in self.functions.values() if isinstance(loss, nn.Module)
        )
        self.classifiers = nn.ModuleList(
            Classifier(head.shape[1], turns * people, recipe.classifier, trained)
            for head in example.identity
            if recipe.losses.id
        )
        self.sphere_weights = nn.ParameterList(
            torch.randn(turns * people, head.shape[1])
            for head in example.metric
            if recipe.losses.sphere
        )

    def batches(self, random: np.random.Generator) -> list[Batch]:
        each, twins = self.recipe.images_per_person, self.recipe.augment.twins
        parts = []
        for rows in self.pools:
            mixed = self.cameras[rows] if self.recipe.mix_cameras else None
            parts.append(rows[epoch_batches(self.labels[rows], self.people, each, random, mixed)])
        batches = random.permutation(np.concatenate(parts)) if parts[1:] else parts[0]
        shape = len(batches), self.people
        turns = random.integers(1, HUE_TURNS, shape) * (random.random(shape) < twins)
        return [*map(Batch, batches, turns.repeat(each, axis=1))]

    def forward(self, features: Features, batch: Batch) -> dict[str, Tensor]:
        labels = send(self.identities[batch.turns, batch.rows], features.descriptor.device)
        terms = {name: self._per_head(name, features, labels) for name in self.weights}
        return {
            k: self.weights[k] * torch.stack(heads).mean() for k, heads in terms.items() if heads
        }

    def sightings(self) -> Integers:
        return np.column_stack([self.labels, self.cameras])

    def _per_head(self, name: str, features: Features, labels: Tensor) -> list[Tensor]:
        if name == "id":
            entropy = partial(F.cross_entropy, label_smoothing=self.recipe.label_smoothing)
            heads = zip(self.classifiers, features.identity, strict=True)
            return [entropy(classify(head, labels), labels) for classify, head in heads]
        with torch.autocast(labels.device.type, enabled=False):  # distances need fp32
            if name == "pair":  # on the whole descriptor, as a search compares it
                return [losses.pair(features.descriptor.float(), labels)]
            metric = [head.float() for head in features.metric]
            if name == "sphere":
                weighted = zip(metric, self.sphere_weights, strict=True)
                return [losses.sphere(head, labels, weights) for head, weights in weighted]
            loss = self.functions[name]
            if loss is losses.triplet:
                loss = partial(losses.triplet, margin=self.recipe.margin)
            terms = [loss(head, labels) for head in metric]
        if not all(isinstance(term, Tensor) and term.numel() == 1 for term in terms):
            raise PasserbyError(f"The loss '{name}' must give one number as a tensor: take a mean.")
        return [term.reshape(()) for term in terms]


def _own_losses(recipe: Recipe, given: Mapping[str, losses.Loss]) -> dict[str, losses.Loss]:
    functions = registered_losses() | dict(given)
    for name in recipe.own_losses:
        if name in (*Losses.__struct_fields__, *COLUMNS, "relations", "imitation"):
            raise PasserbyError(f"The name '{name}' is taken: call your loss something else.")
        if name not in functions:
            raise PasserbyError(
                f"The loss '{name}' has a weight but no code: give it to train() in losses=, "
                f"or register it in a file that {PLUGINS} names."
            )
    return {name: functions[name] for name in recipe.own_losses}
