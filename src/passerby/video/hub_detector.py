"""A `transformers` detection model, run on OpenVINO."""

import threading
import warnings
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

from passerby.core.boxes import Detections, is_person_class
from passerby.core.hub import cached_first
from passerby.core.images import Pixels
from passerby.core.progress import log
from passerby.runtime.engine import number_format
from passerby.video.frames import Frame

OVERVIEW_WIDTH = 384
# These models come with no threshold. A softmax over classes scores far higher than a sigmoid.
SOFTMAX_MODELS = ("detr", "yolos")
SOFTMAX_THRESHOLD, SIGMOID_THRESHOLD = 0.85, 0.45


class _Outputs(torch.nn.Module):
    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, pixels: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        outputs = self.model(pixel_values=pixels)
        return outputs.logits, outputs.pred_boxes


class HubDetector:
    """A model by its name on huggingface.co or its folder. It loads when it is first needed."""

    def __init__(self, name: str) -> None:
        self.fingerprint = self.name = name
        self._compiled: dict[tuple[int, ...], Any] = {}
        self._running = threading.Lock()

    @cached_property
    def threshold(self) -> float:
        _, model, _ = self._loaded
        softmax = model.config.model_type in SOFTMAX_MODELS
        return SOFTMAX_THRESHOLD if softmax else SIGMOID_THRESHOLD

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
                "--detector, or leave it out to use the bundled one."
            ) from error
        labels = model.config.id2label.items()
        people = [int(number) for number, name in labels if is_person_class(name)]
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

    def overview(self, frame: Frame) -> Pixels:
        height, width = frame.size
        return frame.resized(max(1, OVERVIEW_WIDTH * height // width), OVERVIEW_WIDTH)

    def distant(self, frame: Frame, lowest: float) -> Detections:
        return Detections.none()

    def candidates(self, frame: Frame, overview: Pixels, lowest: float) -> Detections:
        """The model's own processor resizes the frame, so the overview is not used."""
        with self._running:
            return self._run(frame.pixels, lowest)

    def _run(self, picture: Pixels, lowest: float) -> Detections:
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
            lowest,
            [picture.shape[:2]],
        )
        every = Detections(found["boxes"].double().numpy(), found["scores"].double().numpy())
        return every[np.isin(found["labels"].numpy(), people)]
