"""Post-training quantisation of an ONNX graph to 8 bits."""

import logging
import sys
from contextlib import redirect_stdout

logging.getLogger("torch.utils.cpp_extension").setLevel(logging.ERROR)  # NNCF imports it

import nncf
import onnx
from nncf.quantization.range_estimator import RangeEstimatorParametersSet

from passerby.core.images import Pixels

# The pooled heads cost almost nothing, and rounding there goes straight into the vector.
HEAD_OPERATIONS = ["BatchNormalization", "Concat", "Div", "Gemm", "ReduceL2", "ReduceMean", "Sub"]
BATCH = 6


def quantise(graph: bytes, crops: Pixels) -> bytes:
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
            ignored_scope=nncf.Scope(types=HEAD_OPERATIONS, validate=False),
            advanced_parameters=nncf.AdvancedQuantizationParameters(
                # 7-bit weights: processors without VNNI would saturate on full 8-bit ones.
                overflow_fix=nncf.OverflowFix.ENABLE,
                # The default clips the rare strong activations, which are what sets a person apart.
                activations_range_estimator_params=RangeEstimatorParametersSet.MINMAX,
            ),
        )
    serialised: bytes = quantised.SerializeToString()
    return serialised
