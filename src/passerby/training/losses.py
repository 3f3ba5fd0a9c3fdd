"""Metric losses. Each takes B×D features and B labels, and is finite for any batch.

None selects by a mask or reads a value, as either would make the host wait for a GPU.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional as F

Loss = Callable[[Tensor, Tensor], Tensor]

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
    pull = -(1 + CIRCLE_MARGIN - similarity.detach()).relu() * (similarity - 1 + CIRCLE_MARGIN)
    push = (similarity.detach() + CIRCLE_MARGIN).relu() * (similarity - CIRCLE_MARGIN)
    exponent = torch.add(
        torch.where(positive, CIRCLE_SCALE * pull, EXCLUDED).logsumexp((0, 1)),
        torch.where(negative, CIRCLE_SCALE * push, EXCLUDED).logsumexp((0, 1)),
    )
    return F.softplus(exponent) / len(labels)


def contrast(features: Tensor, labels: Tensor) -> Tensor:
    positive, negative = pairs(labels)
    distance = distances(F.normalize(features, dim=1))
    apart = distance > 1e-3  # what rounding leaves of a distance of zero
    return mean_where(distance, positive & apart) + mean_where(
        1 - distance, negative & (distance < 1)
    )


def instance(features: Tensor, labels: Tensor) -> Tensor:
    same = labels[:, None] == labels
    first = ~same.tril(-1).any(1)  # the rows that stand for their person
    centres = F.normalize(same.to(features.dtype) @ F.normalize(features, dim=1), dim=1)
    logits = torch.where(first, INSTANCE_SCALE * centres @ centres.T, EXCLUDED)
    return mean_where(-logits.log_softmax(1).diagonal(), first) / len(labels)


def sphere(features: Tensor, labels: Tensor, class_weights: Tensor) -> Tensor:
    """SphereFace's A-softmax, with a margin of 4."""
    cosines = F.normalize(features, dim=1) @ F.normalize(class_weights, dim=1).T
    own = cosines.gather(1, labels[:, None])
    sector = (4 * own.detach().clamp(-1, 1).acos() / math.pi).floor()
    cos_4_theta = 8 * own**4 - 8 * own**2 + 1  # avoids acos, whose slope is infinite at 1
    logits = cosines.scatter(1, labels[:, None], (1 - 2 * (sector % 2)) * cos_4_theta - 2 * sector)
    return F.cross_entropy(logits, labels) / len(labels)


METRIC_LOSSES: dict[str, Loss] = {
    "triplet": triplet,
    "circle": circle,
    "contrast": contrast,
    "instance": instance,
}
