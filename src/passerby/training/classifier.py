"""The identity classifier on each head. It is used in training only."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

COSINE_SCALE, COSINE_MARGIN = 16, 0.15
COSINE_SPREAD = 0.02  # of the starting weights


class _Cosines(torch.autograd.Function):
    """Of unit vectors with each row of weights.

    Normalising the weights first gives the same, in a dozen more passes over them. With thousands
    of people, those take longer than a small network does.
    """

    @staticmethod
    def forward(context: Any, unit: Tensor, weight: Tensor) -> Tensor:
        shrink = weight.norm(dim=1).clamp(min=1e-12).reciprocal()
        rounded = weight.to(unit.dtype)
        cosines = F.linear(unit, rounded) * shrink
        context.save_for_backward(unit, weight, rounded, shrink, cosines)
        return cosines

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        unit, weight, rounded, shrink, cosines = context.saved_tensors
        scaled = gradient * shrink
        along = (scaled * cosines).sum(0) * shrink
        scaled = scaled.to(unit.dtype)
        for_weight = (scaled.T @ unit).to(weight.dtype).addcmul_(weight, along[:, None], value=-1)
        return scaled @ rounded, for_weight


class Classifier(nn.Module):
    """`plain` is MHDNet's, `mgn` is MSMG-Net's, and `cosine` is CosFace's additive margin.

    On a `trained` network, each person's cosine weights start from their first pictures' features:
    random ones would pull the network apart while they settle.
    """

    def __init__(self, width: int, people: int, style: str, trained: bool = False) -> None:
        super().__init__()
        self.style, self.trained = style, trained
        self.linear = nn.Linear(width, people, bias=style == "mgn")
        if style == "mgn":
            nn.init.kaiming_normal_(self.linear.weight, mode="fan_out")
            nn.init.zeros_(self.linear.bias)
        elif style == "cosine" and trained:
            nn.init.zeros_(self.linear.weight)
        else:
            nn.init.normal_(self.linear.weight, std=COSINE_SPREAD if style == "cosine" else 0.001)

    def forward(self, head: Tensor, labels: Tensor) -> Tensor:
        if self.style != "cosine":
            logits: Tensor = self.linear(head)
            return logits.float()
        unit = F.normalize(head, dim=1)
        met = self._meet(unit, labels) if self.trained else 1
        if torch.is_autocast_enabled(unit.device.type):
            unit = unit.to(torch.get_autocast_dtype(unit.device.type))
        cosines: Tensor = _Cosines.apply(unit, self.linear.weight) * met
        margins = torch.zeros_like(cosines).scatter_(1, labels[:, None], COSINE_MARGIN)
        return COSINE_SCALE * (cosines - margins)

    @torch.no_grad()
    def _meet(self, unit: Tensor, labels: Tensor) -> Tensor:
        """Fill in the batch's new people. Who is still unmet must stay at zero, so is masked."""
        weight = self.linear.weight
        same, known = (labels[:, None] == labels).to(unit.dtype), weight[labels]
        sums = (same @ unit).float()[same.argmax(1)]  # so that a person's rows are bitwise equal
        fresh = F.normalize(sums, dim=1) * COSINE_SPREAD * weight.shape[1] ** 0.5
        weight[labels] = torch.where(known.any(1, keepdim=True), known, fresh)
        return weight.any(1)
