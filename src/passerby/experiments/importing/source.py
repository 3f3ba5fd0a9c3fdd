"""Someone else's ONNX or IR file: read safely, and refused unless it is a Re-ID model."""

import codecs
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import openvino

from passerby.core.errors import PasserbyError
from passerby.core.files import read_limited
from passerby.core.images import Size
from passerby.core.manifest import IR_JOINT, MAX_MODEL_BYTES, check_self_contained
from passerby.experiments.importing.makers import USUAL_SIZE, Preprocessing
from passerby.retrieval.similarity import Floats
from passerby.runtime.engine import last_line, parse_graph

FEWEST_VALUES, MOST_VALUES = 32, 16_384  # fewer are attributes or classes, and more a feature map
MOST_BATCH = 1024
ARITHMETIC = {"Add", "BatchNormInference", "Divide", "FakeQuantize", "Multiply", "MVN", "Subtract"}
FIRST_LAYERS = {"Convolution", "GroupConvolution", "MatMul"}


@dataclass(frozen=True)
class Source:
    """A graph of fixed shape, with one input and one output."""

    path: Path
    model: Any  # an openvino.Model
    batch: int
    size: Size
    channels_first: bool

    def shape(self, batch: int) -> list[int]:
        return [batch, 3, *self.size] if self.channels_first else [batch, *self.size, 3]

    def embed(self, pictures: Floats) -> Floats:
        """Of preprocessed N×H×W×3 pictures, as the maker's own program would run the file."""
        compiled = openvino.Core().compile_model(
            self.model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"}
        )
        if self.channels_first:
            pictures = pictures.transpose(0, 3, 1, 2)
        pictures = pictures.astype(self.model.input().get_element_type().to_dtype())
        batches = (
            pictures.take(range(start, start + self.batch), axis=0, mode="wrap")
            for start in range(0, len(pictures), self.batch)
        )
        rows = np.concatenate([compiled(batch)[0].reshape(self.batch, -1) for batch in batches])
        return rows[: len(pictures)].astype(np.float32)


def not_reid(path: Path, cause: str, mend: str = "is it the right file?") -> PasserbyError:
    return PasserbyError(f"{path} does not look like a person Re-ID model, as {cause}: {mend}")


def read_source(path: Path, size: Size | None, output: str | None) -> Source:
    """`size` is needed only where the file leaves it open, and `output` where it has several."""
    model = _parse(path)
    if len(model.inputs) != 1 or model.get_sinks():
        raise not_reid(path, "it needs more than a picture as its input")
    shape = model.input().get_partial_shape()
    sides = [d.get_length() if d.is_static else None for d in shape] if shape.rank.is_static else []
    if len(sides) != 4 or 3 not in (sides[1], sides[3]):
        raise not_reid(path, f"its input, of shape {shape}, is not a batch of colour pictures")
    channels_first = sides[1] == 3
    height, width = sides[2:] if channels_first else sides[1:3]
    wanted = size or USUAL_SIZE
    own = (height or wanted[0], width or wanted[1])
    if size and own != size:
        raise PasserbyError(f"{path} takes only pictures of {own[0]}x{own[1]}: leave out --size.")
    batch = sides[0] or 1
    if batch > MOST_BATCH:
        raise PasserbyError(f"{path} has a batch size above {MOST_BATCH}: export it with less.")
    source = Source(path, _with_one_output(path, model, output), batch, own, channels_first)
    source.model.reshape(source.shape(batch))
    _check_output(source)
    if not size and own[0] <= own[1]:  # as for classifiers, and models of faces or vehicles
        raise not_reid(
            path,
            "its input is not taller than it is wide",
            f"if it is one, confirm that with --size {own[0]}x{own[1]}.",
        )
    return source


def check_fits(source: Source, preprocessing: Preprocessing, maker: str) -> None:
    """Catch the wrong --from, by which pictures would be normalised twice or not at all."""
    steps = _steps_before_first_layer(source.model)
    if preprocessing.keeps_values and not steps & ARITHMETIC:
        cause = f"does not normalise its input, as {maker}'s graphs do"
    elif not preprocessing.keeps_values and "Subtract" in steps:
        cause = f"normalises its own input, which {maker}'s graphs do not"
    else:
        return
    raise PasserbyError(
        f"{source.path} {cause}: check --from, or give --pixel-range, --mean and --std."
    )


def _parse(path: Path) -> Any:
    graph = read_limited(path, MAX_MODEL_BYTES)
    if path.suffix.lower() == ".xml":
        weights = path.with_suffix(".bin")
        if weights.resolve().parent != path.resolve().parent:
            raise PasserbyError(
                f"{weights} is a link to another folder, which a model may not read: "
                f"put the weights themselves beside {path.name}."
            )
        xml = graph.removeprefix(codecs.BOM_UTF8).lstrip()
        graph = xml + IR_JOINT + read_limited(weights, MAX_MODEL_BYTES)
    check_self_contained(graph, path)
    try:
        return parse_graph(openvino.Core(), graph)
    except RuntimeError as error:
        raise PasserbyError(
            f"{path} is damaged, or is not a graph that OpenVINO reads ({last_line(error)}): "
            "download or export it again."
        ) from error


def _with_one_output(path: Path, model: Any, name: str | None) -> Any:
    chosen = [port for port in model.outputs if name is None or name in port.get_names()]
    if len(chosen) != 1:
        names = ", ".join(min(port.get_names(), default="(unnamed)") for port in model.outputs)
        raise PasserbyError(
            f"{path} has the outputs {names}: if one is a person's vector, name it with --output."
        )
    return openvino.Model([chosen[0].get_node().input_value(0)], model.get_parameters())


def _check_output(source: Source) -> None:
    shape = source.model.output().get_partial_shape()
    sides = [side for side in shape.to_shape() if side != 1] if shape.is_static else []
    if not sides or sides[:-1] != [source.batch][: source.batch > 1]:
        raise not_reid(source.path, f"its output, of shape {shape}, is not one vector a picture")
    if not FEWEST_VALUES <= sides[-1] <= MOST_VALUES:
        raise not_reid(source.path, f"it gives {sides[-1]:,} values for a picture")


def _steps_before_first_layer(model: Any) -> set[str]:
    steps, waiting, seen = set(), [model.input().get_node()], set()
    while waiting:
        node = waiting.pop()
        if node.get_name() not in seen and node.get_type_name() not in {*FIRST_LAYERS, "ShapeOf"}:
            seen.add(node.get_name())
            steps.add(node.get_type_name())
            waiting += [to.get_node() for port in node.outputs() for to in port.get_target_inputs()]
    return steps
