"""A shorter descriptor, fitted once training ends."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

# A quarter of the way to equal variances: weak directions tell people apart, but carry more noise.
WHITENING = 0.125


class Projection(nn.Module):
    """Onto the training descriptors' main directions, partly whitened. It starts as a slice."""

    directions: Tensor

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.register_buffer("directions", torch.eye(min(inputs, outputs), inputs))

    def forward(self, descriptors: Tensor) -> Tensor:
        return F.linear(descriptors, self.directions)

    def fit(self, descriptors: Tensor) -> None:
        # The present directions count as descriptors, to fill in where those are few.
        rows = F.normalize(torch.cat([descriptors.float(), self.directions]), dim=1)
        energies, axes = torch.linalg.eigh(rows.T @ rows)
        scaled = axes * (energies.clamp(min=1) / energies[-1]) ** -WHITENING
        self.directions.copy_(scaled.flip(1).T[: len(self.directions)])
