"""Person re-identification: find a person in other cameras' pictures, from body and clothing."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from passerby.core.errors import PasserbyError, UnreadableImageError
    from passerby.gallery.gallery import Gallery
    from passerby.retrieval.metrics import Scores, evaluate
    from passerby.runtime.embedder import Embedder

__version__ = "0.1.0"
__all__ = ["Embedder", "Gallery", "PasserbyError", "Scores", "UnreadableImageError", "evaluate"]

# Imported on first use, so that each command pays only for what it needs.
_MODULES = {
    "Embedder": "runtime.embedder",
    "Gallery": "gallery.gallery",
    "PasserbyError": "core.errors",
    "Scores": "retrieval.metrics",
    "UnreadableImageError": "core.errors",
    "evaluate": "retrieval.metrics",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module 'passerby' has no attribute '{name}'")
    return getattr(import_module(f"passerby.{_MODULES[name]}"), name)
