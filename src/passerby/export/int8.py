"""Post-training quantisation of an ONNX graph to 8 bits."""

import logging

import nncf
import onnx

from passerby.core.images import Pixels


def quantise(graph: bytes, crops: Pixels) -> bytes:
    nncf.set_log_level(logging.ERROR)
    quantised = nncf.quantize(
        onnx.load_from_string(graph),
        nncf.Dataset([{"images": crop[None]} for crop in crops]),
        subset_size=len(crops),
    )
    serialised: bytes = quantised.SerializeToString()
    return serialised
