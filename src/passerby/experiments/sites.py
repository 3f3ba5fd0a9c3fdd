"""A site's unlabelled crops, from a folder or from a gallery, as a run to adapt on."""

import hashlib
import os
import re
from dataclasses import dataclass
from pathlib import Path

from passerby.experiments.resuming import Plan, read_begun
from passerby.experiments.runs import Run

# isort: split
import numpy as np

from passerby.core.files import content_mark
from passerby.core.folders import find_crops
from passerby.core.images import Pixels
from passerby.core.progress import log
from passerby.datasets.names import parse_name
from passerby.datasets.reading import training_pictures
from passerby.experiments.site_size import check_enough
from passerby.gallery.examples import Examples, read_examples
from passerby.gallery.gallery import Gallery
from passerby.retrieval.clustering import Evidence


def folder_run(folder: Path, plan: Plan, out: Path) -> tuple[Run, Evidence]:
    paths = training_pictures(folder)
    if is_split := paths is not None:
        log.info("This data set has a split: only its training pictures are used.")
    if paths is None:
        paths = find_crops([folder])
    # Copies would be each other's only neighbours, and so form clusters of their own.
    paths = list({content_mark(path): path for path in paths}.values())
    check_enough(len(paths), folder)
    names, cameras = np.unique(_cameras(paths, by_folder=not is_split), return_inverse=True)
    log.info(f"{len(paths):,} crops from {len(names)} camera(s).")
    run = Run(out, plan.recipe, paths, cameras, plan.start, command=plan.command)
    return run, Evidence.of_cameras(cameras)


def gallery_run(gallery: Gallery, plan: Plan, out: Path) -> tuple[Run, Evidence]:
    begun = read_begun(out)
    stated = begun and re.search(r"up to sighting (\d+)", begun.inputs["data"])
    last_id = int(stated[1]) if stated else None
    examples = read_examples(gallery.transactions, plan.recipe.model.size, last_id)
    crops, evidence, _ = examples
    check_enough(len(crops), gallery.name)
    log.info(
        f"{len(crops):,} crops from {len(np.unique(evidence.cameras))} camera(s), in "
        f"{len(np.unique(evidence.tracks)):,} sighting(s) or saved people. "
        f"{len(evidence.strangers):,} pair(s) of those are known to be two people."
    )
    run = _GalleryRun(
        out, plan.recipe, [], evidence.cameras, plan.start, command=plan.command, examples=examples
    )
    return run, evidence


@dataclass(frozen=True, kw_only=True)
class _GalleryRun(Run):
    """Its crops have no files, so that none outlives the process."""

    examples: Examples

    def _data_mark(self) -> str:
        crops, evidence, last_id = self.examples
        digest = hashlib.sha256(evidence.cameras.tobytes())
        for crop in crops:
            digest.update(crop.tobytes())
        return f"{len(crops)} crops up to sighting {last_id} #{digest.hexdigest()[:12]}"

    def _crops(self) -> list[Pixels]:
        return self.examples.crops


def _cameras(paths: list[Path], by_folder: bool) -> list[str]:
    """The camera in a benchmark file name, else the first folder in which the paths differ."""
    depth = len(Path(os.path.commonpath(paths)).parts)
    return [
        str(named.camera)
        if (named := parse_name(path))
        else "".join(path.parent.parts[depth:][:by_folder])
        for path in paths
    ]
