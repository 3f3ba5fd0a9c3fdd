"""How often strangers pass the threshold in spoilt crops, and how many crops are held back.

python benchmarks/quality.py SITE.csv... --ordinary FOLDER...
"""

import argparse
import time
from collections import Counter
from pathlib import Path

import numpy as np
from PIL import Image, ImageFilter

from passerby import Embedder
from passerby.core.folders import find_images
from passerby.core.images import load_crop, open_picture
from passerby.core.quality import SIZE, flaw_of
from passerby.datasets import read_dataset

RANDOM = np.random.default_rng(0)


def levels(gain, offset=0.0, noise=0.0):
    def spoil(picture):
        pixels = np.asarray(picture) * gain + offset
        pixels += RANDOM.normal(0, noise, pixels.shape)
        return Image.fromarray(np.rint(pixels).clip(0, 255).astype(np.uint8))

    return spoil


def narrowed(width):
    return lambda p: p.resize((width, round(width * p.height / p.width)), Image.Resampling.BOX)


def blurred(share):
    return lambda p: p.filter(ImageFilter.GaussianBlur(share * p.width))


SPOILS = {
    "as it is": levels(1.0),
    **{f"light × {g}": levels(g) for g in (0.5, 0.35, 0.25, 0.12)},
    **{
        f"light × {g}, noise {n}": levels(g, noise=n)
        for g, n in ((0.5, 10), (0.25, 12), (0.08, 25))
    },
    **{f"haze, contrast × {g}": levels(g, 140 * (1 - g)) for g in (0.7, 0.5, 0.35, 0.15)},
    **{f"exposure × {g}": levels(g, 20 * g) for g in (1.5, 2.0, 3.0)},
    **{f"{w} pixels wide": narrowed(w) for w in (16, 12, 10, 8, 4)},
    **{f"blur of {s:.0%} of the width": blurred(s) for s in (0.03, 0.06)},
}


def site(table, embedder):
    """One crop of each person in each camera. Shares are of the pairs of different people."""
    views = {(crop.person, crop.camera): crop for crop in read_dataset(table, 0).train}
    people = np.array([person for person, _ in views])
    pictures = [open_picture(crop.path) for crop in views.values()]
    strangers = people[:, None] != people
    print(f"{table}: % of strangers that pass, % of crops held back, % of strangers confident")
    for name, spoil in SPOILS.items():
        spoilt = [*map(spoil, pictures)]
        vectors, kept = embedder.embed(spoilt), np.array([not flaw_of(p) for p in spoilt])
        passing = vectors @ vectors.T >= embedder.manifest.calibration.threshold
        shares = passing[strangers], ~kept, (passing & kept & kept[:, None])[strangers]
        print(f"  {name:<28}", *(f"{100 * share.mean():6.1f}" for share in shares))


def ordinary(folder, embedder):
    paths = find_images([folder])
    flaws = Counter(map(flaw_of, paths))
    held = len(paths) - flaws.pop(None, 0)
    print(f"{folder}: {held} of {len(paths):,} held back ({held / len(paths):.2%}) {dict(flaws)}")
    crops = [load_crop(path, SIZE) for path in paths[:500]]
    embedder.embed(crops[0])
    for name, work in (("the check", flaw_of), ("the network", embedder.embed_crop)):
        start = time.process_time()
        for crop in crops:
            work(crop)
        print(f"  {name}: {(time.process_time() - start) / len(crops) * 1e6:.0f} µs of CPU a crop")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sites", nargs="*", type=Path)
    parser.add_argument("--ordinary", nargs="*", type=Path, default=[])
    parser.add_argument("--model")
    arguments = parser.parse_args()
    model = Embedder(arguments.model)
    for path in arguments.sites:
        site(path, model)
    for path in arguments.ordinary:
        ordinary(path, model)
