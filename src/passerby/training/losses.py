"""Metric losses. Each takes B×D features and B labels, and is finite for any batch."""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional as F

CIRCLE_MARGIN, CIRCLE_SCALE = 0.25, 32
INSTANCE_SCALE = 32
PAIR_MARGIN, PAIR_SCALE = 0.4, 8
EXCLUDED = -1e4  # finite, because a row of infinities has no gradient


def distances(features: Tensor) -> Tensor:
    squares = features.square().sum(1)
    return (squares[:, None] + squares - 2 * features @ features.T).clamp(min=1e-12).sqrt()


def pairs(labels: Tensor) -> tuple[Tensor, Tensor]:
    """B×B masks of the positive and the negative pairs."""
    same = labels[:, None] == labels
    return same.clone().fill_diagonal_(False), ~same


def mean_where(values: Tensor, mask: Tensor) -> Tensor:
    return torch.where(mask, values, 0).sum() / mask.sum().clamp(min=1)


def triplet(features: Tensor, labels: Tensor, margin: float = 0.3) -> Tensor:
    """Batch-hard, over the anchors that have both a positive and a negative."""
    positive, negative = pairs(labels)
    distance = distances(features)
    farthest = distance.masked_fill(~positive, 0).amax(1)
    nearest = distance.masked_fill(~negative, math.inf).amin(1)
    return mean_where(F.relu(margin + farthest - nearest), positive.any(1) & negative.any(1))


def pair(features: Tensor, labels: Tensor, allowed: Tensor | None = None) -> Tensor:
    """A smooth triplet on cosines, in which every pair counts by how hard it is.

    `allowed` is a B×B mask of the pairs that may serve as negatives.
    """
    positive, negative = pairs(labels)
    if allowed is not None:
        negative &= allowed
    unit = F.normalize(features, dim=1)
    similarity = PAIR_SCALE * unit @ unit.T
    push = similarity.masked_fill(~negative, EXCLUDED).logsumexp(1)
    pull = (-similarity).masked_fill(~positive, EXCLUDED).logsumexp(1)
    margins = F.softplus(push + pull + PAIR_SCALE * PAIR_MARGIN)
    return mean_where(margins, positive.any(1) & negative.any(1))


def circle(features: Tensor, labels: Tensor) -> Tensor:
    positive, negative = (mask.triu() for mask in pairs(labels))
    unit = F.normalize(features, dim=1)
    similarity = unit @ unit.T
    alike, unlike = similarity[positive], similarity[negative]
    pull = -(1 + CIRCLE_MARGIN - alike.detach()).relu() * (alike - 1 + CIRCLE_MARGIN)
    push = (unlike.detach() + CIRCLE_MARGIN).relu() * (unlike - CIRCLE_MARGIN)
    exponent = (CIRCLE_SCALE * pull).logsumexp(0) + (CIRCLE_SCALE * push).logsumexp(0)
    return F.softplus(exponent) / len(labels)


def contrast(features: Tensor, labels: Tensor) -> Tensor:
    positive, negative = pairs(labels)
    distance = distances(F.normalize(features, dim=1))
    apart = distance > 1e-3  # what rounding leaves of a distance of zero
    return mean_where(distance, positive & apart) + mean_where(
        1 - distance, negative & (distance < 1)
    )


def instance(features: Tensor, labels: Tensor) -> Tensor:
    members = (labels.unique()[:, None] == labels).to(features.dtype)
    centres = F.normalize(members @ F.normalize(features, dim=1), dim=1)
    own = torch.arange(len(centres), device=labels.device)
    return F.cross_entropy(INSTANCE_SCALE * centres @ centres.T, own) / len(labels)


def sphere(features: Tensor, labels: Tensor, class_weights: Tensor) -> Tensor:
    """SphereFace's A-softmax, with a margin of 4."""
    cosines = F.normalize(features, dim=1) @ F.normalize(class_weights, dim=1).T
    own = cosines.gather(1, labels[:, None])
    sector = (4 * own.detach().clamp(-1, 1).acos() / math.pi).floor()
    cos_4_theta = 8 * own**4 - 8 * own**2 + 1  # avoids acos, whose slope is infinite at 1
    logits = cosines.scatter(1, labels[:, None], (1 - 2 * (sector % 2)) * cos_4_theta - 2 * sector)
    return F.cross_entropy(logits, labels) / len(labels)


# To add a loss: write it above, list it here and give it a weight in `settings.Losses`.
METRIC_LOSSES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "triplet": triplet,
    "circle": circle,
    "contrast": contrast,
    "instance": instance,
}
