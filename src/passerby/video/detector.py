"""People in a frame, from a `transformers` detection model run on OpenVINO."""

import warnings
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from passerby.core.errors import PasserbyError, require_extra

require_extra("video", "torch", "transformers")

import numpy as np
import openvino
import torch
import transformers
from PIL import Image

from passerby.core.boxes import Detections, overlaps
from passerby.core.hub import cached_first
from passerby.core.images import Pixels
from passerby.core.progress import log
from passerby.runtime.engine import number_format
from passerby.video.detections import SURE
from passerby.video.frames import Frame

DEFAULT_DETECTOR = "ustc-community/dfine-nano-coco"
LOOKS_PER_SECOND = 5
LOWEST_CONFIDENCE = 0.3
DUPLICATE_OVERLAP = 0.7
STILL_WIDTH, STILL_CHANGE = 192, 12  # a scene is still if no grey level at this width changes more


class _Outputs(torch.nn.Module):
    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, pixels: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        outputs = self.model(pixel_values=pixels)
        return outputs.logits, outputs.pred_boxes


class Detector:
    """A model by its name on huggingface.co or its folder. It loads when a frame first needs it."""

    def __init__(self, name: str | None = None) -> None:
        self.fingerprint = self.name = name or DEFAULT_DETECTOR
        self.threshold = SURE
        self._compiled: dict[tuple[int, ...], Any] = {}

    @cached_property
    def _loaded(self) -> tuple[Any, Any, list[int]]:
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        try:
            processor, (model, loading) = cached_first(self._read)
        except (OSError, ValueError, RuntimeError) as error:
            absent = isinstance(error, OSError) and not Path(self.name).exists()
            cause = "it is not a folder, and its download failed" if absent else str(error)
            raise PasserbyError(
                f"Cannot load the detector {self.name} ({cause.splitlines()[0]}): give another "
                "--detector, such as facebook/detr-resnet-50, or boxes with --detections FILE."
            ) from error
        labels = model.config.id2label.items()
        people = [
            int(number) for number, name in labels if name.lower() in ("person", "pedestrian")
        ]
        if loading["missing_keys"] or not people:
            lack = "some of its weights" if people else "a class called person"
            raise PasserbyError(
                f"The detector {self.name} lacks {lack}: choose another --detector."
            )
        return processor, model.eval(), people

    def _read(self) -> tuple[Any, Any]:
        return (
            transformers.AutoImageProcessor.from_pretrained(self.name, trust_remote_code=False),
            transformers.AutoModelForObjectDetection.from_pretrained(
                self.name,
                trust_remote_code=False,
                use_safetensors=True,
                output_loading_info=True,
                attn_implementation="eager",
            ),
        )

    def __call__(self, picture: Pixels) -> Detections:
        """The people in one picture, from left to right."""
        processor, model, people = self._loaded
        pixels = processor(images=Image.fromarray(picture), return_tensors="pt")["pixel_values"]
        if pixels.shape not in self._compiled:
            log.info(f"Compiling {self.name} for this processor.")
            with warnings.catch_warnings(action="ignore"), torch.no_grad():
                graph = openvino.convert_model(
                    _Outputs(model), example_input=pixels, input=list(pixels.shape)
                )
            settings = {"INFERENCE_PRECISION_HINT": number_format("auto")}
            self._compiled = {pixels.shape: openvino.compile_model(graph, "CPU", settings)}
        logits, corners = map(
            torch.from_numpy, self._compiled[pixels.shape](pixels.numpy()).to_tuple()
        )
        [found] = processor.post_process_object_detection(
            SimpleNamespace(logits=logits, pred_boxes=corners),
            LOWEST_CONFIDENCE,
            [picture.shape[:2]],
        )
        boxes = torch.column_stack([found["boxes"], found["scores"]]).double().numpy()
        boxes = boxes[np.isin(found["labels"].numpy(), people)]
        boxes[:, 2:4] -= boxes[:, :2]
        boxes = boxes[(boxes[:, 2:4] >= 1).all(axis=1)]
        outranked = boxes[:, None, 4] < boxes[:, 4]
        boxes = boxes[
            ~(outranked & (overlaps(boxes[:, None], boxes[None]) > DUPLICATE_OVERLAP)).any(1)
        ]
        boxes = boxes[boxes[:, 0].argsort()]
        return Detections.from_xywh(boxes, boxes[:, 4])

    def detect(self, frames: Iterable[Frame]) -> Iterator[tuple[Frame, Detections]]:
        """Looks a few times a second, and keeps its answer for as long as the scene is still."""
        slot, scene, boxes = -1, None, Detections(np.empty((0, 4)), np.empty(0))
        for frame in frames:
            if slot == (slot := int(frame.seconds * LOOKS_PER_SECOND + 1e-6)):
                continue
            grey = Image.fromarray(frame.pixels).convert("L")
            small = np.asarray(grey.reduce(max(1, grey.width // STILL_WIDTH)), np.int16)
            if (
                scene is None
                or scene.shape != small.shape
                or np.abs(small - scene).max() > STILL_CHANGE
            ):
                scene, boxes = small, self(frame.pixels)
            yield frame, boxes
