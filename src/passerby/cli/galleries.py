"""The commands that keep a gallery."""

import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from passerby.cli.asking import answer_to, ask
from passerby.cli.options import Cameras, GalleryModel, GalleryName, Json, Overwrite, Since, Until
from passerby.cli.output import print_json, print_table, printable
from passerby.core.errors import PasserbyError
from passerby.core.manifest import BUNDLED, MARKET
from passerby.core.progress import log

if TYPE_CHECKING:
    from passerby.gallery.gallery import Gallery

Yes = Annotated[bool, Parameter(help="Do not ask before erasing.")]
PREVIEW_ROWS = 20


def open_gallery(location: str, model: str | None = None, create: bool = False) -> "Gallery":
    from passerby.gallery.gallery import Gallery

    return Gallery(location, model, create=create)


def note_unknown_cameras(gallery: "Gallery", wanted: list[str] | None) -> None:
    known = [name for name in gallery.cameras() if name is not None] if wanted else []
    for name in wanted or []:
        if name not in known:
            others = ", ".join(known[:PREVIEW_ROWS]) or "none"
            log.warning(
                printable(f"No sighting has the camera '{name}'. The cameras are: {others}.")
            )


def suggest_adapting(gallery: "Gallery") -> bool:
    from passerby.gallery.examples import worth_adapting

    if worth := worth_adapting(gallery.transactions):
        command = f"passerby adapt {shlex.quote(gallery.name)} --out runs/site"
        log.info(printable(f"The gallery holds enough to improve its model: `{command}`."))
    return worth


def forget(
    gallery: GalleryName,
    /,
    *,
    sighting: list[int] | None = None,
    person: str | None = None,
    source: list[str] | None = None,
    label: str | None = None,
    camera: Cameras = None,
    since: Since = None,
    until: Until = None,
    older_than: str | None = None,
    like: list[Path] | None = None,
    min_score: float | None = None,
    preview: bool = False,
    sheet: Path | None = None,
    overwrite: Overwrite = False,
    yes: Yes = False,
    model: GalleryModel = None,
    json: Json = False,
) -> None:
    """Erase for good the sightings that meet every condition, after showing them and asking.

    Parameters
    ----------
    sighting
        One or more sightings' ids.
    person
        A saved person, for the sightings confirmed for them. Their name goes with the last one.
    source
        A file, or a folder for everything below it. Repeat for more.
    label
        A label given to `index`.
    older_than
        An age, such as 30d.
    like
        A picture of the person to forget. Repeat for more. Confident matches are selected, and
        possible ones are offered.
    min_score
        With --like: select every sighting with this raw score instead.
    preview
        Only show what would be erased.
    sheet
        Save a picture of what would be erased, as .png or .jpg.
    """
    conditions = sighting, person, source, label, camera, since, until, older_than, like
    if all(condition is None for condition in conditions):
        raise PasserbyError(
            "Say what to forget: --sighting, --person, --source, --label, --camera, --older-than "
            "or --like."
        )
    if sheet:
        from passerby.search.sheets import check_sheet, save_sightings

        check_sheet(sheet, 1, 1, [gallery, *(like or []), *(source or [])], overwrite)
    with open_gallery(gallery, model) as opened:
        ids = opened.find(
            sighting=sighting,
            person=person,
            source=source,
            label=label,
            camera=camera,
            since=since,
            until=until,
            older_than=older_than,
            min_score=None if like else min_score,
        )
        ids, possible = opened.find_like(like, ids, min_score) if like else (ids, [])
        if not ids:
            note_unknown_cameras(opened, camera)
        _show(opened, ids)
        if possible:
            count = (
                f"{len(possible):,} more" if ids else f"None is confident, but {len(possible):,}"
            )
            log.info(f"{count} may show the person. The most alike come first:")
            _show(opened, possible)
        if sheet and (ids or possible):
            save_sightings(opened, ids, sheet, overwrite, possible)
        if not preview and not yes:
            if ids:
                _confirm(f"Erase {len(ids):,} sighting(s) for good?")
            chosen = _choose(possible) if possible else set()
            ids, possible = sorted({*ids, *chosen}), [n for n in possible if n not in chosen]
        erased = 0 if preview else opened.forget(ids, person=person)
    if json:
        remaining = {"possible": possible} if like else {}
        print_json({"matched": len(ids), "erased": erased, "sightings": ids} | remaining)
    else:
        remain = f" Possible matches that remain: {len(possible):,}." if like else ""
        print(f"Sightings matched: {len(ids):,}. Erased: {erased:,}.{remain}")
    if possible:
        log.info("See the possible matches with --sheet, and erase any with --sighting ID.")
    if erased:
        log.info("The source files are untouched, and indexing them again leaves these out.")


def _show(gallery: "Gallery", ids: list[int]) -> None:
    rows = [
        [
            found.id,
            f"{found.time:%Y-%m-%d %H:%M:%S}",
            found.camera or "",
            found.label or "",
            found.source,
        ]
        for found in gallery.get(ids[:PREVIEW_ROWS])
    ]
    if rows:
        print_table([["id", "time", "camera", "label", "source"], *rows], file=sys.stderr)
    if len(ids) > PREVIEW_ROWS:
        log.info(f"... and {len(ids) - PREVIEW_ROWS:,} more.")


def _confirm(question: str) -> None:
    if not ask(question):
        raise PasserbyError("Nothing was erased: answer y, or give --yes.")


def _choose(possible: list[int]) -> set[int]:
    answer = answer_to("Type the ids of the possible matches to erase too, or nothing:")
    words = set(answer.replace(",", " ").split())
    if unknown := words - {*map(str, possible), "n", "no"}:
        raise PasserbyError(f"Nothing was erased: {min(unknown)} is not a possible match's id.")
    return {number for number in possible if str(number) in words}


def retain(gallery: GalleryName, period: str, /, *, yes: Yes = False, json: Json = False) -> None:
    """Set how long a gallery keeps sightings. Older ones are erased whenever it is used.

    Parameters
    ----------
    period
        Such as 30d or 12h, or 'forever'.
    """
    forever = period.strip().lower() == "forever"
    with open_gallery(gallery) as opened:
        expired = [] if forever else opened.find(older_than=period)
        if expired and not yes:
            _show(opened, expired)
            _confirm(f"This erases {len(expired):,} sighting(s) now, for good. Go on?")
        opened.retention = None if forever else period
    info(gallery, json=json)


def model_name(gallery: "Gallery") -> str:
    folder = gallery.model_folder
    name = folder.name if folder and folder.parent == BUNDLED else folder or "not found"
    return printable(f"{gallery.fingerprint[:12]} ({name})")


def info(
    gallery: GalleryName,
    /,
    *,
    show_log: Annotated[int, Parameter(name="--log")] = 0,
    json: Json = False,
) -> None:
    """Show what a gallery holds.

    Parameters
    ----------
    show_log
        Also show this many of the latest searches and erasures.
    """
    with open_gallery(gallery) as opened:
        cameras, retention, events = (
            opened.cameras(),
            opened.retention,
            opened.log(max(show_log, 0)),
        )
        fingerprint, people = opened.fingerprint, opened.people()
        model, folder = model_name(opened), opened.model_folder
        worth_adapting = suggest_adapting(opened)
        if folder == MARKET:
            command = printable(f"passerby reindex {shlex.quote(opened.name)}")
            log.info(f"The default model does better on most cameras. To move to it: `{command}`.")
    rows = [
        [event.time.isoformat(timespec="seconds"), event.action, event.sightings]
        for event in events
    ]
    if json:
        print_json(
            {
                "sightings": sum(cameras.values()),
                "cameras": [{"camera": name, "sightings": n} for name, n in cameras.items()],
                "people": [vars(person) for person in people],
                "retention_seconds": retention and retention.total_seconds(),
                "model": fingerprint,
                "model_folder": folder and str(folder),
                "worth_adapting": worth_adapting,
                "log": [
                    dict(zip(("time", "action", "sightings"), row, strict=True)) for row in rows
                ],
            }
        )
        return
    print_table(
        [
            ["sightings", f"{sum(cameras.values()):,}"],
            *([f"  camera {name or '(none)'}", f"{n:,}"] for name, n in cameras.items()),
            *([["people", f"{len(people):,}"]] if people else []),
            *([f"  {p.name}", f"{len(p.confirmed):,} confirmed"] for p in people),
            ["retention", str(retention or "forever").removesuffix(", 0:00:00")],
            ["model", model],
        ]
    )
    if rows:
        print_table([["time", "action", "sightings"], *rows])
