"""`passerby.adapt`, which the command line calls too."""

import shlex
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from passerby.experiments.resuming import joined_changes, plan_run
from passerby.experiments.runs import Run

# isort: split
import numpy as np
import torch
from msgspec.structs import replace

from passerby.core.errors import PasserbyError
from passerby.core.files import StrPath
from passerby.core.manifest import UNLABELLED, TrainingData, read_manifest, read_weights
from passerby.core.outputs import run_folder
from passerby.core.progress import log
from passerby.core.sampling import evenly
from passerby.datasets import Dataset
from passerby.evaluation.calibrating import store_calibration
from passerby.experiments.exporting import CALIBRATION_CROPS
from passerby.experiments.site_size import FEWEST_CROPS, is_folder_site
from passerby.experiments.sites import folder_run, gallery_run
from passerby.experiments.training import Trained
from passerby.gallery.gallery import Gallery
from passerby.gallery.reindexing import THUMBNAILS_QUESTION
from passerby.retrieval.clustering import Evidence
from passerby.retrieval.judging import estimate_calibration
from passerby.runtime.embedder import Embedder
from passerby.training.adaptation import ADAPT, Clustered
from passerby.training.checkpoint import CHECKPOINT, read_notes, save_checkpoint, snapshot
from passerby.training.inference import PROJECTION_CROPS, describe
from passerby.training.loop import Trainer
from passerby.training.pictures import Pictures
from passerby.training.sampler import people_per_batch
from passerby.training.settings import Changes, Recipe

FEWEST_TO_REFIT = 500  # crops; with fewer, the starting model's projection stays


@dataclass(frozen=True)
class Adapted(Trained):
    """A finished adaptation. It stands for its folder wherever a model or a path is wanted."""

    improved: bool  # if not, the folder holds a copy of the starting model
    moved: bool  # whether the gallery now has this model


def adapt(
    source: StrPath,
    out: StrPath,
    *,
    model: StrPath | None = None,
    move: bool | Callable[[str], bool] = False,
    overwrite: bool = False,
    settings: Changes = (),
    **keywords: Any,
) -> Adapted | None:
    """Improve a model at a site, with no labels. The same call again resumes the run.

    Args:
        source: A gallery's file or URL, or a folder of crops whose sub-folders are cameras.
        out: The run's folder, which ends as a model folder.
        model: The model to start from. Without it, the gallery's own, or else the default one.
        move: Whether to move the gallery to an improved model, from thumbnails where its sources
            are gone. A function is asked, with the question.
        overwrite: Replace a recipe.json or a log of yours that is in the way.
        settings: Changes to the recipe, as "KEY=VALUE" texts or as values by key.
        **keywords: More changes, such as `minutes=10`.

    Returns:
        The model's `folder` and `manifest`, whether it `improved` on the starting model, and
        whether the gallery was `moved`. Under `torchrun`, every process but the first gets None.

    Example:
        >>> adapted = adapt("site.gallery", "runs/site", minutes=10, move=True)
    """
    out, is_folder = Path(out), is_folder_site(str(source))
    changes = joined_changes(settings, keywords)
    with nullcontext() if is_folder else Gallery(source, model, create=False) as gallery:
        if gallery is not None and model is None:
            with gallery.transactions.reading() as stored:
                gallery.transactions.check_model(stored)
            model = gallery.embedder.folder
            if model.resolve() == out.resolve():
                log.info("The gallery has this model. To adapt it again, choose another --out.")
                return Adapted(out, read_manifest(out), improved=True, moved=True)
        plan = plan_run(out, ADAPT, changes, model or "default")
        assert plan.start
        start = read_manifest(plan.start)
        read_weights(plan.start, start)  # fail before any footage is read
        _check_recipe(plan.recipe)
        with run_folder(out, overwrite=overwrite):
            if gallery is None:
                name, (run, evidence) = Path(source).resolve(), folder_run(Path(source), plan, out)
            else:
                name, (run, evidence) = Path(gallery.name), gallery_run(gallery, plan, out)
            manifest = run.complete(
                lambda: partial(Clustered, plan.recipe, evidence),
                partial(_conclude, run, evidence, name.name),
                partial(read_manifest, out),
            )
    if manifest is None:
        return None
    if manifest.fingerprint == start.fingerprint:
        log.warning(
            f"Held-out crops show no clear gain, so the starting model is kept, and {out} "
            "holds a copy of it. More people and more cameras give it more to learn from."
        )
        return Adapted(out, manifest, improved=False, moved=False)
    log.info(f"The model is in {out}." + f" Use it with --model {out}." * is_folder)
    agrees = move if callable(move) else lambda _: bool(move)
    return Adapted(out, manifest, True, not is_folder and _offer_move(source, out, agrees))


def _check_recipe(recipe: Recipe) -> None:
    people_per_batch(recipe.batch, recipe.images_per_person, FEWEST_CROPS)
    others = replace(recipe.losses, id=1, pair=1) != replace(ADAPT.losses, id=1, pair=1)
    if others or recipe.own_losses:
        raise PasserbyError("Adaptation has two losses: set only losses.id and losses.pair.")
    if recipe.augment.twins:
        raise PasserbyError("Twins need identity labels: leave augment.twins at 0.")


def _conclude(
    run: Run, evidence: Evidence, name: str, trainer: Trainer, pictures: Pictures
) -> None:
    """Write the best model that the run met, which may be the one that it started from."""
    objective, network, crops = trainer.objective, trainer.network, np.asarray(pictures)
    assert isinstance(objective, Clustered) and run.start
    # People's vectors would outlive their erasure here, and only further training needs them.
    objective.memory = objective.memory[:0]
    checkpoint = run.folder / CHECKPOINT
    save_checkpoint(checkpoint, snapshot(trainer.modules, []), read_notes(checkpoint))

    vectors, people = objective.settle(network, partial(describe, network, crops, trainer.hardware))
    start, measured_on = read_manifest(run.start), f"{name} (estimated without labels)"
    if objective.keeps_start:
        calibration = start.calibration or estimate_calibration(
            Embedder(run.start).embed(crops), people, measured_on
        )
        store_calibration(calibration, run.start, run.folder)
        return
    descriptors = torch.from_numpy(vectors).to(trainer.hardware.device)
    same_projection = start.architecture.get("dimensions") == run.recipe.model.dimensions
    if network.projection is not None and (len(crops) >= FEWEST_TO_REFIT or not same_projection):
        sample, sightings = evenly(crops, PROJECTION_CROPS), np.c_[people, evidence.cameras]
        network.projection.fit(descriptors[sample], torch.from_numpy(sightings[sample]))
    calibration = estimate_calibration(
        network.finish(descriptors).cpu().numpy(), people, measured_on
    )
    before, after = objective.clarities[[0, objective.chosen]].tolist()
    log.info(f"Clarity on held-out crops went from {before:.2f} to {after:.2f}.")
    data = TrainingData(
        name=name + UNLABELLED,
        terms=Dataset.terms,
        people=int(people.max()) + 1,
        images=len(crops),
    )
    some = crops[evenly(crops, CALIBRATION_CROPS)]
    export = partial(run.export, trainer, some, [data], calibration=calibration)
    try:
        export(int8=start.precision == "int8")
    except PasserbyError:
        if start.precision != "int8":
            raise
        log.warning("8 bits would change this model's vectors too much, so it is slower, in fp32.")
        export()


def _offer_move(location: StrPath, out: Path, agrees: Callable[[str], bool]) -> bool:
    with Gallery(location, out, create=False) as gallery:
        if gallery.fingerprint == gallery.embedder.manifest.fingerprint:
            return True
        command = f"passerby reindex {shlex.quote(gallery.name)} --model {shlex.quote(str(out))}"
        if not agrees(f"Move {gallery.name} to it? This embeds {len(gallery):,} sightings again."):
            log.info(f"The gallery is unchanged. To move it to this model: `{command}`.")
            return False
        try:
            gallery.reindex(lambda count: agrees(THUMBNAILS_QUESTION.format(count)))
        except PasserbyError as error:
            raise PasserbyError(
                f"{error} The model is saved: move to it with `{command}`."
            ) from error
    log.info(f"The gallery now has this model, and needs no --model. Keep the folder {out}.")
    return True
