"""From a model and a folder of unlabelled crops to a model for that site."""

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from passerby.experiments.runs import Run

# isort: split
import msgspec
import numpy as np

from passerby.core.errors import PasserbyError
from passerby.core.files import StrPath, content_mark
from passerby.core.folders import find_crops
from passerby.core.manifest import Manifest, TrainingData, model_folder, read_manifest
from passerby.core.progress import log
from passerby.datasets import Dataset
from passerby.datasets.names import parse_name
from passerby.datasets.reading import training_pictures
from passerby.experiments.training import on_model
from passerby.training.adaptation import Clustered
from passerby.training.loop import Trainer
from passerby.training.pictures import Pictures
from passerby.training.presets import ADAPT
from passerby.training.sampler import people_per_batch
from passerby.training.settings import override

FEWEST_CROPS = 50


def adapt(
    folder: StrPath, out: StrPath, model: StrPath | None = None, assignments: Sequence[str] = ()
) -> Manifest | None:
    """Adapt into `out`, or continue what is there. No identity label is read."""
    folder, start = Path(folder), model_folder(model)
    recipe = override(on_model(ADAPT, start), assignments)
    people_per_batch(recipe.batch, recipe.images_per_person, FEWEST_CROPS)  # fail early
    if msgspec.structs.replace(recipe.losses, id=1, pair=1) != msgspec.structs.replace(
        ADAPT.losses, id=1, pair=1
    ):
        raise PasserbyError("Adaptation has two losses: set only losses.id and losses.pair.")
    if recipe.augment.twins:
        raise PasserbyError("Twins need identity labels: leave augment.twins at 0.")
    if not folder.is_dir():
        raise PasserbyError(f"{folder} is not a folder: give a folder of crops.")
    paths = training_pictures(folder)
    if is_split := paths is not None:
        log.info("This data set has a split: only its training pictures are used.")
    if paths is None:
        paths = find_crops([folder])
    # Copies would be each other's only neighbours, and so form clusters of their own.
    paths = list({content_mark(path): path for path in paths}.values())
    if len(paths) < FEWEST_CROPS:
        raise PasserbyError(
            f"Adaptation needs at least {FEWEST_CROPS} different crops, "
            f"and {folder} has {len(paths)}."
        )
    names, cameras = np.unique(_cameras(paths, by_folder=not is_split), return_inverse=True)
    log.info(f"{len(paths):,} crops from {len(names)} camera(s).")

    run = Run(Path(out), recipe, paths, cameras, start)

    def export(trainer: Trainer, crops: Pictures) -> None:
        name, people = f"{folder.resolve().name} (unlabelled)", trainer.state.figures["clusters"]
        data = TrainingData(name=name, terms=Dataset.terms, people=int(people), images=len(paths))
        run.export(trainer, crops, [data])

    return run.complete(
        lambda: partial(Clustered, recipe, cameras), export, partial(read_manifest, run.folder)
    )


def _cameras(paths: list[Path], by_folder: bool) -> list[str]:
    """The camera in a benchmark file name, else the first folder in which the paths differ."""
    depth = len(Path(os.path.commonpath(paths)).parts)
    return [
        str(named.camera)
        if (named := parse_name(path))
        else "".join(path.parent.parts[depth:][:by_folder])
        for path in paths
    ]
