"""Networks to checked ONNX graphs."""

from passerby.core.errors import require_extra

require_extra("train", "torch", "timm", "onnx", "onnxscript")
