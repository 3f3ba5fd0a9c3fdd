"""Adapting to unlabelled crops: cluster them, then learn the clusters against a memory.

It follows Cluster Contrast (Dai et al., ACCV 2022), and adds what is known of cameras.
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
from passerby.models.network import Features, Network
from passerby.retrieval.clustering import OUTLIER, cluster
from passerby.retrieval.similarity import Floats, unit_vectors
from passerby.training import losses
from passerby.training.objective import Batch, Identification
from passerby.training.sampler import Integers, epoch_batches
from passerby.training.settings import Recipe

TEMPERATURE = 0.05
MEMORY_KEPT = 0.2
PASSES = 2  # over the clustered crops, before they are clustered again
DIRECTIONS, SAMPLED = 256, 6000
FEWEST_CLUSTERS = 4
LARGEST_SHARE = 0.5  # of all crops in one cluster


class Clustered(Identification):
    labels: Tensor
    memory: Tensor  # a unit vector for each cluster

    def __init__(self, recipe: Recipe, cameras: Integers, example: Features) -> None:
        super().__init__()
        self.recipe, self.cameras = recipe, cameras
        self.register_buffer("labels", torch.full((len(cameras),), OUTLIER))
        self.register_buffer("memory", torch.zeros(0, example.descriptor.shape[1]))
        self.register_load_state_dict_pre_hook(_fit_memory)

    def begin_epoch(self, network: Network, describe_all: Callable[[], Tensor]) -> dict[str, float]:
        vectors = unit_vectors(describe_all().numpy())
        clusters = cluster(_shortened(vectors), self.cameras)
        sizes, outliers = clusters.sizes, int((clusters.labels == OUTLIER).sum())
        log.info(
            f"{len(sizes):,} clusters and {outliers:,} outliers at radius {clusters.radius}, "
            f"with {clusters.links:,} links between cameras."
        )
        if len(sizes) < FEWEST_CLUSTERS or sizes.max() > LARGEST_SHARE * len(vectors):
            raise PasserbyError(
                f"The clusters collapsed: {len(sizes)} in all, and the largest holds "
                f"{sizes.max(initial=0):,} of {len(vectors):,} crops. Adaptation needs many "
                "people, each in several different crops; if you have that, lower lr."
            )
        device = self.labels.device
        self.labels = torch.from_numpy(clusters.labels).to(device)
        members = self.labels != OUTLIER
        sums = torch.zeros(len(sizes), vectors.shape[1], device=device)
        sums.index_add_(0, self.labels[members], torch.from_numpy(vectors).to(device)[members])
        self.memory = F.normalize(sums, dim=1)
        return {"clusters": len(sizes), "outliers": outliers, "radius": clusters.radius}

    def batches(self, random: np.random.Generator) -> list[Batch]:
        labels, each = self.labels.cpu().numpy(), self.recipe.images_per_person
        members = np.flatnonzero(labels != OUTLIER)
        people = min(self.recipe.batch // each, len(self.memory))
        passes = [epoch_batches(labels[members], people, each, random) for _ in range(PASSES)]
        return [*map(Batch.of, members[np.concatenate(passes)])]

    def forward(self, features: Features, batch: Batch) -> dict[str, Tensor]:
        labels, weights = self.labels[batch.rows], self.recipe.losses
        with torch.autocast(labels.device.type, enabled=False):
            unit = F.normalize(features.descriptor.float(), dim=1)
            # A cluster that this camera never saw may be this very person, so it is no rival.
            rivals = self._seen_by(self.cameras[batch.rows])
            similarity = (unit @ self.memory.T).masked_fill(~rivals, -math.inf)
            terms = {"memory": weights.id * F.cross_entropy(similarity / TEMPERATURE, labels)}
            if weights.pair:
                terms["pair"] = weights.pair * losses.pair(unit, labels, rivals[:, labels])
            self._remember(unit.detach(), labels)
        return terms

    def sightings(self) -> Integers:
        labels = self.labels.cpu().numpy()
        people = np.where(labels == OUTLIER, len(self.memory) + np.arange(len(labels)), labels)
        return np.column_stack([people, self.cameras])

    def _seen_by(self, cameras: Integers) -> Tensor:
        """For each of these cameras, the clusters that have a member in it."""
        seen = np.zeros((self.cameras.max() + 1, len(self.memory) + 1), bool)
        seen[self.cameras, self.labels.cpu().numpy()] = True  # outliers fall in the last column
        return torch.from_numpy(seen[cameras, :-1]).to(self.labels.device)

    def _remember(self, unit: Tensor, labels: Tensor) -> None:
        """Each cluster moves towards its least alike member in the batch."""
        groups = unit.unflatten(0, (-1, self.recipe.images_per_person))
        clusters = labels[:: self.recipe.images_per_person]
        hardest = (groups * self.memory[clusters, None]).sum(2).argmin(1)
        moved = groups[torch.arange(len(groups)), hardest].lerp(self.memory[clusters], MEMORY_KEPT)
        # A new tensor, because the backward pass still needs the old one.
        self.memory = self.memory.index_copy(0, clusters, F.normalize(moved, dim=1))


def _shortened(vectors: Floats) -> Floats:
    """Along the main directions only, which makes clustering many times faster."""
    sample = torch.from_numpy(vectors[evenly(vectors, SAMPLED)])
    torch.manual_seed(0)
    _, _, directions = torch.svd_lowrank(sample, min(DIRECTIONS, *sample.shape))
    return vectors @ directions.numpy()


def _fit_memory(module: Clustered, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    """The number of clusters changes with each epoch."""
    module.memory = module.memory.new_empty(state[f"{prefix}memory"].shape)
