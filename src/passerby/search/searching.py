"""Searching a folder of crops or a gallery."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from passerby.core.errors import PasserbyError, UnreadableImageError
from passerby.core.images import ImageLike
from passerby.core.progress import log
from passerby.datasets.names import parse_name
from passerby.datasets.records import JUNK
from passerby.retrieval.calibration import gallery_threshold
from passerby.retrieval.shortlist import rank
from passerby.retrieval.similarity import Floats, similarity_rows
from passerby.runtime.embedder import Embedder

if TYPE_CHECKING:
    from passerby.gallery.gallery import Gallery

DISTRACTOR = "0000"


class Query(NamedTuple):
    """One person to search for."""

    name: str
    picture: ImageLike | None
    vectors: Floats | None
    sightings: Sequence[int] = ()


class Result(NamedTuple):
    query: str
    picture: ImageLike | None
    matches: list[dict[str, Any]]
    pictures: list[ImageLike | None]


def embed_readable(
    embedder: Embedder, paths: Sequence[Path], flip: bool = False
) -> tuple[list[Path], Floats]:
    """The files that can be read, and their vectors. The others are named in a warning each."""
    readable: list[Path] = []
    vectors = np.empty((len(paths), embedder.dimensions), np.float32)
    for path, result in zip(paths, embedder.stream(paths, flip=flip), strict=True):
        if not isinstance(result, UnreadableImageError):
            vectors[len(readable)] = result
            readable.append(path)
        elif len(paths) == 1:
            raise result
        else:
            log.warning(f"Skipped {path}: {result.cause}.")
    if not readable:
        raise PasserbyError(
            f"None of the {len(paths)} files could be read: give JPEG or PNG crops."
        )
    return readable, vectors[: len(readable)]


def make_queries(
    embedder: Embedder, pictures: Mapping[str, ImageLike], sightings: Sequence[int], together: bool
) -> list[Query]:
    vectors = embedder.embed([*pictures.values()]) if pictures else None
    queries = [
        *(
            Query(name, picture, None if vectors is None else vectors[[i]])
            for i, (name, picture) in enumerate(pictures.items())
        ),
        *(Query(f"sighting {number}", None, None, [number]) for number in sightings),
    ]
    return [queries[0]._replace(vectors=vectors, sightings=sightings)] if together else queries


def search_folder(
    embedder: Embedder, queries: list[Query], paths: list[Path], top: int, rerank: bool, expand: int
) -> list[Result]:
    paths, vectors = embed_readable(embedder, paths)
    calibration = embedder.manifest.calibration
    threshold = gallery_threshold(calibration, len(paths)) if calibration else None
    means = np.stack([query.vectors.mean(axis=0) for query in queries if query.vectors is not None])
    results = []
    for query, mean, scores in zip(queries, means, similarity_rows(means, vectors), strict=True):
        rows = rank(mean, vectors, scores, top, rerank, expand)
        found = {paths[row]: min(float(scores[row]), 1.0) for row in rows}
        matches = [
            {
                "source": str(path),
                "score": round(score, 6),
                "threshold": threshold,
                "confident": threshold is not None and score >= threshold,
                "same_id": _same_id(query.name, str(path)),
            }
            for path, score in found.items()
        ]
        results.append(Result(query.name, query.picture, matches, [*found]))
    return results


def search_gallery(
    gallery: "Gallery", queries: list[Query], top: int, **options: Any
) -> list[Result]:
    results = []
    for query in queries:
        found = gallery.search(top=top, vectors=query.vectors, sighting=query.sightings, **options)
        matches = [m.as_dict() | {"same_id": _same_id(query.name, m.source)} for m in found]
        # Thumbnails only: the paths in a stranger's gallery are not ours to open.
        picture = (
            query.picture
            if query.picture is not None
            else gallery.get(query.sightings)[0].thumbnail
        )
        results.append(Result(query.name, picture, matches, [m.thumbnail for m in found]))
    return results


def _same_id(query: str, match: str) -> bool | None:
    """By the ids in benchmark file names. Folders are no guide: they may be cameras or days."""
    wanted, found = parse_name(Path(query)), parse_name(Path(match))
    if not wanted or not found or JUNK in (wanted.person, found.person):
        return None
    return None if wanted.person == found.person == DISTRACTOR else wanted.person == found.person
