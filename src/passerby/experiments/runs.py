"""A run's folder: claimed by one run, trained into, and ended as a model folder."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import passerby.export  # noqa: F401  (names a missing extra now, not after hours of training)

# isort: split
import filelock
import msgspec
import numpy as np
import torch
from torch import nn

from passerby.core.errors import PasserbyError
from passerby.core.files import content_mark, write_bytes
from passerby.core.folders import RUN_LOCK
from passerby.core.images import ImageLike
from passerby.core.manifest import MANIFEST, Manifest, TrainingData, check_vacant, read_manifest
from passerby.core.outputs import run_folder
from passerby.core.progress import log
from passerby.datasets import Crop
from passerby.experiments.resuming import Command, read_begun, refuse_changes, run_settings
from passerby.experiments.validating import Validation
from passerby.export.folder import write_model
from passerby.models import build
from passerby.models.detector import DetectorNet
from passerby.models.weights import load_network
from passerby.training.board import require_tensorboard
from passerby.training.checkpoint import CHECKPOINT
from passerby.training.distributed import join_processes
from passerby.training.loop import MakeObjective, Trainer
from passerby.training.pictures import Pictures, decode_crops, decode_scenes
from passerby.training.sampler import Integers
from passerby.training.settings import Recipe
from passerby.visualisation.curves import save_curves

Result = TypeVar("Result")

FEWEST_TO_REFIT = 2000  # with fewer crops seen, the starting model's projection is the better one


@dataclass(frozen=True)
class Run:
    folder: Path
    recipe: Recipe
    paths: Sequence[Path]
    groups: Integers  # each picture's person, its camera when adapting, or a detector's boxes
    start: Path | None = None  # a model folder to take the weights from
    teachers: Sequence[Path] = ()  # model folders
    command: Command = field(default_factory=Command)  # from `plan_run`
    held_out: Sequence[Sequence[Crop]] = ()  # to score during training, so never a test set's
    module: nn.Module | None = None  # the user's own network, unless it is registered

    @cached_property
    def inputs(self) -> dict[str, Any]:
        """Known by their content, so that a run survives a move to another machine."""
        return {
            "data": self._data_mark(),
            "starting model": self.start and read_manifest(self.start).fingerprint,
            "teacher": [read_manifest(folder).fingerprint for folder in self.teachers],
        }

    def _data_mark(self) -> str:
        contents = "".join(map(content_mark, self.paths)).encode()
        digest = hashlib.sha256(contents + self.groups.tobytes()).hexdigest()
        return f"{len(self.paths)} images #{digest[:12]}"

    def _crops(self) -> Sequence[ImageLike]:
        return self.paths

    @property
    def identity(self) -> dict[str, Any]:
        """What must be the same for a run to resume."""
        return run_settings(self.recipe) | self.inputs

    def complete(
        self,
        objective: Callable[[], MakeObjective],
        conclude: Callable[[Trainer, Pictures], object],
        result: Callable[[], Result],
        last_file: str = MANIFEST,
    ) -> Result | None:
        """Claim the folder, train and `conclude` unless `last_file` is there, and give the result.

        Only the leading process concludes and gets a result.
        """
        processes = join_processes()
        with self._claimed():
            if not processes.agree((self.folder / last_file).exists()):
                trained = self._fit(objective())
                if processes.leads:
                    conclude(*trained)
            elif self.module is not None:  # which the caller expects to find trained
                load_network(self.folder, into=build(self.recipe.model, module=self.module))
            return result() if processes.leads else None

    @contextmanager
    def _claimed(self) -> Iterator[None]:
        """Hold the folder, unless it holds another run or model."""
        if any(path.is_relative_to(self.folder) for path in self.paths[:1]):
            raise PasserbyError(f"{self.folder} holds the data: give the run a folder of its own.")
        if not join_processes().leads:
            self.folder.mkdir(parents=True, exist_ok=True)
            yield
            return
        with run_folder(self.folder):
            try:
                lock = filelock.FileLock(self.folder / RUN_LOCK).acquire(blocking=False)
            except filelock.Timeout as error:
                raise PasserbyError(
                    f"Another run is using {self.folder}: choose another --out."
                ) from error
            with lock:
                self._check_same_run()
                yield

    def _check_same_run(self) -> None:
        if begun := read_begun(self.folder):
            refuse_changes(self.folder, begun.inputs, self.inputs)
            stored, asked = run_settings(begun.recipe), run_settings(self.recipe)
            refuse_changes(self.folder, stored | dict.fromkeys(asked.keys() - stored), asked)
        else:
            check_vacant(self.folder)

    def _fit(self, objective: MakeObjective) -> tuple[Trainer, Pictures]:
        recipe, folder = self.recipe, self.folder
        if recipe.tensorboard:
            require_tensorboard()
        torch.manual_seed(recipe.seed)
        fresh = self.start is None and not (folder / CHECKPOINT).exists()
        network = build(recipe.model, pretrained=recipe.pretrained and fresh, module=self.module)
        same_projection = False
        if self.start is not None:
            dimensions = read_manifest(self.start).architecture.get("dimensions")
            same_projection = dimensions == recipe.model.dimensions
            load_network(self.start, into=network, keep_projection=same_projection)
        identity = self.identity | {"command": msgspec.to_builtins(self.command)}
        trainer = Trainer(recipe, network, objective, folder, identity)
        pictures: Pictures = (
            decode_scenes(self.paths, folder)
            if isinstance(network, DetectorNet)
            else decode_crops(self._crops(), network.size, folder)
        )
        if trainer.processes.leads:
            write_bytes(folder / "recipe.json", msgspec.json.format(msgspec.json.encode(recipe)))
        scoring = self.held_out and recipe.score_every and trainer.processes.leads
        trainer.run(pictures, Validation(self.held_out, network.size, folder) if scoring else None)
        if trainer.processes.leads:
            seen = min(len(pictures), trainer.state.images)
            if not same_projection or seen >= FEWEST_TO_REFIT:
                trainer.objective.finish(trainer.step, pictures)
            save_curves(trainer.state.rows, recipe.name, folder / "curves.png")
        return trainer, pictures

    def export(
        self, trainer: Trainer, crops: Pictures, data: list[TrainingData], **options: Any
    ) -> Manifest:
        """`options` go to `write_model`."""
        log.info("Exporting and checking the ONNX graph.")
        # What a model learns from another carries that one's terms, and spoils the same tests.
        sources = [*filter(None, [self.start]), *self.teachers]
        every = [d for source in sources for d in read_manifest(source).training_data] + data
        with _explaining_export():
            return write_model(
                trainer.network,
                self.folder,
                np.asarray(crops),
                **options,
                architecture=msgspec.to_builtins(self.recipe.model),
                training_data=[d for index, d in enumerate(every) if d not in every[:index]],
                training={
                    "recipe": self.recipe.name,
                    "steps": trainer.state.step,
                    "images": trainer.state.images,
                    "minutes": round(trainer.state.seconds / 60, 1),
                    "hardware": "; ".join(trainer.state.hardware) or str(trainer.hardware),
                    "processes": trainer.processes.size,
                },
            )


@contextmanager
def _explaining_export() -> Iterator[None]:
    try:
        yield
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().splitlines()[0]
        raise PasserbyError(
            f"PyTorch cannot export the network to ONNX ({cause}). The training is kept: "
            "change that code, and repeat the call."
        ) from error
