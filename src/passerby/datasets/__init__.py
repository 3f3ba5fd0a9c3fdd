"""Folders and tables to (path, person, camera)."""

from passerby.datasets.reading import HOLDOUT, read_dataset
from passerby.datasets.records import Crop, Dataset

__all__ = ["HOLDOUT", "Crop", "Dataset", "read_dataset"]
