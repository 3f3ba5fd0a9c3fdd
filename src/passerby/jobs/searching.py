"""Searching a folder of crops."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from passerby.core.errors import PasserbyError, UnreadableImageError
from passerby.core.folders import find_images
from passerby.core.progress import log
from passerby.datasets.names import parse_name
from passerby.datasets.records import JUNK
from passerby.pictures.sheet import Tile, Verdict
from passerby.retrieval.similarity import Floats, best, pooled, similarity_rows
from passerby.runtime.embedder import Embedder

Result = dict[str, Any]  # {"query": ..., "matches": [{"source": ..., "score": ...}]}

DISTRACTOR = "0000"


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


def search_folder(
    embedder: Embedder, queries: Sequence[Path], folder: Path, top: int, together: bool = False
) -> list[Result]:
    """The `top` pictures most like each query. A query never matches its own file."""
    query_vectors = embedder.embed(queries)
    paths, vectors = embed_readable(embedder, find_images([folder]))
    positions: dict[tuple[int, int], list[int]] = {}
    for position, path in enumerate(paths):
        positions.setdefault(_file_identity(path), []).append(position)

    groups = [list(queries)] if together else [[query] for query in queries]
    if together:
        query_vectors = pooled(query_vectors)[None]
    results = []
    for group, scores in zip(groups, similarity_rows(query_vectors, vectors), strict=True):
        for query in group:
            scores[positions.get(_file_identity(query), [])] = -np.inf
        matches = [
            {
                "source": str(paths[index]),
                "score": round(min(float(scores[index]), 1), 6),
                "same_person": _same_person(group[0], paths[index]),
            }
            for index in best(scores, top)
        ]
        results.append({"query": str(group[0]), "matches": matches})
    return results


def _file_identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


def _same_person(query: Path, match: Path) -> bool | None:
    """By the ids in benchmark file names. Folders are no guide: they may be cameras or days."""
    wanted, found = parse_name(query), parse_name(match)
    if not wanted or not found or JUNK in (wanted.person, found.person):
        return None
    return None if wanted.person == found.person == DISTRACTOR else wanted.person == found.person


def sheet_rows(results: list[Result]) -> list[list[Tile]]:
    verdicts: dict[bool | None, Verdict] = {True: "right", False: "wrong", None: "unknown"}
    return [
        [
            Tile(result["query"], Path(result["query"]).name, "query"),
            *(
                Tile(
                    match["source"],
                    Path(match["source"]).name,
                    f"{match['score']:.2f}",
                    verdicts[match.get("same_person")],
                )
                for match in result["matches"]
            ),
        ]
        for result in results
    ]
