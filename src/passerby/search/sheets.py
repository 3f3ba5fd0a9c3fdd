"""Search results and sightings as sheets."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from passerby.core.boxes import cut
from passerby.core.errors import PasserbyError
from passerby.core.files import StrPath
from passerby.core.images import Pixels
from passerby.core.outputs import input_in_the_way
from passerby.core.progress import log
from passerby.search.searching import Result
from passerby.visualisation.saving import check_picture, save_picture
from passerby.visualisation.sheet import (
    MAX_COLUMNS,
    MAX_ROWS,
    Tile,
    Verdict,
    rank_sheet,
    tile_sheet,
)

if TYPE_CHECKING:
    from passerby.gallery.gallery import Gallery

VERDICTS: dict[bool | None, Verdict] = {True: "right", False: "wrong", None: "unknown"}
COLUMNS = 12


def check_sheet(
    path: Path, rows: int, columns: int, inputs: Iterable[StrPath], overwrite: bool = False
) -> None:
    """Before the search, so that a mistake costs no time."""
    check_picture(path, overwrite, inputs)
    if rows > MAX_ROWS or columns > MAX_COLUMNS:
        raise PasserbyError(
            f"A sheet holds up to {MAX_ROWS} rows of {MAX_COLUMNS} results, "
            f"not {rows} of {columns}: ask for fewer."
        )


def check_not_indexed(gallery: "Gallery", path: Path) -> None:
    """A gallery's sources are inputs too."""
    if path.is_file() and gallery.find(source=path):
        raise input_in_the_way(path)


def save_results(results: list[Result], path: Path, overwrite: bool = False) -> None:
    rows = [
        [
            Tile(result.picture, Path(result.query).name, "query"),
            *map(_tile, result.matches, result.pictures),
        ]
        for result in results
    ]
    save_picture(rank_sheet(rows), path, overwrite)
    log.info(f"Saved the sheet to {path}.")


def _tile(match: dict[str, Any], picture: Any) -> Tile:
    score = f"{match['likeness']:.2f}{'' if match['confident'] else '?'}"
    notes = (f"sighting {match['id']}", *_where(match)) if "id" in match else ()
    return Tile(picture, Path(match["source"]).name, score, VERDICTS[match["same_id"]], notes)


def _where(sighting: dict[str, Any]) -> tuple[str, ...]:
    """Its camera, day and time of day."""
    return sighting["camera"] or "no camera", sighting["time"][:10], sighting["time"][11:19]


def save_sightings(
    gallery: "Gallery",
    ids: list[int],
    path: Path,
    overwrite: bool = False,
    possible: Sequence[int] = (),
) -> None:
    check_not_indexed(gallery, path)
    tiles = [
        Tile(
            found.thumbnail,
            Path(found.source).name,
            f"#{found.id}{'?' * (found.id in possible)}",
            notes=_where(found.as_dict()),
        )
        for found in gallery.get([*ids, *possible][: MAX_ROWS * COLUMNS])
    ]
    title = f"{len(tiles):,} of the {len(ids) + len(possible):,} sightings that match."
    title += " Those with ? are only possible." * bool(possible)
    save_picture(tile_sheet(_wrapped(tiles), title), path, overwrite)
    log.info(f"Saved the sheet to {path}. It shows these people: delete it after use.")


def save_people(
    picture: Pixels, boxes: list[list[float]], path: Path, overwrite: bool = False
) -> None:
    tiles = [Tile(cut(picture, box), "", f"pick {n}") for n, box in enumerate(boxes, start=1)]
    save_picture(
        tile_sheet(_wrapped(tiles), "The people found, from left to right."), path, overwrite
    )
    log.info(f"Saved the sheet to {path}.")


def _wrapped(tiles: list[Tile]) -> list[list[Tile]]:
    return [tiles[start : start + COLUMNS] for start in range(0, len(tiles), COLUMNS)]
