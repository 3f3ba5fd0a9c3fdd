"""Learning from stronger models as well as from the labels.

The teachers embed each crop once, before training, so a step costs no more than without them. The
student sees the crop shifted and partly erased, and must still give the teachers' vector.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from passerby.models.network import Features
from passerby.retrieval.similarity import Floats
from passerby.training.feeding import send
from passerby.training.objective import Batch, Supervised
from passerby.training.sampler import Integers
from passerby.training.settings import Recipe

RELATIONS, IMITATION = 200, 4


class Distilled(Supervised):
    targets: Tensor

    def __init__(
        self,
        recipe: Recipe,
        labels: Integers,
        targets: Floats,
        example: Features,
        **options: Any,
    ) -> None:
        super().__init__(recipe, labels, example, **options)
        # Not in the checkpoint: they follow from the teachers, and describe real people.
        self.register_buffer("targets", torch.from_numpy(targets), persistent=False)
        self.translate = nn.Linear(example.descriptor.shape[1], targets.shape[1], bias=False)
        nn.init.normal_(self.translate.weight, std=0.02)

    def forward(self, features: Features, batch: Batch) -> dict[str, Tensor]:
        terms = super().forward(features, batch)
        seen = np.flatnonzero(batch.turns == 0)  # the teachers saw no twin
        student = features.descriptor[send(seen, self.targets.device)].float()
        teacher = self.targets[send(batch.rows[seen], self.targets.device)]
        translated = self.translate(student).float()
        with torch.autocast(student.device.type, enabled=False):
            unit = F.normalize(student, dim=1)
            relations = (unit @ unit.T - teacher @ teacher.T).square().sum() / max(
                len(seen), 1
            ) ** 2
            imitation = (1 - F.cosine_similarity(translated, teacher)).sum() / max(len(seen), 1)
        weight = self.recipe.distillation
        return terms | {
            "relations": weight * RELATIONS * relations,
            "imitation": weight * IMITATION * imitation,
        }
