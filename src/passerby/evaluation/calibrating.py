"""A model's "same person" threshold, from a data set's test people."""

from collections.abc import Sequence
from pathlib import Path

import msgspec
import numpy as np

from passerby.core.errors import PasserbyError
from passerby.core.files import write_bytes
from passerby.core.manifest import (
    BUNDLED,
    WEIGHTS,
    Calibration,
    Manifest,
    check_vacant,
    read_graph,
    read_manifest,
    read_weights,
    write_graph,
)
from passerby.core.progress import log
from passerby.core.sampling import evenly
from passerby.datasets import Dataset
from passerby.evaluation.scoring import Embed, remembering, score
from passerby.retrieval.calibration import MOST_PICTURES, calibrate

FALSE_MATCH_RATE = 0.001


def calibrate_model(dataset: Dataset, embed: Embed, rate: float = FALSE_MATCH_RATE) -> Calibration:
    trained_on = {crop.person for crop in dataset.train} if dataset.shares_ids else set()
    # Distractors have no identity: two of them may be one person, or no person.
    queried = {crop.person for crop in dataset.query} - trained_on
    crops = [c for c in dict.fromkeys(dataset.query + dataset.gallery) if c.person in queried]
    if not crops:
        raise PasserbyError(
            f"{dataset.name} has no test people outside its training set to calibrate on: "
            "add some, or for data without a split give --holdout 1."
        )
    crops = crops[evenly(crops, MOST_PICTURES)]
    people, cameras = (
        np.unique(labels, return_inverse=True)[1]
        for labels in ([crop.person for crop in crops], [str(crop.camera) for crop in crops])
    )
    return calibrate(embed([crop.path for crop in crops]), people, cameras, rate, dataset.name)


def store_calibration(calibration: Calibration, model: Path, copy: Path | None) -> None:
    if copy is None and model.parent == BUNDLED:
        log.info("Not stored: give --out FOLDER for a copy of the bundled model that has it.")
        return
    manifest = read_manifest(model)
    if copy is not None:
        check_vacant(copy)
        if (model / WEIGHTS).exists():
            write_bytes(copy / WEIGHTS, read_weights(model, manifest))
        write_graph(copy, manifest, read_graph(model, manifest))
    msgspec.structs.replace(manifest, calibration=calibration).save(copy or model)
    log.info(f"Stored in {copy or model}.")


def measure(
    folder: Path, datasets: Sequence[Dataset], embed: Embed, recalibrate: bool = False
) -> Manifest:
    """Write a new model's scores into its manifest, and a threshold from the first set that can."""
    manifest, embed = read_manifest(folder), remembering(embed)
    calibration = None if recalibrate else manifest.calibration
    for dataset in datasets:
        log.info(f"Scoring on {dataset.name}.")
        try:
            name = f"{dataset.name} (held-out people)" if dataset.held_out else dataset.name
            manifest.scores[name] = score(dataset, embed).as_dict()
            if calibration is None:
                calibration = calibrate_model(dataset, embed)
                manifest = msgspec.structs.replace(manifest, calibration=calibration)
        except PasserbyError as error:  # the model is good, however little there is to test it on
            log.warning(f"The model is saved, but not fully measured. {error}")
    manifest.save(folder)
    return manifest
