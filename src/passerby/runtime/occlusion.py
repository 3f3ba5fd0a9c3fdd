"""Where a model looks: how far its vector moves when each part of the picture is covered.

It needs only the exported graph, so it treats CNNs, transformers and 8-bit models alike.
"""

from itertools import product

import numpy as np

from passerby.core.images import ImageLike, Pixels, load_crop
from passerby.runtime.embedder import Embedder, Vectors

GRID = (16, 8)  # cells; each cover spans two by two of them


def occlusion_map(embedder: Embedder, image: ImageLike) -> Vectors:
    """For each cell, the mean fall in cosine over the covers that hide it."""
    crop = load_crop(image, embedder.manifest.input_size)
    rows, columns = (
        np.linspace(0, side, n + 1).astype(int) for side, n in zip(crop.shape, GRID, strict=False)
    )
    fill = crop.mean(axis=(0, 1))

    def covered(row: int, column: int) -> Pixels:
        copy = crop.copy()
        top, bottom = rows[max(row - 1, 0)], rows[min(row + 1, GRID[0])]
        copy[top:bottom, columns[max(column - 1, 0)] : columns[min(column + 1, GRID[1])]] = fill
        return copy

    corners = product(range(GRID[0] + 1), range(GRID[1] + 1))
    cosines = embedder.embed(covered(*corner) for corner in corners) @ embedder.embed_crop(crop)
    fall = (1 - cosines).reshape(GRID[0] + 1, GRID[1] + 1)
    cells: Vectors = (fall[:-1, :-1] + fall[:-1, 1:] + fall[1:, :-1] + fall[1:, 1:]) / 4
    return cells
