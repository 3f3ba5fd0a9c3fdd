"""What `adapt` gains for people whom it never saw, and the processor time that it takes."""

import tempfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from random import Random
from time import process_time

import numpy as np

import passerby
from benchmarks.sites import Labelled, mean_ap
from passerby.datasets import Crop, read_dataset


def halves(data: Path) -> tuple[list[Crop], list[Crop]]:
    """Every other person's pictures, and the rest."""
    dataset = read_dataset(data, 1)
    crops = [*dict.fromkeys(dataset.query + dataset.gallery)]
    people = sorted({crop.person for crop in crops}, key=lambda name: (len(name), name))
    first = set(people[::2])
    return [c for c in crops if c.person in first], [c for c in crops if c.person not in first]


def thinned(crops: Sequence[Crop], most: int) -> list[Crop]:
    """At most so many pictures of a person in each camera."""
    kept, counts = [], Counter()
    for crop in Random(0).sample(crops, len(crops)):
        counts[crop.person, crop.camera] += 1
        kept += [crop] * (counts[crop.person, crop.camera] <= most)
    return kept


def scores(model: object, queries: Sequence[Crop], gallery: Sequence[Crop]) -> str:
    crops = [*dict.fromkeys([*queries, *gallery])]
    labels = ([crop.person for crop in crops], [str(crop.camera) for crop in crops])
    codes = (np.unique(column, return_inverse=True)[1] for column in labels)
    site = Labelled(passerby.Embedder(model).embed([crop.path for crop in crops]), *codes)
    rows = {crop: row for row, crop in enumerate(crops)}
    sides = (site.at(np.array([rows[crop] for crop in side])) for side in (queries, gallery))
    return "mAP {:.1f}, and {:.1f} as a gallery".format(*mean_ap(*sides))


def trial(
    name: str,
    crops: Sequence[Crop],
    test: tuple[Sequence[Crop], Sequence[Crop]],
    model: str,
    minutes: Sequence[float],
    settings: Sequence[str],
) -> None:
    print(f"{name}, {len(crops):,} crops\n  {model}: {scores(model, *test)}", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        for number, crop in enumerate(Random(0).sample(crops, len(crops))):  # no name tells who
            link = Path(folder, "crops", str(crop.camera), f"{number}{crop.path.suffix}")
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(crop.path.resolve())
        for limit in minutes:
            began, out = process_time(), Path(folder, f"run {limit}")
            adapted = passerby.adapt(
                Path(folder, "crops"), out, model=model, minutes=limit, settings=settings
            )
            used, steps = (process_time() - began) / 60, adapted.manifest.training["steps"]
            outcome = f"{steps} steps" if adapted.improved else "kept the starting model"
            print(
                f"  --minutes {limit:g}: {scores(adapted, *test)} "
                f"({used:.1f} core-minutes in all, {outcome})",
                flush=True,
            )


def main(
    *sites: Path,
    minutes: tuple[float, ...] = (10,),
    thin: tuple[int, ...] = (),
    model: str = "default",
    set: tuple[str, ...] = (),
) -> None:
    """Adapt on every other person of each site, and score on the rest. Run it on one idle core.

    Parameters
    ----------
    minutes
        The time limit for training. Repeat for several runs.
    thin
        Instead adapt on a benchmark's training set with this many pictures of a person in each
        camera, and score on its test set. Repeat for several runs.
    set
        Change a setting, as KEY=VALUE.
    """
    for site in sites:
        for most in thin:
            data = read_dataset(site)
            name, crops = f"{site.name}, {most} in each camera", thinned(data.train, most)
            trial(name, crops, (data.query, data.gallery), model, minutes, set)
        if not thin:
            crops, rest = halves(site)
            trial(site.name, crops, (rest, rest), model, minutes, set)
