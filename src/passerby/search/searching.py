"""Searching a folder of crops or a gallery."""

from collections.abc import Mapping, Sequence
from functools import cache
from itertools import starmap
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from passerby.core.errors import PasserbyError, UnreadableImageError
from passerby.core.images import ImageLike
from passerby.core.progress import log
from passerby.core.quality import Flaw, flaw_of, shared_flaw
from passerby.core.times import as_datetime
from passerby.datasets.names import camera_of, is_distractor, parse_name
from passerby.datasets.records import JUNK
from passerby.gallery.records import Match
from passerby.retrieval.in_memory import InMemory
from passerby.retrieval.matching import Judgement, Person, search
from passerby.retrieval.similarity import Floats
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
    confident: int  # of all matches, also those past the top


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
            flaw = shared_flaw(query.flaw for query in queries)
            return [queries[0]._replace(vectors=vectors, sightings=sightings, flaw=flaw)]
    queries += [Query(f"sighting {number}", None, None, [number]) for number in sightings]
    return [queries[0]._replace(sightings=sightings)] if together else queries


def search_folder(
    embedder: Embedder,
    queries: list[Query],
    paths: list[Path],
    top: int,
    rerank: bool = False,
    expand: int = 0,
    query_camera: str | None = None,
) -> list[Result]:
    paths, vectors = embed_readable(embedder, paths)
    cameras = [*map(camera_of, paths)]
    among = InMemory(vectors, cameras, cache(lambda row: flaw_of(paths[row])))
    known = among.learn(embedder.manifest)

    def match(row: int, judgement: Judgement) -> Match:
        path, time = str(paths[row]), as_datetime(paths[row].stat().st_mtime)
        return Match(
            id=0, source=path, camera=cameras[row], label=None, time=time, **judgement._asdict()
        )

    results = []
    for query in queries:
        assert query.vectors is not None
        person = Person(query.vectors.mean(axis=0), query_camera, query.flaw)
        found = search(among, known, person, top, rerank, expand, also="confident")
        results.append(_result(query, query.picture, [*starmap(match, found.items())], top))
    return results


def search_gallery(
    gallery: "Gallery", queries: list[Query], top: int, **options: Any
) -> list[Result]:
    results = []
    for query in queries:
        who: dict[str, Any] = {
            "vectors": query.vectors,
            "sighting": query.sightings,
            "flaw": query.flaw,
        }
        found = gallery.search(top=top, all_confident=True, **who, **options)
        picture = (
            query.picture
            if query.picture is not None
            else gallery.get(query.sightings)[0].thumbnail
        )
        results.append(_result(query, picture, found, top))
    return results


def _result(query: Query, picture: ImageLike | None, found: list[Match], top: int) -> Result:
    matches = [m.as_dict() | {"same_id": _same_id(query.name, m.source)} for m in found[:top]]
    # Of a gallery, thumbnails only: the paths in a stranger's gallery are not ours to open.
    pictures: list[ImageLike | None] = [m.thumbnail if m.id else m.source for m in found[:top]]
    return Result(query.name, picture, matches, pictures, sum(match.confident for match in found))


def _same_id(query: str, match: str) -> bool | None:
    """By the ids in benchmark file names. Folders are no guide: they may be cameras or days."""
    wanted, found = parse_name(Path(query)), parse_name(Path(match))
    if not wanted or not found or JUNK in (wanted.person, found.person):
        return None
    return None if is_distractor(wanted) and is_distractor(found) else wanted.person == found.person
