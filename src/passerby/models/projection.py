"""A shorter descriptor, fitted once training ends."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

# A quarter of the way to equal variances: weak directions tell people apart, but carry more noise.
WHITENING = 0.125
CANDIDATES = 3  # main directions considered for each one that is kept
# A direction shrinks by √(1 + weight × its share of all variance), for what a camera adds to
# everyone, and for what changes when one person changes camera.
CAMERA_WEIGHT, VIEW_WEIGHT = 20_000, 500


class Projection(nn.Module):
    """Onto the training descriptors' main directions, less the cameras'. It starts as a slice."""

    directions: Tensor

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.register_buffer("directions", torch.eye(min(inputs, outputs), inputs))

    def forward(self, descriptors: Tensor) -> Tensor:
        return F.linear(descriptors, self.directions)

    def fit(self, descriptors: Tensor, sightings: Tensor) -> None:
        """`sightings` has each descriptor's person and camera, as numbers."""
        kept = len(self.directions)
        # The present directions count as descriptors, to fill in where those are few.
        rows = F.normalize(torch.cat([descriptors.float(), self.directions]), dim=1)
        _, axes = _main_axes(rows, CANDIDATES * kept)
        axes = axes @ _camera_damping(rows[:-kept] @ axes, sightings.to(rows.device))
        energies, main = _main_axes(rows @ axes, kept)
        self.directions.copy_((axes @ main * (energies.clamp(min=1) / energies[0]) ** -WHITENING).T)


def _main_axes(rows: Tensor, count: int) -> tuple[Tensor, Tensor]:
    energies, axes = torch.linalg.eigh(rows.T @ rows)
    return energies.flip(0)[:count], axes.flip(1)[:, :count]


def _camera_damping(rows: Tensor, sightings: Tensor) -> Tensor:
    """Measured within each person, so who happened to pass a camera is not mistaken for it."""
    views = _group_means(rows, sightings) - _group_means(rows, sightings[:, 0])
    cameras = _group_means(views, sightings[:, 1])
    scatter = VIEW_WEIGHT * views.T @ views + CAMERA_WEIGHT * cameras.T @ cameras
    shares, axes = torch.linalg.eigh(scatter / len(rows))
    damping: Tensor = axes * (1 + shares.clamp(min=0)).rsqrt()
    return damping


def _group_means(rows: Tensor, groups: Tensor) -> Tensor:
    """For each row, the mean of its group."""
    _, members, sizes = groups.unique(dim=0, return_inverse=True, return_counts=True)
    sums = rows.new_zeros(len(sizes), rows.shape[1]).index_add_(0, members, rows)
    means: Tensor = (sums / sizes[:, None])[members]
    return means
