"""From data and a recipe to a scored model folder."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import passerby.export  # noqa: F401  (names a missing extra now, not after hours of training)

# isort: split
import filelock
import msgspec
import numpy as np
import torch

from passerby.core.errors import PasserbyError
from passerby.core.files import StrPath, write_bytes
from passerby.core.images import Pixels
from passerby.core.manifest import (
    MANIFEST,
    Manifest,
    TrainingData,
    check_vacant,
    model_folder,
    read_manifest,
)
from passerby.core.progress import log
from passerby.datasets import Dataset
from passerby.datasets.records import count_people
from passerby.export.folder import write_model
from passerby.jobs.calibrating import calibrate_model
from passerby.jobs.scoring import remembering, score
from passerby.models import build, parse_config
from passerby.models.weights import load_network
from passerby.pictures.curves import save_curves
from passerby.runtime.embedder import Embedder
from passerby.training.checkpoint import CHECKPOINT, read_notes
from passerby.training.crops import decode_once
from passerby.training.inference import fit_projection
from passerby.training.loop import Trainer
from passerby.training.recipe import Recipe, as_fields, flatten, override
from passerby.training.recipes import load_recipe
from passerby.training.sampler import Integers, people_per_batch


def resolve_recipe(name: str, assignments: Sequence[str], start: StrPath | None = None) -> Recipe:
    """A recipe with its changes. A model to fine-tune brings its own network."""
    recipe = load_recipe(name)
    if start is not None:
        config = parse_config(read_manifest(model_folder(start)).architecture)
        frozen = recipe.frozen if type(config) is type(recipe.model) else ()
        # A tenth of the rate, or a small data set would overwrite what the model knows.
        recipe = msgspec.structs.replace(recipe, model=config, frozen=frozen, lr=recipe.lr / 10)
    return override(recipe, assignments)


def train(
    datasets: Sequence[Dataset],
    recipe: Recipe,
    out: StrPath,
    *,
    start: StrPath | None = None,
    scored: bool = True,
) -> Manifest:
    """Train into `out`, or continue what is there. `start` is a model to fine-tune."""
    out = Path(out)
    paths = [crop.path for dataset in datasets for crop in dataset.train]
    labels = _labels(datasets)
    people_per_batch(recipe.batch, recipe.images_per_person, len(np.unique(labels)))
    parent = None if start is None else read_manifest(model_folder(start))
    identity = flatten(as_fields(recipe)) | {
        "data": _signature(paths, labels),
        "starting model": parent and parent.fingerprint,
    }
    del identity["checkpoint_seconds"]
    with _claim(out, identity):
        if not (out / MANIFEST).exists():
            torch.manual_seed(recipe.seed)
            fresh = recipe.pretrained and start is None and not (out / CHECKPOINT).exists()
            network = build(recipe.model, pretrained=fresh)
            if start is not None:
                load_network(model_folder(start), into=network)
            trainer = Trainer(recipe, network, labels, out, identity)
            crops = decode_once(paths, network.size, out)
            write_bytes(out / "recipe.json", msgspec.json.format(msgspec.json.encode(recipe)))
            trainer.run(crops)
            seen = [*(parent.training_data if parent else []), *map(_describe, datasets)]
            _finish(trainer, crops, list(dict.fromkeys(seen)))
        manifest = read_manifest(out)
        return _score(out, datasets) if scored and not manifest.scores else manifest


def _labels(datasets: Sequence[Dataset]) -> Integers:
    """Numbers from 0. The same id in two data sets is two people."""
    numbers: dict[tuple[int, str], int] = {}
    people = [(index, crop.person) for index, data in enumerate(datasets) for crop in data.train]
    return np.array([numbers.setdefault(person, len(numbers)) for person in people], np.int64)


def _signature(paths: list[Path], labels: Integers) -> str:
    """Unchanged when the data moves to another folder or machine."""
    names = os.fsencode("/".join(path.name for path in paths))
    return f"{len(paths)} images #{hashlib.sha256(names + labels.tobytes()).hexdigest()[:12]}"


@contextmanager
def _claim(out: Path, identity: dict[str, Any]) -> Iterator[None]:
    """Hold `out` for this run, unless it holds another run or model."""
    out.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(out / ".lock").acquire(blocking=False)
    except filelock.Timeout as error:
        raise PasserbyError(f"Another run is training into {out}: choose another --out.") from error
    with lock:
        if (out / CHECKPOINT).exists():
            for key, earlier in read_notes(out / CHECKPOINT)["identity"].items():
                if identity.get(key) != earlier:
                    raise PasserbyError(
                        f"{out} holds a run whose {key} is {earlier}, not {identity.get(key)}: "
                        "repeat its command to resume it, or choose another --out."
                    )
        else:
            check_vacant(out)
        yield


def _describe(dataset: Dataset) -> TrainingData:
    people, images = count_people(dataset.train), len(dataset.train)
    return TrainingData(name=dataset.name, terms=dataset.terms, people=people, images=images)


def _finish(trainer: Trainer, crops: Pixels, training_data: list[TrainingData]) -> None:
    journal, recipe = trainer.journal, trainer.recipe
    save_curves(journal.rows, recipe.name, trainer.folder / "curves.png")
    fit_projection(trainer.network, crops, trainer.hardware)
    log.info("Exporting and checking the ONNX graph.")
    write_model(
        trainer.network,
        trainer.folder,
        crops,
        architecture=msgspec.to_builtins(recipe.model),
        training_data=training_data,
        training={
            "recipe": recipe.name,
            "steps": journal.step,
            "images": journal.images,
            "minutes": round(journal.seconds / 60, 1),
            "hardware": str(trainer.hardware),
        },
    )


def _score(out: Path, datasets: Sequence[Dataset]) -> Manifest:
    embedder = Embedder(out)
    manifest, embed = embedder.manifest, remembering(embedder.embed)
    for dataset in datasets:
        log.info(f"Scoring on {dataset.name}.")
        try:
            name = f"{dataset.name} (held-out people)" if dataset.held_out else dataset.name
            manifest.scores[name] = score(dataset, embed).as_dict()
            if manifest.calibration is None:
                calibration = calibrate_model(dataset, embed)
                manifest = msgspec.structs.replace(manifest, calibration=calibration)
        except PasserbyError as error:  # the model is good, however little there is to test it on
            log.warning(f"The model is saved, but not fully measured. {error}")
    manifest.save(out)
    return manifest
