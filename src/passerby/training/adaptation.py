"""Adapting to unlabelled crops: cluster them, then learn the clusters against a memory.

It follows Cluster Contrast (Dai et al., ACCV 2022), and adds what is known of cameras and tracks.
A running average of the weights does the clustering, is checked on held-out crops, and is kept.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from passerby.core.errors import PasserbyError
from passerby.core.progress import log
from passerby.core.sampling import evenly
from passerby.models import CONFIGS
from passerby.models.network import Features, Network
from passerby.retrieval.clustering import (
    DIMENSIONS,
    Clusters,
    Evidence,
    cluster,
    look_alikes,
    standardised,
)
from passerby.retrieval.judging import chosen_check, clarity, has_stalled, is_beyond_chance
from passerby.retrieval.similarity import Floats, unit_vectors
from passerby.training import losses
from passerby.training.objective import Batch, Identification, Step
from passerby.training.pictures import Pictures
from passerby.training.sampler import Integers, epoch_batches
from passerby.training.settings import Augmentation, Losses, Recipe

ADAPT = Recipe(
    name="adapt",
    model=CONFIGS["quick"],  # the starting model's takes its place
    frozen=("stem",),
    epochs=20,
    images_per_person=2,
    mix_cameras=True,
    augment=Augmentation(pad=5, colour=0.3),
    losses=Losses(triplet=0, pair=0.5),
    optimiser="muon",
    lr=0.004,
    vector_lr=1e-3,
    weight_decay=0.02,
    schedule="linear",
    warmup=0.05,
)

TEMPERATURE = 0.05
MEMORY_KEPT = 0.2
PASSES, FEWEST_STEPS = 1.5, 25  # over the crops, before they are clustered again
AVERAGED = 4  # the average spans about one part in this many of the steps so far
HELD_OUT = 8  # one in this many of the first clusters
SAMPLED = 6000
FEWEST_CLUSTERS = 4
UNUSED = -1


class Clustered(Identification):
    labels: Tensor  # each crop's cluster, or UNUSED
    memory: Tensor  # a unit vector for each cluster
    look_alikes: Tensor  # for each cluster, those that it is not pushed from
    held_out: Tensor  # each crop's first cluster, or UNUSED if it is trained on
    first: Tensor  # the clarity of each held-out crop at the first check
    gains: Tensor  # and its rise, at the chosen one
    clarities: Tensor  # the mean at each check
    steps: Tensor
    unchecked: Tensor  # release 0.2.0 began the run, so the first check is not the starting model's
    average: Tensor  # of the weights, flattened
    best: Tensor  # the average at the chosen check

    def __init__(self, recipe: Recipe, evidence: Evidence, example: Features) -> None:
        super().__init__()
        self.recipe, self.evidence, self._collapsed = recipe, evidence, False
        self.register_buffer("labels", torch.full((len(evidence.cameras),), UNUSED))
        self.register_buffer("memory", torch.zeros(0, example.descriptor.shape[1]))
        for name in ("look_alikes", "held_out"):
            self.register_buffer(name, torch.zeros(0, dtype=torch.long))
        self.register_buffer("steps", torch.zeros(()))
        self.register_buffer("unchecked", torch.tensor(False))
        for name in ("first", "gains", "clarities", "average", "best"):
            self.register_buffer(name, torch.zeros(0))
        self.register_load_state_dict_pre_hook(_fit_buffers)

    @property
    def chosen(self) -> int:
        """The check whose weights are `best`."""
        return chosen_check(self.clarities.tolist())

    @property
    def keeps_start(self) -> bool:
        people = self.held_out[self.held_out != UNUSED].cpu().numpy()
        return not (self.unchecked or is_beyond_chance(self.gains.cpu().numpy(), people))

    def begin_epoch(self, network: Network, describe_all: Callable[[], Tensor]) -> dict[str, float]:
        vectors, comparable = self._check(network, describe_all)
        rows = np.flatnonzero(self.held_out.cpu().numpy() == UNUSED)
        clusters = cluster(comparable[rows], self.evidence.at(rows))
        sizes, clear = np.bincount(clusters.labels), self.clarities[-1].item()
        log.info(
            f"Clarity {clear:.2f} on held-out crops. "
            f"{len(sizes):,} clusters, with {clusters.links:,} links between cameras."
        )
        self._collapsed = len(sizes) < FEWEST_CLUSTERS
        labels = np.full(len(vectors), UNUSED)
        labels[rows] = clusters.labels
        self.labels = torch.from_numpy(labels).to(self.labels.device)
        sums = torch.zeros(len(sizes), vectors.shape[1])
        sums.index_add_(0, torch.from_numpy(clusters.labels), torch.from_numpy(vectors[rows]))
        self.memory = F.normalize(sums, dim=1).to(self.labels.device)
        if self.evidence.strangers:  # with those as hard rivals, no more need be guessed
            alike = look_alikes(comparable[rows], clusters.labels, self.evidence.at(rows))
            self.look_alikes = torch.from_numpy(alike).to(self.labels.device)
        return {"clusters": len(sizes), "clarity": clear}

    def has_converged(self) -> bool:
        if stalled := self._collapsed or has_stalled(self.clarities.tolist()):
            log.info("It no longer gains, so training ends here.")
        return stalled

    def _check(self, network: Network, describe: Callable[[], Tensor]) -> tuple[Floats, Floats]:
        """Judge the average weights. Gives their descriptors, as they are and for clustering."""
        present = _flattened(network)
        self.average = self.average if len(self.average) else present.clone()
        _load(network, self.average)
        vectors = unit_vectors(describe().cpu().numpy())
        _load(network, present)
        comparable = self._comparable(vectors)
        if not len(self.held_out):
            self._hold_out(cluster(comparable, self.evidence))
        rows = np.flatnonzero(self.held_out.cpu().numpy() != UNUSED)
        clear = self.first.new_tensor(clarity(comparable, self.evidence, rows))
        self.first = self.first if len(self.first) else clear
        self.clarities = torch.cat([self.clarities, clear.mean(0, keepdim=True)])
        if self.chosen == len(self.clarities) - 1:
            self.best, self.gains = self.average.clone(), clear - self.first
        return vectors, comparable

    def _hold_out(self, clusters: Clusters) -> None:
        """Whole clusters, as a crop would follow its learned neighbours, right or wrong."""
        if (count := clusters.labels.max() + 1) <= FEWEST_CLUSTERS:
            raise PasserbyError(
                f"These crops seem to show only {count} different people: add crops of many more."
            )
        order = np.random.default_rng(self.recipe.seed).permutation(count)
        held_out = np.where(order[clusters.labels] % HELD_OUT, UNUSED, clusters.labels)
        self.held_out = torch.from_numpy(held_out).to(self.labels.device)

    def _comparable(self, vectors: Floats) -> Floats:
        """Along the main directions only, which also makes clustering many times faster."""
        sample = torch.from_numpy(vectors[evenly(vectors, SAMPLED)])
        torch.manual_seed(0)
        _, _, directions = torch.svd_lowrank(sample, min(DIMENSIONS, *sample.shape))
        return standardised(vectors @ directions.numpy(), self.evidence.cameras)

    def settle(self, network: Network, describe: Callable[[], Tensor]) -> tuple[Floats, Integers]:
        """Give the network its best weights. Returns every crop's descriptor and cluster."""
        vectors, comparable = self._check(network, describe)
        _load(network, self.best)
        if self.chosen != len(self.clarities) - 1:
            vectors = unit_vectors(describe().cpu().numpy())
            comparable = self._comparable(vectors)
        return vectors, cluster(comparable, self.evidence).labels

    def finish(self, step: Step, pictures: Pictures) -> None:
        """Nothing follows from the last weights: `settle` chooses the best."""

    def batches(self, random: np.random.Generator) -> list[Batch]:
        labels, each = self.labels.cpu().numpy(), self.recipe.images_per_person
        rows = np.flatnonzero(labels != UNUSED)
        people = min(self.recipe.batch // each, len(self.memory))
        steps = max(FEWEST_STEPS, round(PASSES * len(rows) / (people * each)))
        cameras = self.evidence.cameras[rows] if self.recipe.mix_cameras else None
        batches: list[Integers] = []
        while len(batches) < steps:
            batches += [*rows[epoch_batches(labels[rows], people, each, random, cameras)]]
        return [*map(Batch.of, batches[:steps])]

    def losses(self, step: Step, pictures: Pictures, batch: Batch) -> dict[str, Tensor]:
        self.steps += 1
        if len(self.average):
            self.average.lerp_(_flattened(step.network), AVERAGED / (self.steps + AVERAGED))
        return super().losses(step, pictures, batch)

    def forward(self, features: Features, batch: Batch) -> dict[str, Tensor]:
        labels, weights = self.labels[batch.rows], self.recipe.losses
        with torch.autocast(labels.device.type, enabled=False):
            unit = F.normalize(features.descriptor.float(), dim=1)
            # A cluster that this camera never saw may be this very person, so it is no rival.
            rivals = self._seen_by(self.evidence.cameras[batch.rows])
            if len(self.look_alikes):  # nor is one that may be their other visit
                rivals.scatter_(1, self.look_alikes[labels], False).scatter_(
                    1, labels[:, None], True
                )
            similarity = (unit @ self.memory.T).masked_fill(~rivals, -math.inf)
            terms = {"memory": weights.id * F.cross_entropy(similarity / TEMPERATURE, labels)}
            if weights.pair:
                terms["pair"] = weights.pair * losses.pair(unit, labels, rivals[:, labels])
            self._remember(unit.detach(), labels)
        return terms

    def _seen_by(self, cameras: Integers) -> Tensor:
        """For each of these cameras, the clusters that have a member in it."""
        seen = np.zeros((self.evidence.cameras.max() + 1, len(self.memory) + 1), bool)
        seen[self.evidence.cameras, self.labels.cpu().numpy()] = True  # UNUSED is the last column
        return torch.from_numpy(seen[cameras, :-1]).to(self.labels.device)

    def _remember(self, unit: Tensor, labels: Tensor) -> None:
        """Each cluster moves towards its least alike member in the batch."""
        groups = unit.unflatten(0, (-1, self.recipe.images_per_person))
        clusters = labels[:: self.recipe.images_per_person]
        hardest = (groups * self.memory[clusters, None]).sum(2).argmin(1)
        moved = groups[torch.arange(len(groups)), hardest].lerp(self.memory[clusters], MEMORY_KEPT)
        # A new tensor, because the backward pass still needs the old one.
        self.memory = self.memory.index_copy(0, clusters, F.normalize(moved, dim=1))


def _weights(network: Network) -> list[Tensor]:
    """With the statistics of its norms."""
    return [tensor for tensor in network.state_dict().values() if tensor.is_floating_point()]


def _flattened(network: Network) -> Tensor:
    return torch.cat([tensor.flatten() for tensor in _weights(network)])


def _load(network: Network, flattened: Tensor) -> None:
    weights = _weights(network)
    for tensor, values in zip(weights, flattened.split([t.numel() for t in weights]), strict=True):
        tensor.copy_(values.view(tensor.shape))


def _fit_buffers(module: Clustered, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    """Their sizes change as a run goes on. Release 0.2.0 stored only `labels` and `memory`."""
    state.setdefault(f"{prefix}unchecked", torch.tensor(True))
    for name, buffer in list(module.named_buffers()):
        setattr(module, name, buffer.new_empty(state.setdefault(prefix + name, buffer).shape))
