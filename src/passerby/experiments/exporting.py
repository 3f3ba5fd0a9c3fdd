"""A model folder to a new one with a fresh, optionally 8-bit, graph."""

from pathlib import Path

import passerby.export  # noqa: F401  (names a missing extra before anything imports torch)

# isort: split
import numpy as np

from passerby.core.errors import PasserbyError
from passerby.core.files import StrPath
from passerby.core.folders import find_crops
from passerby.core.images import ImageLike, load_crop
from passerby.core.manifest import Manifest, check_vacant, model_folder, read_manifest
from passerby.core.progress import log
from passerby.core.sampling import evenly
from passerby.datasets import read_dataset
from passerby.datasets.drawn import draw_crop
from passerby.evaluation.calibrating import measure
from passerby.export.folder import write_model
from passerby.models.weights import load_network
from passerby.runtime.embedder import Embedder

CALIBRATION_CROPS = 300
FEW_CROPS = 100


def export_model(
    model: StrPath,
    out: Path,
    int8: bool = False,
    crops: Path | None = None,
    data: Path | None = None,
    flip: bool = False,
) -> Manifest:
    folder = model_folder(model)
    source = read_manifest(folder)
    if source.threshold is not None:
        raise PasserbyError(f"{folder} is a detector, whose training already ends with its export.")
    check_vacant(out)
    dataset = data and read_dataset(data)
    pictures: list[ImageLike]
    if crops:
        paths = find_crops([crops])
        pictures = [*paths[evenly(paths, CALIBRATION_CROPS)]]
        if int8 and len(paths) < FEW_CROPS:
            log.warning(
                f"The 8-bit ranges are set from only {len(paths)} crop(s), so others "
                f"may fit them less well: give {FEW_CROPS} or more."
            )
    elif int8:
        raise PasserbyError("--int8 sets its ranges from real pictures: give --crops FOLDER.")
    else:
        pictures = [draw_crop(person, camera=person) for person in range(7)]
    network = load_network(folder)
    newly_mirrored = flip and not network.mirror
    same_output = source.precision == "fp32" and not int8 and not newly_mirrored
    network.mirror |= flip
    manifest = write_model(
        network,
        out,
        np.stack([load_crop(picture, source.input_size) for picture in pictures]),
        int8=int8,
        architecture=source.architecture | {"mirror": network.mirror},
        training_data=source.training_data,
        training=source.training,
        # Scores belong to the graph that they were measured with.
        scores=source.scores if same_output else {},
        calibration=None if newly_mirrored else source.calibration,
    )
    if dataset:
        manifest = measure(out, [dataset], Embedder(out).embed, recalibrate=True)
    if source.calibration and not manifest.calibration:
        log.info("Mirroring moves the scores, so the threshold is dropped: `calibrate` sets one.")
    return manifest
