"""A source graph as one of ours: one uint8 RGB picture in, and a unit vector out."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import openvino
import openvino.opset13 as ops

from passerby.core.manifest import IR_JOINT
from passerby.experiments.importing.makers import Preprocessing
from passerby.experiments.importing.source import Source


def wrappings(source: Source, preprocessing: Preprocessing) -> Iterator[tuple[bytes, int]]:
    """Graphs to try, fastest first, each with the copies of a picture that it computes.

    A fixed batch size may also be written inside a graph, so the caller must check each one.
    """
    if source.batch > 1:
        for prepare in (source.model.clone, lambda: _with_free_reshapes(source.model)):
            with suppress(RuntimeError):  # the shapes no longer agree
                model = prepare()
                model.reshape(source.shape(1))
                yield _serialise(_wrap(model, source, preprocessing, 1)), 1
    model = _wrap(source.model.clone(), source, preprocessing, source.batch)
    yield _serialise(model), source.batch


def _with_free_reshapes(fixed: Any) -> Any:
    """A copy in which each reshaping of the pictures' values infers its first side."""
    model = fixed.clone()
    from_pictures = {model.input().get_node().get_name()}
    for node in model.get_ordered_ops():
        inputs = {port.get_node().get_name() for port in node.input_values()}
        if node.get_type_name() != "ShapeOf" and inputs & from_pictures:
            from_pictures.add(node.get_name())
            if node.get_type_name() == "Reshape":
                sides = [-1, *list(node.get_output_shape(0))[1:]]
                node.input(1).replace_source_output(ops.constant(np.array(sides)).output(0))
    return model


def _wrap(model: Any, source: Source, preprocessing: Preprocessing, copies: int) -> Any:
    images = ops.parameter([1, *source.size, 3], np.uint8)
    # Channels first: OpenVINO is slow at arithmetic along a last side of 3.
    pixels = ops.transpose(ops.convert(images, np.float32), [0, 3, 1, 2])
    if preprocessing.channels == "bgr":
        pixels = ops.gather(pixels, [2, 1, 0], 1)
    if not preprocessing.keeps_values:
        pixels = ops.subtract(pixels, preprocessing.offset.reshape(1, 3, 1, 1))
        pixels = ops.divide(pixels, preprocessing.divisor.reshape(1, 3, 1, 1))
    if not source.channels_first:
        pixels = ops.transpose(pixels, [0, 2, 3, 1])
    if copies > 1:
        pixels = ops.tile(pixels, [copies, 1, 1, 1])
    pixels = ops.convert(pixels, model.input().get_element_type())
    for reader in model.input().get_target_inputs():
        reader.replace_source_output(pixels.output(0))
    rows = ops.reshape(model.get_results()[0].input_value(0), [copies, -1], False)
    first = ops.convert(ops.gather(rows, [0], 0), np.float32)
    wrapped = openvino.Model([ops.normalize_l2(first, [1], 1e-24, "max")], [images])
    # OpenVINO numbers its names through the process, and one file must give one fingerprint.
    for number, node in enumerate(wrapped.get_ordered_ops()):
        node.set_friendly_name(str(number))
        for port in node.outputs():
            port.get_tensor().set_names(set())
    wrapped.set_friendly_name("imported")
    wrapped.input().get_tensor().set_names({"images"})
    wrapped.output().get_tensor().set_names({"vectors"})
    return wrapped


def _serialise(model: Any) -> bytes:
    with TemporaryDirectory() as folder:
        xml = Path(folder, "model.xml")
        openvino.save_model(model, xml, compress_to_fp16=False)
        return xml.read_bytes() + IR_JOINT + xml.with_suffix(".bin").read_bytes()
