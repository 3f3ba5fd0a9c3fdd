"""Checking what callers give a gallery, and putting it in the stores' terms."""

import os
from collections.abc import Iterable
from datetime import timedelta
from pathlib import Path
from typing import get_args

import numpy as np
from numpy.typing import ArrayLike

from passerby.core.addresses import without_secrets
from passerby.core.errors import PasserbyError
from passerby.core.files import StrPath
from passerby.core.folders import IMAGE_SUFFIXES, VIDEO_SUFFIXES, images_in
from passerby.core.images import ImageLike
from passerby.core.quality import Flaw, flaw_of
from passerby.core.times import Duration, Moment, seconds, timestamp
from passerby.gallery.records import (
    Options,
    Pictures,
    Scope,
    checked_name,
    is_storable,
)
from passerby.retrieval.similarity import Floats, unit_vectors
from passerby.runtime.embedder import Embedder, Images, as_many, snapshot
from passerby.video.path_times import parse_zone

Cameras = str | Iterable[str] | None
Sources = StrPath | Iterable[StrPath]
Ids = int | Iterable[int]

LARGEST_ID = 2**63 - 1


def as_options(
    camera: str | None,
    label: str | None,
    time: Moment | None,
    zone: str | None = None,
    pictures: Pictures = "auto",
    **flags: bool,
) -> Options:
    if pictures not in get_args(Pictures):
        raise PasserbyError(f"pictures is {pictures!r}: use 'auto', 'crops' or 'scenes'.")
    return Options(
        checked_name("camera", camera),
        checked_name("label", label),
        None if time is None else timestamp(time),
        zone=None if zone is None else parse_zone(zone),
        pictures=pictures,
        **flags,
    )


def as_shift(shift: Duration) -> float:
    if isinstance(shift, timedelta):
        return shift.total_seconds()
    text = str(shift).strip()
    return -seconds(text[1:]) if text.startswith(("-", "−")) else seconds(text.removeprefix("+"))


def with_folders_opened(image: ImageLike) -> Iterable[ImageLike]:
    is_folder = isinstance(image, str | os.PathLike) and os.path.isdir(image)  # noqa: PTH112
    return images_in(Path(image)) if is_folder else [image]  # type: ignore[arg-type]


def as_ids(ids: Ids) -> list[int]:
    numbers = [ids] if isinstance(ids, int | np.integer) else list(ids)
    if not all(isinstance(n, int | np.integer) and 0 < n <= LARGEST_ID for n in numbers):
        raise PasserbyError("A sighting is named by its id, a whole number from 1.")
    return [int(number) for number in numbers]


def source_names(source: Sources) -> set[str]:
    """Files are stored under their real path, and other sources as they were named."""
    names = [
        without_secrets(str(name))
        for name in ([source] if isinstance(source, str | os.PathLike) else source)
    ]
    if not all(name and is_storable(name) for name in names):
        raise PasserbyError("A source must be a path or a name, and not empty.")
    return {*names, *map(os.path.realpath, names)}


def linked_files(names: Iterable[str]) -> list[str]:
    """The files elsewhere that links in these folders lead to, which `add` would have followed."""
    roots = [Path(name) for name in names if Path(name).is_absolute()]
    files = (
        f
        for root in roots
        if root.is_dir()
        for f in images_in(root, IMAGE_SUFFIXES + VIDEO_SUFFIXES)
    )
    return [
        real
        for file in files
        if (real := os.path.realpath(file)) != str(file) and is_storable(real)
    ]


def as_scope(
    camera: Cameras, since: Moment | None, until: Moment | None, cutoff: float | None
) -> Scope:
    names = [] if camera is None else [camera] if isinstance(camera, str | int) else list(camera)
    if camera is not None and not names:
        raise PasserbyError("The list of cameras is empty: name one, or give None for all.")
    start = None if since is None else timestamp(since)
    end = None if until is None else timestamp(until, end_of_day=True)
    if start is not None and end is not None and start > end:
        raise PasserbyError(f"since ({since}) is after until ({until}): swap them.")
    cameras = tuple(str(checked_name("camera", name)) for name in names)
    return Scope(cameras, start, end, cutoff)


def as_query(
    embedder: Embedder, images: Images | None, vectors: ArrayLike | None, flaw: Flaw | None = None
) -> list[tuple[Floats, Flaw | None]]:
    """Each example's vector and flaw. `flaw` is that of the pictures behind `vectors`."""
    pictures = [] if images is None else [*map(snapshot, as_many(images))]
    examples = (
        list(zip(embedder.embed(pictures), map(flaw_of, pictures), strict=True)) if pictures else []
    )
    if vectors is not None:
        unit = checked_length(embedder, unit_vectors(np.atleast_2d(np.asarray(vectors))))
        examples += [(vector, flaw) for vector in unit]
    return examples


def checked_length(embedder: Embedder, vectors: Floats) -> Floats:
    if vectors.shape[1] != embedder.dimensions:
        raise PasserbyError(
            f"These vectors have {vectors.shape[1]} values, and the model's have "
            f"{embedder.dimensions}: embed with the gallery's model, `gallery.embedder`."
        )
    return vectors
