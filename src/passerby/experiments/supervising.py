"""From labelled people and a plan to a scored Re-ID model."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal

from passerby.experiments.runs import Run

# isort: split
import numpy as np

from passerby.core.files import content_mark
from passerby.core.manifest import Manifest, TrainingData, read_manifest
from passerby.core.progress import log
from passerby.datasets import Dataset
from passerby.datasets.records import count_people
from passerby.evaluation.calibrating import measure
from passerby.experiments.resuming import Plan
from passerby.retrieval.similarity import unit_vectors
from passerby.runtime.embedder import Embedder
from passerby.training.distillation import Distilled
from passerby.training.loop import MakeObjective
from passerby.training.losses import Loss
from passerby.training.objective import Supervised
from passerby.training.sampler import Integers, people_per_batch


def supervised_run(datasets: Sequence[Dataset], plan: Plan, out: Path, **options: Any) -> Run:
    """`options` go to `Run`."""
    labels, recipe = numbered(datasets, "person"), plan.recipe
    people_per_batch(recipe.batch, recipe.images_per_person, len(np.unique(labels)))  # fail early
    paths = [crop.path for data in datasets for crop in data.train]
    return Run(out, recipe, paths, labels, plan.start, plan.teachers, plan.command, **options)


def numbered(datasets: Sequence[Dataset], field: Literal["person", "camera"]) -> Integers:
    """From 0. The same name in two data sets is two people, or two cameras."""
    numbers: dict[tuple[int, str | None], int] = {}
    names = [(n, getattr(crop, field)) for n, data in enumerate(datasets) for crop in data.train]
    return np.array([numbers.setdefault(name, len(numbers)) for name in names], np.int64)


def train_supervised(
    run: Run, datasets: Sequence[Dataset], losses: Mapping[str, Loss], scored: bool
) -> Manifest | None:
    def measured() -> Manifest:
        manifest = read_manifest(run.folder)
        if manifest.scores or not scored:
            return manifest
        return measure(run.folder, datasets, Embedder(run.folder).embed)

    return run.complete(
        partial(objective_of, run, datasets, losses),
        lambda trainer, crops: run.export(trainer, crops, [*map(_describe, datasets)]),
        measured,
    )


def objective_of(
    run: Run, datasets: Sequence[Dataset], losses: Mapping[str, Loss] | None = None
) -> MakeObjective:
    options: dict[str, Any] = {
        "cameras": numbered(datasets, "camera"),
        "data_sets": np.repeat(np.arange(len(datasets)), [len(data.train) for data in datasets]),
        "trained": run.start is not None,
        "own": losses,
    }
    if not run.teachers:
        return partial(Supervised, run.recipe, run.groups, **options)
    log.info("The teachers embed the training crops.")
    vectors = [Embedder(folder).embed(run.paths, flip=True) for folder in run.teachers]
    targets = unit_vectors(np.hstack(vectors))
    return partial(Distilled, run.recipe, run.groups, targets, **options)


def _describe(dataset: Dataset) -> TrainingData:
    people, images = count_people(dataset.train), len(dataset.train)
    marks = [*map(content_mark, {crop.person: crop.path for crop in dataset.train}.values())]
    return TrainingData(
        name=dataset.name, terms=dataset.terms, people=people, images=images, marks=marks
    )
