"""OpenVINO, imported with its telemetry out of reach."""

import sys

# Importing OpenVINO or NNCF reports to Google Analytics through this package. A None entry makes
# its import fail, and both then use their own do-nothing stand-in.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]

import openvino

__all__ = ["openvino"]
