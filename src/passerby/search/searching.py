"""Searching a folder of crops or a gallery."""

from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from passerby.core.errors import PasserbyError, UnreadableImageError
from passerby.core.images import ImageLike
from passerby.core.progress import log
from passerby.core.quality import Flaw, doubt, flaw_of, shared_flaw
from passerby.datasets.names import is_distractor, parse_name
from passerby.datasets.records import JUNK
from passerby.retrieval.calibration import gallery_threshold
from passerby.retrieval.shortlist import rank
from passerby.retrieval.similarity import Floats, similarity_rows
from passerby.runtime.embedder import Embedder

if TYPE_CHECKING:
    from passerby.gallery.gallery import Gallery

Picture = TypeVar("Picture", bound=ImageLike)


class Query(NamedTuple):
    """One person to search for."""

    name: str
    picture: ImageLike | None
    vectors: Floats | None
    sightings: Sequence[int] = ()
    flaw: Flaw | None = None  # why it shows too little for a confident match


class Result(NamedTuple):
    query: str
    picture: ImageLike | None
    matches: list[dict[str, Any]]
    pictures: list[ImageLike | None]


def embed_readable(
    embedder: Embedder, paths: Sequence[Picture], flip: bool = False
) -> tuple[list[Picture], Floats]:
    """The files that can be read, and their vectors. The others are named in a warning each."""
    readable: list[Picture] = []
    vectors = np.empty((len(paths), embedder.dimensions), np.float32)
    for path, result in zip(paths, embedder.stream(paths, flip=flip), strict=True):
        if not isinstance(result, UnreadableImageError):
            vectors[len(readable)] = result
            readable.append(path)
        elif len(paths) == 1:
            raise result
        else:
            log.warning(f"Skipped {result.source}: {result.cause}.")
    if not readable:
        raise PasserbyError(
            f"None of the {len(paths)} files could be read: give JPEG or PNG crops."
        )
    return readable, vectors[: len(readable)]


def make_queries(
    embedder: Embedder, pictures: Mapping[str, ImageLike], sightings: Sequence[int], together: bool
) -> list[Query]:
    """One for each picture and sighting, or one for all. Unreadable pictures are reported."""
    queries = []
    if pictures:
        readable, vectors = embed_readable(embedder, [*pictures.values()])
        names = {id(picture): name for name, picture in pictures.items()}  # arrays have no hash
        queries = [
            Query(names[id(picture)], picture, vectors[[row]], flaw=flaw_of(picture))
            for row, picture in enumerate(readable)
        ]
        if together:
            flaw = None if sightings else shared_flaw(query.flaw for query in queries)
            return [queries[0]._replace(vectors=vectors, sightings=sightings, flaw=flaw)]
    queries += [Query(f"sighting {number}", None, None, [number]) for number in sightings]
    return [queries[0]._replace(sightings=sightings)] if together else queries


def search_folder(
    embedder: Embedder, queries: list[Query], paths: list[Path], top: int, rerank: bool, expand: int
) -> list[Result]:
    paths, vectors = embed_readable(embedder, paths)
    calibration = embedder.manifest.calibration
    threshold = gallery_threshold(calibration, len(paths)) if calibration else None
    means = np.stack([query.vectors.mean(axis=0) for query in queries if query.vectors is not None])
    flaw = cache(flaw_of)

    def match(query: Query, path: Path, score: float) -> dict[str, Any]:
        passes = threshold is not None and score >= threshold
        # Only what passes is decoded again, so the check costs next to nothing.
        reason = doubt(query.flaw, flaw(path) if passes and not query.flaw else None)
        return {
            "source": str(path),
            "score": round(score, 6),
            "threshold": threshold,
            "confident": passes and not reason,
            "same_id": _same_id(query.name, str(path)),
            "doubt": reason,
        }

    results = []
    for query, mean, scores in zip(queries, means, similarity_rows(means, vectors), strict=True):
        rows = rank(mean, vectors, scores, top, rerank, expand)
        found = {paths[row]: min(float(scores[row]), 1.0) for row in rows}
        matches = [match(query, path, score) for path, score in found.items()]
        results.append(Result(query.name, query.picture, matches, [*found]))
    return results


def search_gallery(
    gallery: "Gallery", queries: list[Query], top: int, **options: Any
) -> list[Result]:
    results = []
    for query in queries:
        found = gallery.search(top=top, vectors=query.vectors, sighting=query.sightings, **options)
        matches = [m.as_dict() | {"same_id": _same_id(query.name, m.source)} for m in found]
        if query.flaw:  # the gallery is given only its vector
            matches = [m | {"confident": False, "doubt": doubt(query.flaw, None)} for m in matches]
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
    return None if is_distractor(wanted) and is_distractor(found) else wanted.person == found.person
