"""Models from huggingface.co, with no request once they are on this machine."""

from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from huggingface_hub import constants

Loaded = TypeVar("Loaded")


def cached_first(load: Callable[[], Loaded]) -> Loaded:
    """Left alone, the client asks the hub for a newer version on every load."""
    offline, constants.HF_HUB_OFFLINE = constants.HF_HUB_OFFLINE, True
    try:
        with suppress(OSError):
            return load()
    finally:
        constants.HF_HUB_OFFLINE = offline
    return load()
