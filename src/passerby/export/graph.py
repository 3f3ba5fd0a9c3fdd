"""The ONNX graph: uint8 RGB at any batch size in, unit vectors or a detector's boxes out."""

import logging
import warnings

import torch
from onnx_ir.passes.common import ClearMetadataAndDocStringPass
from torch import Tensor, nn
from torch.export import Dim

from passerby.models.detector import DetectorNet
from passerby.models.network import Network

OPSET = 20  # the first with GELU as one operation


class FromPixels(nn.Module):
    """B×H×W×3 uint8 to B×D, so that no caller can normalise twice or swap channels."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: Tensor) -> Tensor:
        vectors: Tensor = self.network(images.float().permute(0, 3, 1, 2) / 255)
        return vectors


def to_onnx(network: Network) -> bytes:
    example = torch.zeros(2, *network.size, 3, dtype=torch.uint8)
    detects = isinstance(network, DetectorNet)
    any_size = {1: 32 * Dim("rows"), 2: 32 * Dim("columns")} if detects else {}
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            FromPixels(network).eval(),
            (example,),
            input_names=["images"],
            output_names=["boxes" if detects else "vectors"],
            dynamic_shapes=({0: "batch", **any_size},),
            opset_version=OPSET,
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    ClearMetadataAndDocStringPass()(program.model)  # stack traces with this machine's paths
    graph: bytes = program.model_proto.SerializeToString()
    return graph
