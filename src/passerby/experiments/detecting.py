"""From pictures with boxes to a detector's model folder, with its score and threshold."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from passerby.experiments.runs import Run

# isort: split
import msgspec
import numpy as np

from passerby.core.boxes import Array, Detections, as_xywh
from passerby.core.images import as_pixels
from passerby.core.manifest import Manifest, TrainingData, read_manifest
from passerby.core.progress import log, track
from passerby.datasets import Dataset
from passerby.datasets.scenes import Scene, Scenes
from passerby.evaluation.detection import LOWEST_CONFIDENCE, DetectionScores, score_detections
from passerby.experiments.resuming import Plan
from passerby.training.detection import Detection
from passerby.training.loop import Trainer
from passerby.training.mosaic import Mosaics
from passerby.training.pictures import Pictures
from passerby.video.detector import Detector

CALIBRATION_SCENES = 100  # two are drawn for each of up to this many pictures
UNMEASURED_THRESHOLD = 0.4
FEWEST_PEOPLE = 50  # to measure a threshold on


def train_detector(
    datasets: Sequence[Scenes], plan: Plan, out: Path, scored: bool = True
) -> Manifest | None:
    """Train into `out`, or continue what is there."""
    recipe, start = plan.recipe, plan.start
    scenes = [scene for data in datasets for scene in data.train]
    boxes = [scene.boxes for scene in scenes]
    labels = np.concatenate([[len(b), *(b * 1e5).round().flat] for b in boxes]).astype(np.int64)
    run = Run(out, recipe, [scene.path for scene in scenes], labels, start, command=plan.command)

    def export(trainer: Trainer, pictures: Pictures) -> None:
        mosaics = Mosaics(boxes, recipe.model.size, recipe.augment)
        random = np.random.default_rng(recipe.seed)
        samples = [mosaics.draw(pictures, random)[0] for _ in scenes[:CALIBRATION_SCENES] * 2]
        threshold = read_manifest(start).threshold if start else UNMEASURED_THRESHOLD
        run.export(trainer, samples, [*map(_describe, datasets)], int8=True, threshold=threshold)

    return run.complete(
        lambda: partial(Detection, recipe, boxes),
        export,
        lambda: _measured(out, datasets) if scored else read_manifest(out),
    )


def _measured(folder: Path, datasets: Sequence[Scenes]) -> Manifest:
    manifest = read_manifest(folder)
    if manifest.scores:
        return manifest
    log.info("Measuring the detector on the held-out pictures.")
    held_out = [scene for data in datasets for scene in data.held_out]
    scores = measure_detector(folder, held_out)
    name = f"{', '.join(data.name for data in datasets)} (held-out pictures)"
    manifest.scores[name] = scores._asdict()
    if sum(len(scene.boxes) for scene in held_out) >= FEWEST_PEOPLE:
        manifest = msgspec.structs.replace(manifest, threshold=scores.threshold)
    else:
        log.info(f"With under {FEWEST_PEOPLE} people held out, the threshold stays.")
    manifest.save(folder)
    return manifest


def measure_detector(folder: Path, scenes: Sequence[Scene]) -> DetectionScores:
    detector = Detector(folder, threshold=LOWEST_CONFIDENCE)

    def compared(scene: Scene) -> tuple[Detections, Array]:
        pixels = as_pixels(scene.path)
        return detector(pixels), as_xywh(scene.boxes * (pixels.shape[1::-1] * 2))

    return score_detections(map(compared, track(scenes, "Detecting", len(scenes))))


def _describe(data: Scenes) -> TrainingData:
    people = sum(len(scene.boxes) for scene in data.train)
    return TrainingData(name=data.name, terms=Dataset.terms, people=people, images=len(data.train))
