"""The detector's objective.

Cells are assigned to people as in TOOD (Feng et al., ICCV 2021): a person gets the few cells that
already score high and fit well, and each of those learns to score as well as it fits.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from passerby.core.boxes import Array
from passerby.models.detector import STRIDE, cell_centres, decode
from passerby.training.augment import as_images, recolour
from passerby.training.feeding import Feed, send
from passerby.training.mosaic import Mosaics
from passerby.training.objective import Batch, Objective, Step
from passerby.training.pictures import Pictures
from passerby.training.settings import Recipe

CELLS_PER_PERSON = 9
SCORE_POWER, FIT_POWER = 0.5, 6
BOX_WEIGHT = 4.0
TINY = 1e-9


class Detection(Objective):
    def __init__(self, recipe: Recipe, boxes: Sequence[Array], example: object) -> None:
        super().__init__()
        self.recipe, self.count = recipe, len(boxes)
        self.mosaics = Mosaics(boxes, recipe.model.size, recipe.augment)

    def batches(self, random: np.random.Generator) -> list[Batch]:
        """A scene is made from several pictures, so each row is the seed of one scene."""
        shape = -(-self.count // self.recipe.batch), self.recipe.batch
        return [*map(Batch.of, random.integers(2**62, size=shape))]

    def load_batch(self, feed: Feed, batch: Batch) -> Sequence[Tensor]:
        randoms = map(np.random.default_rng, feed.share(batch.rows))
        drawn = [self.mosaics.draw(feed.pictures, random) for random in randoms]
        scenes = send(np.stack([scene for scene, _ in drawn]), feed.device)
        return [scenes, *(send(boxes.astype(np.float32), feed.device) for _, boxes in drawn)]

    def losses(self, step: Step, pictures: Pictures, batch: Batch) -> dict[str, Tensor]:
        scenes, *truths = step.loaded
        images = step.network.normalise(recolour(as_images(scenes), self.recipe.augment))
        with step.hardware.arithmetic():
            outputs = step.features(images).descriptor
        return detection_losses(outputs, truths)


def detection_losses(outputs: Tensor, truths: list[Tensor]) -> dict[str, Tensor]:
    boxes, logits = decode(outputs)
    centres = cell_centres(outputs)
    scenes = zip(boxes.detach(), logits.detach().sigmoid(), truths, strict=True)
    assigned = [assign(centres, *scene) for scene in scenes]
    targets, scores, counted = map(torch.stack, zip(*assigned, strict=True))
    total, chosen = scores.sum().clamp(min=1), scores > 0
    entropy = F.binary_cross_entropy_with_logits(logits, scores, reduction="none")
    misfit = 1 - overlap(boxes[chosen], targets[chosen], generalised=True)
    return {
        "score": (entropy * counted).sum() / total,
        "box": BOX_WEIGHT * (misfit * scores[chosen]).sum() / total,
    }


def assign(
    centres: Tensor, boxes: Tensor, confidence: Tensor, truth: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """For each cell of one scene: the box and the score to learn, and whether the cell counts."""
    targets, scores = torch.zeros_like(boxes), torch.zeros_like(confidence)
    middles, halves = (truth[:, :2] + truth[:, 2:4]) / 2, (truth[:, 2:4] - truth[:, :2]) / 2
    reach = halves.clamp(min=STRIDE)  # a far person may lie between the cells' centres
    x, y = ((centres[:, i] - middles[:, i, None]).abs() < reach[:, i, None] for i in (0, 1))
    learnt, inside = truth[:, 4] > 0, x & y
    if learnt.any():
        people, candidates = truth[learnt, :4], inside[learnt]
        person, cell = candidates.nonzero(as_tuple=True)
        fit = confidence.new_zeros(candidates.shape)
        fit[person, cell] = overlap(people[person], boxes[cell])
        merit = confidence**SCORE_POWER * fit**FIT_POWER
        best = merit.topk(min(CELLS_PER_PERSON, len(centres)), dim=1).indices
        fit = torch.zeros_like(fit).scatter(1, best, fit.gather(1, best))
        owner = fit.max(0).indices  # a cell that two people want goes to the one that it fits
        fit = fit * (owner == torch.arange(len(people), device=owner.device)[:, None])
        merit = merit * (fit > 0)
        scores = (merit / (merit.amax(1, keepdim=True) + TINY**3) * fit.amax(1, keepdim=True)).sum(
            0
        )
        targets = people[owner]
    return targets, scores, (scores > 0) | ~inside[~learnt].any(0)


def overlap(first: Tensor, second: Tensor, generalised: bool = False) -> Tensor:
    """IoU of paired corner boxes. Generalised IoU still has a slope when they are apart."""

    def area(start: Tensor, end: Tensor) -> Tensor:
        sides = (end - start).clamp(min=0)
        return sides[:, 0] * sides[:, 1]

    (start, end), (other_start, other_end) = first.chunk(2, dim=1), second.chunk(2, dim=1)
    shared = area(start.maximum(other_start), end.minimum(other_end))
    union = area(start, end) + area(other_start, other_end) - shared + TINY
    if not generalised:
        return shared / union
    hull = area(start.minimum(other_start), end.maximum(other_end)) + TINY
    return shared / union - (hull - union) / hull
