"""A shorter descriptor, fitted once training ends."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class Projection(nn.Module):
    """Onto the main directions of the training descriptors. It starts as their first values."""

    directions: Tensor

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.register_buffer("directions", torch.eye(min(inputs, outputs), inputs))

    def forward(self, descriptors: Tensor) -> Tensor:
        return F.linear(descriptors, self.directions)

    def fit(self, descriptors: Tensor) -> None:
        # The present directions join in faintly, to fill those that few descriptors leave open.
        rows = torch.cat([F.normalize(descriptors.float(), dim=1), 0.1 * self.directions])
        _, axes = torch.linalg.eigh(rows.T @ rows)
        self.directions.copy_(axes.flip(1).T[: len(self.directions)])
