"""What the loop minimises: a recipe's weighted losses, and the classifiers that they need."""

from functools import partial

import msgspec
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from passerby.models.network import Features
from passerby.training import losses
from passerby.training.recipe import Recipe


class Objective(nn.Module):
    def __init__(self, recipe: Recipe, example: Features, people: int) -> None:
        super().__init__()
        self.recipe = recipe
        self.weights = {k: w for k, w in msgspec.structs.asdict(recipe.losses).items() if w}
        self.classifiers = nn.ModuleList(
            _classifier(head.shape[1], people, recipe.classifier)
            for head in example.identity
            if recipe.losses.id
        )
        self.sphere_weights = nn.ParameterList(
            torch.randn(people, head.shape[1]) for head in example.metric if recipe.losses.sphere
        )

    def forward(self, features: Features, labels: Tensor) -> dict[str, Tensor]:
        """Each weighted term, averaged over the heads that it applies to."""
        logits = [
            classify(head)
            for classify, head in zip(self.classifiers, features.identity, strict=False)
        ]
        with torch.autocast(labels.device.type, enabled=False):  # distances need fp32
            metric = [head.float() for head in features.metric]
            terms = {
                name: self._per_head(name, logits, metric, labels)
                for name in self.weights
                if name != "pair"
            }
            if "pair" in self.weights:  # on the whole descriptor, as a search compares it
                terms["pair"] = [losses.pair(features.descriptor.float(), labels)]
            return {k: self.weights[k] * torch.stack(v).mean() for k, v in terms.items()}

    def _per_head(
        self, name: str, logits: list[Tensor], metric: list[Tensor], labels: Tensor
    ) -> list[Tensor]:
        if name == "id":
            smoothing = self.recipe.label_smoothing
            return [
                F.cross_entropy(head.float(), labels, label_smoothing=smoothing) for head in logits
            ]
        if name == "sphere":
            return [
                losses.sphere(h, labels, w)
                for h, w in zip(metric, self.sphere_weights, strict=True)
            ]
        loss = losses.PAIR_LOSSES.get(name, partial(losses.triplet, margin=self.recipe.margin))
        return [loss(head, labels) for head in metric]


def _classifier(width: int, people: int, style: str) -> nn.Linear:
    layer = nn.Linear(width, people, bias=style == "mgn")
    if style == "mgn":
        nn.init.kaiming_normal_(layer.weight, mode="fan_out")
        nn.init.zeros_(layer.bias)
    else:
        nn.init.normal_(layer.weight, std=0.001)
    return layer
