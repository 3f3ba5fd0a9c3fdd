"""The model folder, where the training half and the search half meet."""

import hashlib
import json
import re
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from passerby.core.errors import PasserbyError
from passerby.core.files import StrPath, read_limited, write_bytes

FORMAT_VERSION = 2  # 2 added graphs in OpenVINO's IR, and networks that 1 did not know
MANIFEST = "manifest.json"
WEIGHTS = "weights.safetensors"
GRAPH = "model.onnx"
GRAPH_FILES = {"onnx": (GRAPH,), "ir": ("model.xml", "model.bin")}
# In memory, and for its fingerprint, an IR is its XML, this byte (which XML cannot hold) and its
# weights.
IR_JOINT = b"\0"
IMPORTED = "imported"  # the family of a model that came as a graph, with no network behind it
OWN = "own"  # the family of a user's own module
UNLABELLED = " (unlabelled)"  # ends the name of the data that a model was adapted on
BUNDLED = Path(__file__).parents[1] / "bundled"
DEFAULT = BUNDLED / "default"
MARKET = BUNDLED / "market"
ACCURATE = BUNDLED / "accurate"  # a graph without weights, to keep the package small
# A gallery opens with the model that made it, so every released model stays.
BUNDLED_MODELS = {folder.name: folder for folder in (DEFAULT, MARKET, ACCURATE)}
DETECTOR = BUNDLED / "detector"
LOWEST_COSINE = {"fp32": 0.9999, "int8": 0.98}  # that a manifest's `parity` may have
MAX_MANIFEST_BYTES = 100_000_000
MAX_MODEL_BYTES = 2**31  # as ONNX allows a graph in one file

# The key under which ONNX names a tensor's outside file, after its length in either of the forms
# that protobuf allows. The same word inside a longer name is harmless.
OUTSIDE_FILE = re.compile(rb"location(?:(?<=\x08.{8})|(?<=[\x80-\xff][\x00-\x7f].{8}))", re.DOTALL)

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
    graph_format: Literal["onnx", "ir"] = "onnx"
    fingerprint: str  # of the graph
    weights_fingerprint: str | None  # None for an imported graph
    parity: float  # the lowest cosine between the graph and what it was made from
    training_data: list[TrainingData] = []
    training: dict[str, Any] = {}
    scores: dict[str, dict[str, Any]] = {}
    calibration: Calibration | None = None
    # The lowest confidence that counts as a person. Only a detector has one.
    threshold: Annotated[float, msgspec.Meta(gt=0, le=1)] | None = None

    def save(self, folder: Path) -> None:
        write_bytes(folder / MANIFEST, msgspec.json.format(msgspec.json.encode(self)) + b"\n")


def fingerprint(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def model_folder(model: StrPath | None) -> Path:
    """The folder that a `--model` value names."""
    if model is None or model == "default":
        return DEFAULT
    folder = Path(model)
    if (folder / MANIFEST).is_file():
        return folder
    if isinstance(model, str) and model in BUNDLED_MODELS:
        return BUNDLED_MODELS[model]
    raise PasserbyError(
        f"{folder} is not a model folder (no {MANIFEST}): "
        "give the --out folder of a finished `passerby train` or `import`, "
        f"or one of the names {', '.join(BUNDLED_MODELS)}."
    )


def bundled_name(fingerprint: str) -> str | None:
    """The `--model` value of the bundled model with this fingerprint."""
    names = {read_manifest(folder).fingerprint: name for name, folder in BUNDLED_MODELS.items()}
    return names.get(fingerprint)


def read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST
    content = read_limited(path, MAX_MANIFEST_BYTES)
    try:
        fields = json.loads(content)
        version = fields["format_version"]
        if version <= FORMAT_VERSION:
            return msgspec.convert(fields, Manifest)
    except (ValueError, KeyError, TypeError, RecursionError, msgspec.ValidationError) as error:
        raise PasserbyError(f"{path} is damaged ({error}): copy the model again.") from error
    raise PasserbyError(f"{path} has format {version}, from a newer release: upgrade passerby.")


def read_graph(folder: Path, manifest: Manifest) -> bytes:
    paths = [folder / name for name in GRAPH_FILES[manifest.graph_format]]
    graph = _read_described(paths, manifest.fingerprint)
    check_self_contained(graph, paths[0])
    return graph


def write_graph(folder: Path, manifest: Manifest, graph: bytes) -> None:
    names = GRAPH_FILES[manifest.graph_format]
    for name, content in zip(names, graph.split(IR_JOINT, len(names) - 1), strict=True):
        write_bytes(folder / name, content)


def check_self_contained(graph: bytes, path: Path) -> None:
    if OUTSIDE_FILE.search(graph):
        raise PasserbyError(
            f"{path} refers to other files, which a model may not read: "
            "export it with its weights inside (external_data=False in PyTorch)."
        )


def only_a_graph(model: object) -> PasserbyError:
    return PasserbyError(
        f"{model} was imported as a graph, so it has no PyTorch weights to fine-tune, adapt or "
        "export: start from 'default', or learn from it with `train --teacher`."
    )


def read_weights(folder: Path, manifest: Manifest) -> bytes:
    if manifest.weights_fingerprint is None:
        raise only_a_graph(folder)
    if not (folder / WEIGHTS).exists() and bundled_name(manifest.fingerprint) == ACCURATE.name:
        raise PasserbyError(
            "The model 'accurate' has no PyTorch weights to train or export: start from 'default'."
        )
    return _read_described([folder / WEIGHTS], manifest.weights_fingerprint)


def _read_described(paths: list[Path], expected: str) -> bytes:
    """Also what stops a link in a stranger's folder from standing for one of the user's files."""
    content = IR_JOINT.join(read_limited(path, MAX_MODEL_BYTES) for path in paths)
    if fingerprint(content) != expected:
        raise PasserbyError(
            f"{' or '.join(map(str, paths))} is not the file that its manifest describes: "
            "copy or export the model again."
        )
    return content


def check_vacant(folder: Path) -> None:
    names = (MANIFEST, WEIGHTS, *GRAPH_FILES["onnx"], *GRAPH_FILES["ir"])
    if any((folder / name).exists() for name in names):
        raise PasserbyError(f"{folder} already holds a model: choose another --out.")
