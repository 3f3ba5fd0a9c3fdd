"""From labelled data and a recipe to a scored model folder."""

import dataclasses
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal

from passerby.experiments.runs import Run

# isort: split
import msgspec
import numpy as np

from passerby.core.files import StrPath, content_mark
from passerby.core.manifest import DETECTOR, Manifest, TrainingData, read_manifest
from passerby.core.progress import log
from passerby.datasets import Dataset
from passerby.datasets.records import count_people
from passerby.evaluation.calibrating import measure
from passerby.experiments.resuming import Plan, plan_run
from passerby.experiments.resuming import on_model as on_model
from passerby.retrieval.similarity import unit_vectors
from passerby.runtime.embedder import Embedder
from passerby.training.distillation import Distilled
from passerby.training.loop import MakeObjective
from passerby.training.objective import Supervised
from passerby.training.presets import RECIPES, load_recipe
from passerby.training.sampler import Integers, people_per_batch
from passerby.training.settings import Changes

FINE_TUNING_RATE = 0.2  # of the recipe's, or a small data set would overwrite what a model knows


def plan_training(
    out: Path,
    name: str,
    changes: Changes = (),
    model: StrPath | None = None,
    teachers: Sequence[StrPath] = (),
) -> Plan:
    """`name` is a recipe's, or a recipe file's. `model` is one to fine-tune."""
    recipe, named = load_recipe(name), name in RECIPES
    if recipe.name == "detector" and model in (None, "default"):
        model = DETECTOR
    if model is not None and named:
        recipe = msgspec.structs.replace(recipe, lr=recipe.lr * FINE_TUNING_RATE)
    return plan_run(out, recipe, changes, model, teachers, named=named)


def supervised_run(datasets: Sequence[Dataset], plan: Plan, out: Path) -> Run:
    labels, recipe = numbered(datasets, "person"), plan.recipe
    people_per_batch(recipe.batch, recipe.images_per_person, len(np.unique(labels)))  # fail early
    paths = [crop.path for data in datasets for crop in data.train]
    return Run(out, recipe, paths, labels, plan.start, plan.teachers, plan.command)


def numbered(datasets: Sequence[Dataset], field: Literal["person", "camera"]) -> Integers:
    """From 0. The same name in two data sets is two people, or two cameras."""
    numbers: dict[tuple[int, str | None], int] = {}
    names = [(n, getattr(crop, field)) for n, data in enumerate(datasets) for crop in data.train]
    return np.array([numbers.setdefault(name, len(numbers)) for name in names], np.int64)


def train(
    datasets: Sequence[Dataset], plan: Plan, out: Path, scored: bool = True
) -> Manifest | None:
    """Train into `out`, or continue what is there.

    Under `torchrun`, every process but the first returns None.
    """
    run = supervised_run(datasets, plan, out)
    names = [dataset.name for dataset in datasets]
    datasets = [
        dataclasses.replace(data, name=f"{data.name} {n}") if names.count(data.name) > 1 else data
        for n, data in enumerate(datasets, start=1)
    ]

    def measured() -> Manifest:
        manifest = read_manifest(run.folder)
        if manifest.scores or not scored:
            return manifest
        return measure(run.folder, datasets, Embedder(run.folder).embed)

    return run.complete(
        partial(objective_of, run, datasets),
        lambda trainer, crops: run.export(trainer, crops, [*map(_describe, datasets)]),
        measured,
    )


def objective_of(run: Run, datasets: Sequence[Dataset]) -> MakeObjective:
    options: dict[str, Any] = {
        "cameras": numbered(datasets, "camera"),
        "data_sets": np.repeat(np.arange(len(datasets)), [len(data.train) for data in datasets]),
        "trained": run.start is not None,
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
