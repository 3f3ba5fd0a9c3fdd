"""Post-training quantisation of a network to an 8-bit ONNX graph."""

import logging
import sys
from contextlib import redirect_stdout

logging.getLogger("torch.utils.cpp_extension").setLevel(logging.ERROR)  # NNCF imports it

import nncf
import onnx
from nncf.quantization.range_estimator import RangeEstimatorParametersSet

from passerby.core.images import Pixels
from passerby.export.graph import to_onnx
from passerby.export.raw_pixels import bypass_normalisation, fold_normalisation
from passerby.export.rewrites import for_int8
from passerby.models.detector import DetectorNet
from passerby.models.network import Network

# The pooled heads cost almost nothing, and rounding there goes straight into the vector.
HEAD_OPERATIONS = ["BatchNormalization", "Concat", "Div", "Gemm", "ReduceL2", "ReduceMean", "Sub"]
# A transformer's running sums span too wide a range for 8 bits, and its attention gains no speed.
TOKEN_OPERATIONS = ["Add", "Einsum", "Gelu", "LayerNormalization", "MatMul", "Mul", "Softmax"]
BOX_OPERATIONS = ["Clip", "Exp", "Sigmoid"]  # a detector's last steps
BATCH = 6


def quantise(network: Network, crops: Pixels) -> bytes:
    network = for_int8(network, crops)
    if isinstance(network, DetectorNet):
        fold_normalisation(network)
    graph = to_onnx(network)
    nncf.set_log_level(logging.ERROR)
    # NNCF's cost is mostly for each batch. They must be of one size, so the last wraps round.
    starts = range(0, len(crops), BATCH)
    batches = [crops.take(range(i, i + BATCH), axis=0, mode="wrap") for i in starts]
    with redirect_stdout(sys.stderr):  # its progress bars
        quantised = nncf.quantize(
            onnx.load_from_string(graph),
            nncf.Dataset([{"images": batch} for batch in batches]),
            subset_size=len(batches),
            preset=nncf.QuantizationPreset.MIXED,
            ignored_scope=nncf.Scope(
                types=HEAD_OPERATIONS + TOKEN_OPERATIONS + BOX_OPERATIONS, validate=False
            ),
            advanced_parameters=nncf.AdvancedQuantizationParameters(
                # 7-bit weights: processors without VNNI would saturate on full 8-bit ones.
                overflow_fix=nncf.OverflowFix.ENABLE,
                # The default clips the rare strong activations, which are what sets a person apart.
                activations_range_estimator_params=RangeEstimatorParametersSet.MINMAX,
            ),
        )
    _make_activations_unsigned(quantised.graph)
    if isinstance(network, DetectorNet):
        bypass_normalisation(quantised.graph)
    serialised: bytes = quantised.SerializeToString()
    return serialised


def _make_activations_unsigned(graph: onnx.GraphProto) -> None:
    """The same values, shifted by 128: OpenVINO computes a transformer's signed ones wrongly."""
    rounding = [node for node in graph.node if node.op_type == "QuantizeLinear"]
    zero_points = {node.input[2] for node in rounding}
    for tensor in graph.initializer:
        if tensor.name in zero_points and tensor.data_type == tensor.INT8 and not tensor.dims:
            shifted = onnx.numpy_helper.to_array(tensor).astype(int) + 128
            tensor.CopyFrom(onnx.numpy_helper.from_array(shifted.astype("uint8"), tensor.name))
    del graph.value_info[:]  # it names the old types
