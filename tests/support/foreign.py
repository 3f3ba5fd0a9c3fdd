"""Tiny models in other makers' formats, with what they should compute."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

SIZE = (32, 16)
WEIGHTS = np.random.default_rng(0).normal(size=(8, 3, 8, 8)).astype(np.float32)
MEAN, STD = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])


def unit_outputs(pictures):
    """What `write_onnx`'s network gives for N×H×W×3 inputs, by NumPy alone."""
    patches = pictures.reshape(len(pictures), 4, 8, 2, 8, 3)
    rows = np.einsum("nyhxwc,ochw->noyx", patches, WEIGHTS).reshape(len(pictures), -1)
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def write_onnx(path, shape=("batch", 3, *SIZE), before=(), after=(), outputs=1, **constants):
    """One convolution, flattened. Each extra step is (operation, *constants, attributes)."""
    batch = shape[0] if isinstance(shape[0], int) else 0  # 0 copies the side
    constants = {"weights": WEIGHTS, "rows": np.array([batch, -1])} | constants
    steps = [*before, ("Conv", "weights", {"strides": [8, 8]}), ("Reshape", "rows", {}), *after]
    nodes = [
        helper.make_node(operation, [f"v{n}", *names], [f"v{n + 1}"], f"allocation{n}", **options)
        for n, (operation, *names, options) in enumerate(steps)
    ]
    graph = helper.make_graph(
        nodes,
        "tiny",
        [helper.make_tensor_value_info("v0", TensorProto.FLOAT, shape)],
        [
            helper.make_tensor_value_info(f"v{len(steps) - n}", TensorProto.FLOAT, None)
            for n in range(outputs)
        ],
        [numpy_helper.from_array(value, name) for name, value in constants.items()],
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)]), path)
    return path


def write_normalising_onnx(path):
    """It takes pixels from 0 to 255."""
    mean, std = (255 * values.reshape(1, 3, 1, 1) for values in (MEAN, STD))
    return write_onnx(path, before=[("Sub", "mean", {}), ("Div", "std", {})], mean=mean, std=std)


def write_ir(path):
    import openvino

    source = write_normalising_onnx(path.with_name("converted.onnx"))
    openvino.save_model(openvino.Core().read_model(source), path, compress_to_fp16=False)
    return path


def osnet_checkpoint(variant="osnet", widths=(16, 64, 96, 128), classes=5):
    """Random weights under the names and shapes that torchreid's checkpoints have."""
    import torch

    generator, weights = torch.Generator().manual_seed(0), {}

    def layer(name, *shape, bias=False):
        fan_in = np.prod(shape[1:])
        weights[f"{name}.weight"] = torch.randn(shape, generator=generator) / fan_in**0.5
        if bias:
            weights[f"{name}.bias"] = torch.randn(shape[0], generator=generator) / 10

    def norm(name, width, instance=False):
        running = () if instance else ("running_mean", "running_var")
        for key in ("weight", "bias", *running):
            centre = key in ("weight", "running_var")
            weights[f"{name}.{key}"] = centre + torch.randn(width, generator=generator) / 10
        if not instance:
            weights[f"{name}.num_batches_tracked"] = torch.tensor(1)

    def pointwise(name, outputs, inputs):
        layer(f"{name}.conv", outputs, inputs, 1, 1)
        norm(f"{name}.bn", outputs)

    def block(name, inputs, outputs):
        width = outputs // 4
        pointwise(f"{name}.conv1", width, inputs)
        for stream, letter in enumerate("abcd"):
            for n in range(stream + 1):
                lite = f"{name}.conv2{letter}" + (f".{n}" if stream else "")
                lite = f"{name}.conv2.{stream}.layers.{n}" if variant == "osnet_ain" else lite
                layer(f"{lite}.conv1", width, width, 1, 1)
                layer(f"{lite}.conv2", width, 1, 3, 3)
                norm(f"{lite}.bn", width)
        layer(f"{name}.gate.fc1", width // 16, width, 1, 1, bias=True)
        layer(f"{name}.gate.fc2", width, width // 16, 1, 1, bias=True)
        if variant == "osnet_ain" and name not in ("conv3.0", "conv4.1"):
            layer(f"{name}.conv3.conv", outputs, width, 1, 1)
            norm(f"{name}.IN", outputs, instance=True)
        else:
            pointwise(f"{name}.conv3", outputs, width)
        if variant == "osnet_ibn" and name.startswith("conv2"):
            norm(f"{name}.IN", outputs, instance=True)
        if inputs != outputs:
            pointwise(f"{name}.downsample", outputs, inputs)

    layer("conv1.conv", widths[0], 3, 7, 7)
    norm("conv1.bn", widths[0], instance=variant != "osnet")
    for stage, inputs, outputs in zip((2, 3, 4), widths, widths[1:], strict=False):
        block(f"conv{stage}.0", inputs, outputs)
        block(f"conv{stage}.1", outputs, outputs)
        transition = f"pool{stage}.0" if variant == "osnet_ain" else f"conv{stage}.2.0"
        pointwise("conv5" if stage == 4 else transition, outputs, outputs)
    layer("fc.0", 64, widths[-1], bias=True)
    norm("fc.1", 64)
    layer("classifier", classes, 64, bias=True)
    return weights
