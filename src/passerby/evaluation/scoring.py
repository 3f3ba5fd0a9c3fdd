"""Scoring a model on a data set."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from passerby.core.errors import PasserbyError
from passerby.core.files import content_mark
from passerby.core.manifest import UNLABELLED, Manifest
from passerby.core.progress import log
from passerby.datasets import Crop, Dataset
from passerby.datasets.names import parse_name
from passerby.datasets.records import count_people
from passerby.retrieval.metrics import Scores, evaluate
from passerby.retrieval.similarity import Floats

Embed = Callable[[list[Path]], Floats]


def remembering(embed: Embed) -> Embed:
    """Embeds each file once, however many measurements ask for it."""
    known: dict[Path, Floats] = {}

    def lookup(paths: list[Path]) -> Floats:
        if new := [path for path in paths if path not in known]:
            known.update(zip(new, embed(new), strict=True))
        return np.stack([known[path] for path in paths])

    return lookup


def check_scorable(dataset: Dataset) -> None:
    if not dataset.query or not dataset.gallery:
        raise PasserbyError(
            f"{dataset.name} has no query or no gallery pictures to score with: "
            "a split needs both, and data with no split needs four or more people."
        )


def score(dataset: Dataset, embed: Embed, *, multi_query: bool = False, **protocol: Any) -> Scores:
    """`protocol` goes to `evaluate`."""
    query, gallery = dataset.query, dataset.gallery
    check_scorable(dataset)
    views = _views(dataset) if multi_query else [[crop] for crop in query]
    paths = list(dict.fromkeys(crop.path for crops in (gallery, *views) for crop in crops))
    row = {path: index for index, path in enumerate(paths)}
    vectors = embed(paths)
    picture = _pictures(gallery + query)
    cameras_known = all(crop.camera is not None for crop in query + gallery)
    scores = evaluate(
        np.stack([vectors[[row[crop.path] for crop in crops]].mean(0) for crops in views]),
        vectors[[row[crop.path] for crop in gallery]],
        query_ids=[crop.person for crop in query],
        gallery_ids=[crop.person for crop in gallery],
        query_cameras=[str(crop.camera) for crop in query] if cameras_known else None,
        gallery_cameras=[str(crop.camera) for crop in gallery] if cameras_known else None,
        query_sources=[picture[crop.path] for crop in query],
        gallery_sources=[picture[crop.path] for crop in gallery],
        **protocol,
    )
    if not scores.same_camera_rule:
        log.info("Cameras are unknown or all the same, so same-camera matches count as correct.")
    if scores.skipped:
        log.info(f"Queries skipped, with no correct match in the gallery: {scores.skipped:,}.")
    return scores


def _pictures(crops: list[Crop]) -> dict[Path, int]:
    """A number for each file, shared by its copies, so that a query never matches itself.

    A copy has the same content or, if it was encoded again, the same benchmark file name.
    """
    numbers: dict[Path, int] = {}
    known: dict[str, int] = {}
    for path in dict.fromkeys(crop.path for crop in crops):
        keys = [content_mark(path), *([path.stem] if parse_name(path) else [])]
        numbers[path] = next((known[key] for key in keys if key in known), len(numbers))
        known.update(dict.fromkeys(keys, numbers[path]))
    return numbers


def _views(dataset: Dataset) -> list[list[Crop]]:
    """For each query, every picture of its person in its camera."""
    if len({crop.camera for crop in dataset.query + dataset.gallery} - {None}) < 2:
        raise PasserbyError(
            "Multi-query pools a person's pictures by camera: it needs two or more."
        )
    groups: dict[tuple[str, str | None], list[Crop]] = {}
    for crop in dataset.multi_query or dataset.query:
        groups.setdefault((crop.person, crop.camera), []).append(crop)
    return [groups.get((crop.person, crop.camera), [crop]) for crop in dataset.query]


def unseen_by(manifest: Manifest, dataset: Dataset) -> Dataset:
    """Without the test people that the model trained on, as another --holdout would bring in."""
    marks = {mark for data in manifest.training_data for mark in data.marks}
    if dataset.held_out and any(data.name.endswith(UNLABELLED) for data in manifest.training_data):
        log.warning(
            "This model was adapted without labels. If these people were in that footage, they are "
            "not held out from it, and people who come later will score lower."
        )
    if not marks or not dataset.held_out:
        return dataset
    seen = {crop.person for crop in dataset.gallery if content_mark(crop.path) in marks}
    query, gallery = (
        [crop for crop in crops if crop.person not in seen]
        for crops in (dataset.query, dataset.gallery)
    )
    if seen and count_people(query) < 2:
        raise PasserbyError(
            f"The model trained on the people in {dataset.name}, so scores on them would mislead: "
            "test it on other people."
        )
    if seen:
        log.info(f"People left out because the model trained on them: {len(seen):,}.")
    return replace(dataset, query=query, gallery=gallery)
