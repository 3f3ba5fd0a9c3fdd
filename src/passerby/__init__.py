"""Person re-identification: find a person in other cameras' pictures, from body and clothing."""

import os
import sys
from importlib import import_module
from typing import TYPE_CHECKING

# These dependencies report home by default, and read their switches when they are imported.
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# Or transformers would ask a web service to convert a detector that has no safetensors weights.
os.environ["DISABLE_SAFETENSORS_CONVERSION"] = "1"
# OpenVINO and NNCF have no switch, but use a do-nothing stand-in when this import fails.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]

if TYPE_CHECKING:
    from passerby.core.boxes import Detections
    from passerby.core.errors import PasserbyError, UnreadableImageError
    from passerby.core.registry import register_loss, register_network

    # Not in `__all__`: they need the train extra, and `import *` must work without it.
    from passerby.experiments.adapting import adapt as adapt
    from passerby.experiments.training import train as train
    from passerby.gallery.gallery import Gallery
    from passerby.retrieval.metrics import Scores, evaluate
    from passerby.runtime.embedder import Embedder
    from passerby.video.detector import Detector
    from passerby.video.tracker import Tracker

__version__ = "0.3.0"
__all__ = [
    "Detections",
    "Detector",
    "Embedder",
    "Gallery",
    "PasserbyError",
    "Scores",
    "Tracker",
    "UnreadableImageError",
    "evaluate",
    "register_loss",
    "register_network",
]

# Imported on first use, so that each command pays only for what it needs.
_MODULES = {
    "Detections": "core.boxes",
    "Detector": "video.detector",
    "Embedder": "runtime.embedder",
    "Gallery": "gallery.gallery",
    "PasserbyError": "core.errors",
    "Scores": "retrieval.metrics",
    "Tracker": "video.tracker",
    "UnreadableImageError": "core.errors",
    "adapt": "experiments.adapting",
    "evaluate": "retrieval.metrics",
    "register_loss": "core.registry",
    "register_network": "core.registry",
    "train": "experiments.training",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module 'passerby' has no attribute '{name}'")
    return getattr(import_module(f"passerby.{_MODULES[name]}"), name)
