"""Callers' numbers as NumPy arrays."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def as_array(values: Any) -> NDArray[Any]:
    """Also for PyTorch tensors, or lists of them, of any type and device and with gradients."""
    if isinstance(values, list | tuple) and values and hasattr(values[0], "detach"):
        return np.asarray([*map(as_array, values)])
    if hasattr(values, "detach"):
        values = values.detach().cpu()
        if values.is_floating_point() and values.element_size() < 4:  # NumPy has no bf16
            values = values.float()
    return np.asarray(values)
