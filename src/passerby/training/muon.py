"""Muon: momentum whose update is made nearly orthogonal, for weight matrices and convolutions."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)  # Keller Jordan's quintic
ITERATIONS = 3  # more would let bf16 rounding in the Gram matrix grow
SIZE_OF_ZEROS = 0.5  # about a usual start's, or a layer that starts at zero would stay there


def orthogonalise(matrix: Tensor) -> Tensor:
    """Push the singular values towards 1.

    The iteration runs on the small Gram matrix, so the wide one is multiplied only twice.
    """
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalise(matrix.T).T
    a, b, c = NEWTON_SCHULZ
    gram = matrix @ matrix.T
    scale = gram.norm() + 1e-20
    gram = gram / scale
    product = None
    for iteration in range(ITERATIONS):
        factor = torch.addmm(gram, gram, gram, beta=b, alpha=c)
        factor.diagonal().add_(a)
        product = factor if product is None else factor @ product
        if iteration < ITERATIONS - 1:
            gram = factor @ gram @ factor
    update: Tensor = (product / scale.sqrt()) @ matrix
    return update


class Muon(torch.optim.Optimizer):
    """The rate is relative to each matrix's starting size, so one value suits every layer."""

    def __init__(
        self, matrices: Iterable[Tensor], lr: float, weight_decay: float, dtype: torch.dtype
    ) -> None:
        super().__init__(matrices, {"lr": lr, "weight_decay": weight_decay, "momentum": 0.9})
        self.dtype = dtype

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in (w for w in group["params"] if w.grad is not None):
                # Channels last, to flatten a convolution without a copy.
                flat, gradient = weight.movedim(1, -1), weight.grad.movedim(1, -1).flatten(1)
                state = self.state[weight]
                if not state:
                    state["momentum"] = torch.zeros_like(gradient)
                    size = weight.norm() / min(gradient.shape) ** 0.5
                    state["size"] = torch.where(size > 0, size, SIZE_OF_ZEROS)
                state["momentum"].lerp_(gradient, 1 - group["momentum"])
                nesterov = gradient.lerp(state["momentum"], group["momentum"])
                update = orthogonalise(nesterov.to(self.dtype)).reshape(flat.shape)
                flat.mul_(1 - group["lr"] * group["weight_decay"])
                flat.addcmul_(update, state["size"], value=-group["lr"])
