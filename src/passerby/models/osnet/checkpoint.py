"""torchreid's OSNet checkpoints, read without running anything in them."""

import io
import pickle
import re
import warnings
from pathlib import Path

import torch
from torch import Tensor

from passerby.core.errors import PasserbyError
from passerby.core.files import read_limited
from passerby.core.images import Size
from passerby.core.manifest import MAX_MODEL_BYTES
from passerby.core.progress import log
from passerby.models import ModelConfig, build, parse_config
from passerby.models.network import Network

IMAGENET_CLASSES = 1000
# A training checkpoint holds its Rank-1 as a NumPy number, under one NumPy's names or another's.
NUMPY_NAMES = ("numpy.dtype", "numpy.core.multiarray.scalar", "numpy._core.multiarray.scalar")

# From torchreid's names to ours, applied in order.
RENAMES = [
    (r"^conv1\.", "stem."),
    (r"^fc\.", "head."),
    (r"^conv5\.", "conv4.2."),
    (r"^conv([23])\.2\.0\.|^pool([23])\.0\.", r"conv\1\2.2."),
    (r"^conv([234])\.", lambda found: f"stages.{int(found[1]) - 2}."),
    (r"\.conv2a\.", ".streams.0.0."),
    (r"\.conv2([bcd])\.", lambda found: f".streams.{'abcd'.index(found[1])}."),
    (r"\.conv2\.(\d)\.layers\.", r".streams.\1."),
    (r"(streams\.\d\.\d)\.conv1\.", r"\1.0."),
    (r"(streams\.\d\.\d)\.conv2\.", r"\1.1."),
    (r"(streams\.\d\.\d)\.bn\.", r"\1.2."),
    (r"\.conv1\.", ".narrow."),
    (r"\.conv3\.", ".widen."),
    (r"\.downsample\.", ".shortcut."),
    (r"\.fc1\.", ".0."),
    (r"\.fc2\.", ".2."),
    (r"\.conv\.", ".0."),
    (r"\.bn\.", ".1."),
]


class _Skipped:
    """Stands in for an object that the weights do not need, so that it is never built."""

    def __init__(self, *_: object) -> None: ...

    def __setstate__(self, _: object) -> None: ...


def read_osnet(path: Path, size: Size) -> tuple[Network, ModelConfig]:
    """The network in evaluation mode, and its settings. Every weight must fit."""
    theirs = _read_tensors(path)
    classifier = theirs.pop("classifier.weight", None)
    theirs.pop("classifier.bias", None)
    is_ain = "pool2.0.conv.weight" in theirs
    is_ibn = "conv2.0.IN.weight" in theirs
    weights = {_rename(name, is_ain): tensor for name, tensor in theirs.items()}
    try:
        layers = ["stem.0", "stages.0.2.0", "stages.1.2.0", "stages.2.2.0", "head.0"]
        *widths, width = (len(weights[f"{layer}.weight"]) for layer in layers)
        variant = "osnet_ain" if is_ain else "osnet_ibn" if is_ibn else "osnet"
        config = parse_config(
            {"family": "osnet", "backbone": variant, "size": size, "widths": widths, "width": width}
        )
        network = build(config, pretrained=False)
        network.load_state_dict(weights | {"mean": network.mean, "std": network.std})
    except (KeyError, TypeError, RuntimeError, PasserbyError) as error:
        raise PasserbyError(
            f"{path} is not one of torchreid's OSNet checkpoints, the only ones that can be read: "
            "export the model to ONNX with its maker's tools, and import that."
        ) from error
    if classifier is not None and classifier.shape[:1] == (IMAGENET_CLASSES,):
        log.warning(
            f"{path} has {IMAGENET_CLASSES} classes, like ImageNet weights, which match people "
            "poorly until `train --model` has fine-tuned them."
        )
    return network.eval(), config


def _read_tensors(path: Path) -> dict[str, Tensor]:
    content = io.BytesIO(read_limited(path, MAX_MODEL_BYTES))
    try:
        with (
            torch.serialization.safe_globals([(_Skipped, name) for name in NUMPY_NAMES]),
            warnings.catch_warnings(action="ignore"),
        ):
            stored = torch.load(content, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise PasserbyError(
            f"{path} is damaged, or holds something other than weights, which could run code: "
            "download it again, or ask its maker for a state_dict or an ONNX file."
        ) from error
    except Exception as error:  # PyTorch's readers raise a dozen kinds on a damaged file
        raise PasserbyError(
            f"{path} is damaged, or is not a PyTorch checkpoint: download it again."
        ) from error
    if isinstance(stored, dict):
        stored = stored.get("state_dict", stored)
    items = stored.items() if isinstance(stored, dict) else ()
    # Training on several GPUs puts "module." before each name.
    return {str(k).removeprefix("module."): v for k, v in items if isinstance(v, Tensor)}


def _rename(name: str, is_ain: bool) -> str:
    for pattern, replacement in RENAMES:
        name = re.sub(pattern, replacement, name)  # type: ignore[call-overload]
    return name.replace(".IN.", ".widen.1." if is_ain else ".sum_norm.")
