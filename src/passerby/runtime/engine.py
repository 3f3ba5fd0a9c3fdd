"""A graph, in ONNX or OpenVINO's IR, compiled for this processor."""

import queue
import threading
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from passerby.core.errors import PasserbyError
from passerby.core.images import Pixels, Size
from passerby.core.manifest import IR_JOINT
from passerby.core.parallel import bf16_allowed, usable_cores

Precision = Literal["auto", "fp32"]

# OpenVINO sets up its NumPy types on first use, and deadlocks if two threads do that at once.
FIRST_CALL = threading.Lock()


def number_format(precision: Precision) -> str:
    """Never fp16, OpenVINO's choice on Arm: channel attention overflows it."""
    import openvino

    offered = openvino.Core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")
    return "bf16" if precision == "auto" and bf16_allowed() and "BF16" in offered else "f32"


def parse_graph(core: Any, graph: bytes) -> Any:
    """An `openvino.Model`. It is read from memory, so OpenVINO looks for no file beside it."""
    if graph.startswith(b"<"):  # no ONNX file does
        xml, _, weights = graph.partition(IR_JOINT)
        return core.read_model(xml, weights)
    return core.read_model(graph)


def last_line(error: Exception) -> str:
    """OpenVINO's errors end with their cause."""
    return str(error).strip().splitlines()[-1]


class Engine:
    """Runs a fixed batch size, on as many threads at once as there are cores.

    At a batch of one, a picture's vector cannot depend on its neighbours, and each core decodes
    and embeds its own picture without waiting for the others. With fewer `streams`, several cores
    share each call, which then ends sooner.
    """

    def __init__(
        self,
        graph: bytes,
        size: Size,
        precision: Precision,
        batch: int = 1,
        streams: int | None = None,
    ) -> None:
        import openvino  # slow, and many commands never embed

        core = openvino.Core()
        cores = usable_cores()
        streams = streams or cores
        settings = {
            "INFERENCE_PRECISION_HINT": number_format(precision),
            "NUM_STREAMS": streams,
            "INFERENCE_NUM_THREADS": cores,
            "ENABLE_CPU_PINNING": False,  # pinned threads stall when the caller's share a core
        }
        try:
            model = parse_graph(core, graph)
            model.reshape([batch, *size, 3])
            compiled = core.compile_model(model, "CPU", settings)
        except RuntimeError as error:
            raise PasserbyError(
                f"The model's graph does not load ({last_line(error)}): export it again."
            ) from error
        self._idle: queue.SimpleQueue[Any] = queue.SimpleQueue()
        for _ in range(streams):
            self._idle.put(compiled.create_infer_request())
        with FIRST_CALL:
            self(np.zeros((*size, 3), np.uint8))

    def __call__(self, crops: Pixels) -> NDArray[np.float32]:
        request = self._idle.get()
        try:
            request.get_input_tensor().data[:] = crops
            request.infer()
            return np.array(request.get_output_tensor().data, np.float32)
        finally:
            self._idle.put(request)
