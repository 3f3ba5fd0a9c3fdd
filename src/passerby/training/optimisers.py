"""The optimisers of a recipe, and their rates as a function of progress."""

import math
from typing import Any

import torch
from torch import nn
from torch.optim import Optimizer

from passerby.core.errors import PasserbyError
from passerby.training.muon import Muon
from passerby.training.settings import Recipe

WARMUP_START = 0.01  # of the full rate
COSINE_FLOOR = 0.002


def rate_factor(recipe: Recipe, progress: float) -> float:
    """The share of the full learning rate, at a progress from 0 to 1."""
    if progress < recipe.warmup:
        return WARMUP_START + (1 - WARMUP_START) * progress / recipe.warmup
    if recipe.schedule == "step":
        return 0.1 ** sum(progress >= drop for drop in recipe.drops)
    if recipe.schedule == "cosine":
        return COSINE_FLOOR + (1 - COSINE_FLOOR) * (1 + math.cos(math.pi * progress)) / 2
    return (1 - progress) / (1 - recipe.warmup)


def make_optimisers(
    recipe: Recipe, network: nn.Module, objective: nn.Module, dtype: torch.dtype
) -> list[Optimizer]:
    """Each parameter group keeps its full rate under 'full_lr'."""
    named = [*network.named_parameters(), *objective.named_parameters()]
    learning = [(name, weight) for name, weight in named if weight.requires_grad]
    weights = [weight for _, weight in learning]
    rate, decay = recipe.lr, recipe.weight_decay
    optimisers: list[Optimizer]
    if recipe.optimiser == "adam":
        optimisers = [torch.optim.Adam(weights, rate, weight_decay=decay, fused=True)]
    elif recipe.optimiser == "sgd":
        groups: list[dict[str, Any]] = [
            {"params": [w for name, w in learning if not name.endswith("bias")]},
            {"params": [w for name, w in learning if name.endswith("bias")], "lr": 2 * rate},
        ]
        optimisers = [torch.optim.SGD(groups, rate, momentum=0.9, weight_decay=decay)]
    else:
        learnt = set(weights)
        layers = [m for m in network.modules() if isinstance(m, nn.Linear | nn.Conv2d)]
        # A weight that is computed from others, as under weight norm, is not among them.
        matrices = dict.fromkeys(layer.weight for layer in layers if layer.weight in learnt)
        if not matrices:
            raise PasserbyError("Every layer is frozen: leave one out of `frozen`.")
        rest = [weight for weight in weights if weight not in matrices]
        optimisers = [
            Muon(list(matrices), rate, decay, torch.float32 if dtype == torch.float16 else dtype),
            torch.optim.AdamW(rest, recipe.vector_lr, weight_decay=0, fused=True),
        ]
    for optimiser in optimisers:
        for group in optimiser.param_groups:
            group["full_lr"] = group["lr"]
    return optimisers


def set_rates(optimisers: list[Optimizer], factor: float) -> None:
    for optimiser in optimisers:
        for group in optimiser.param_groups:
            group["lr"] = group["full_lr"] * factor
