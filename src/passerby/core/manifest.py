"""The model folder, where the training half and the search half meet."""

import hashlib
import json
from pathlib import Path
from typing import Annotated, Any

import msgspec

from passerby.core.errors import PasserbyError
from passerby.core.files import StrPath, write_bytes

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
WEIGHTS = "weights.safetensors"
GRAPH = "model.onnx"
BUNDLED = Path(__file__).parents[1] / "bundled"

Side = Annotated[int, msgspec.Meta(ge=16, le=2048)]


class TrainingData(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    terms: str
    people: int
    images: int
    # A hash of one picture of each person, so that no later test or calibration uses them.
    marks: list[str] = []


class Calibration(msgspec.Struct, frozen=True, kw_only=True):
    """How high two different people score, measured on people the model never trained on."""

    data: str
    people: int
    pairs: int
    false_match_rate: float
    threshold: float
    true_match_rate: float
    # (false-match rate, score) from high rates to low, to set thresholds for galleries of any size
    curve: list[tuple[float, float]]


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    architecture: dict[str, Any]
    input_size: tuple[Side, Side]
    dimensions: int
    precision: str = "fp32"
    fingerprint: str
    parity: float  # the lowest cosine between the graph and PyTorch in the export check
    training_data: list[TrainingData] = []
    training: dict[str, Any] = {}
    scores: dict[str, dict[str, Any]] = {}
    calibration: Calibration | None = None

    def save(self, folder: Path) -> None:
        write_bytes(folder / MANIFEST, msgspec.json.format(msgspec.json.encode(self)) + b"\n")


def fingerprint(graph: bytes) -> str:
    return hashlib.sha256(graph).hexdigest()


def model_folder(model: StrPath | None) -> Path:
    """The folder that a `--model` value names."""
    if model is None or model == "default":
        return BUNDLED
    folder = Path(model)
    if not (folder / MANIFEST).is_file():
        raise PasserbyError(
            f"{folder} is not a model folder (no {MANIFEST}): "
            "give the --out folder of a finished `passerby train`, or 'default'."
        )
    return folder


def read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST
    try:
        fields = json.loads(path.read_bytes())
        version = fields["format_version"]
        if version <= FORMAT_VERSION:
            return msgspec.convert(fields, Manifest)
    except (ValueError, KeyError, TypeError, msgspec.ValidationError) as error:
        raise PasserbyError(f"{path} is damaged ({error}): copy the model again.") from error
    raise PasserbyError(f"{path} has format {version}, from a newer release: upgrade passerby.")


def read_graph(folder: Path, manifest: Manifest) -> bytes:
    path = folder / GRAPH
    graph = path.read_bytes() if path.is_file() else b""
    if fingerprint(graph) != manifest.fingerprint:
        raise PasserbyError(
            f"{path} is missing or is not the graph that its manifest describes: "
            "copy or export the model again."
        )
    if b"location" in graph:  # the key under which ONNX names a tensor's outside file
        raise PasserbyError(f"{path} refers to other files, which a model may not read.")
    return graph


def check_vacant(folder: Path) -> None:
    if any((folder / name).exists() for name in (MANIFEST, WEIGHTS, GRAPH)):
        raise PasserbyError(f"{folder} already holds a model: choose another --out.")
