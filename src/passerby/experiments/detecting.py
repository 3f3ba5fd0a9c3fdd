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
from passerby.core.manifest import MANIFEST, Manifest, TrainingData, read_manifest
from passerby.core.progress import log, track
from passerby.datasets import Dataset
from passerby.datasets.scenes import Scene, Scenes
from passerby.evaluation.detection import LOWEST_CONFIDENCE, DetectionScores, score_detections
from passerby.training.detection import Detection
from passerby.training.distributed import join_processes
from passerby.training.mosaic import Mosaics
from passerby.training.settings import Recipe
from passerby.video.detector import Detector

CALIBRATION_SCENES = 100  # two are drawn for each of up to this many pictures
UNMEASURED_THRESHOLD = 0.4
FEWEST_PEOPLE = 50  # to measure a threshold on


def train_detector(
    datasets: Sequence[Scenes], recipe: Recipe, out: Path, start: Path | None, scored: bool = True
) -> Manifest | None:
    """Train into `out`, or continue what is there. `start` is a detector to fine-tune."""
    scenes = [scene for data in datasets for scene in data.train]
    boxes = [scene.boxes for scene in scenes]
    labels = np.concatenate([[len(b), *(b * 1e5).round().flat] for b in boxes]).astype(np.int64)
    run, processes = Run(out, recipe, [s.path for s in scenes], labels, start), join_processes()
    with run.claimed():
        if not processes.agree((out / MANIFEST).exists()):
            trainer, pictures = run.fit(partial(Detection, recipe, boxes))
            if processes.leads:
                mosaics = Mosaics(boxes, recipe.model.size, recipe.augment)
                random = np.random.default_rng(recipe.seed)
                samples = [
                    mosaics.draw(pictures, random)[0] for _ in scenes[:CALIBRATION_SCENES] * 2
                ]
                threshold = read_manifest(start).threshold if start else UNMEASURED_THRESHOLD
                described = [*map(_describe, datasets)]
                run.export(trainer, samples, described, int8=True, threshold=threshold)
        if not processes.leads:
            return None
        manifest = read_manifest(out)
        if scored and not manifest.scores:
            log.info("Measuring the detector on the held-out pictures.")
            held_out = [scene for data in datasets for scene in data.held_out]
            scores = measure_detector(out, held_out)
            name = f"{', '.join(data.name for data in datasets)} (held-out pictures)"
            manifest.scores[name] = scores._asdict()
            if sum(len(scene.boxes) for scene in held_out) >= FEWEST_PEOPLE:
                manifest = msgspec.structs.replace(manifest, threshold=scores.threshold)
            else:
                log.info(f"With under {FEWEST_PEOPLE} people held out, the threshold stays.")
            manifest.save(out)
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
