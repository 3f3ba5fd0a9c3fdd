"""What the loop minimises, and on which batches."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import msgspec
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from passerby.core.errors import PasserbyError
from passerby.core.progress import log
from passerby.models.network import Features, Network
from passerby.training import losses
from passerby.training.augment import HUE_TURNS, augment, turn_hues
from passerby.training.classifier import Classifier
from passerby.training.distributed import Processes
from passerby.training.hardware import Hardware
from passerby.training.inference import fit_projection
from passerby.training.pictures import Pictures
from passerby.training.sampler import Integers, epoch_batches, people_per_batch, pools
from passerby.training.settings import Recipe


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

    def losses(self, step: Step, pictures: Pictures, batch: Batch) -> dict[str, Tensor]:
        """The weighted terms of the loss."""
        raise NotImplementedError

    def finish(self, step: Step, pictures: Pictures) -> None:
        """Fit what follows from the trained network."""


class Identification(Objective):
    """Telling people apart. `forward` takes the whole batch's features and gives the losses."""

    def losses(self, step: Step, pictures: Pictures, batch: Batch) -> dict[str, Tensor]:
        rows, turns = map(step.processes.share, batch)
        crops = turn_hues(torch.from_numpy(np.asarray(pictures)[rows]), torch.from_numpy(turns))
        images = augment(crops.to(step.hardware.device), self.recipe.augment, step.network)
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
        self.weights = {k: w for k, w in msgspec.structs.asdict(recipe.losses).items() if w}
        if unwritten := self.weights.keys() - {"id", "pair", "sphere", *losses.METRIC_LOSSES}:
            raise PasserbyError(
                f"The loss '{min(unwritten)}' has a weight but no code: list it in METRIC_LOSSES."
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
        labels = torch.from_numpy(self.identities[batch.turns, batch.rows]).to(
            features.descriptor.device
        )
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
            loss = losses.METRIC_LOSSES[name]
            if loss is losses.triplet:
                loss = partial(losses.triplet, margin=self.recipe.margin)
            return [loss(head, labels) for head in metric]
