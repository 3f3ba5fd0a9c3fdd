"""Letting a detector's first int8 convolution read the frame's bytes as they are.

Normalising a whole frame, and turning it channels-first and back, is a tenth of the graph's time.
"""

import numpy as np
import onnx
import torch
from torch import nn

from passerby.models.detector import DetectorNet

GREY = 114  # stands for zero, so the convolution pads with it


@torch.no_grad()
def fold_normalisation(network: DetectorNet) -> None:
    """The network then takes `GREY` off every channel, and its first layers do the rest."""
    convolution, norm = (
        next(layer for layer in network.modules() if isinstance(layer, kind))
        for kind in (nn.Conv2d, nn.BatchNorm2d)
    )
    weight, mean = convolution.get_parameter("weight"), norm.get_buffer("running_mean")
    weight.div_(network.std)
    mean -= (weight * (GREY / 255 - network.mean)).sum((1, 2, 3))
    network.mean.fill_(GREY / 255)
    network.std.fill_(1)


def bypass_normalisation(graph: onnx.GraphProto) -> None:
    """For the quantised graph of a folded network."""
    constants = {"pixel_scale": np.float32(1 / 255), "pixel_zero": np.uint8(GREY)}
    graph.initializer.extend(
        onnx.numpy_helper.from_array(np.array(v), k) for k, v in constants.items()
    )
    next(node for node in graph.node if node.op_type == "Conv").input[0] = "planes"
    nodes = [
        onnx.helper.make_node("DequantizeLinear", ["images", *constants], ["levels"]),
        onnx.helper.make_node("Transpose", ["levels"], ["planes"], perm=[0, 3, 1, 2]),
        *graph.node,
    ]
    needed, kept = {output.name for output in graph.output}, []
    for node in reversed(nodes):
        if needed.intersection(node.output):
            needed.update(node.input)
            kept.append(node)
    constants_used = [tensor for tensor in graph.initializer if tensor.name in needed]
    del graph.node[:], graph.initializer[:]
    graph.node.extend(reversed(kept))
    graph.initializer.extend(constants_used)
