"""The commands of a review: saving a person, and handing over what was found."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from passerby.cli.galleries import open_gallery
from passerby.cli.options import DetectorName, GalleryModel, GalleryName, Json, Overwrite
from passerby.cli.output import print_json, print_table, printable
from passerby.core.errors import PasserbyError
from passerby.core.progress import log

NoBlur = Annotated[bool, Parameter(help="Leave other people as they are.")]
CHECK_BLUR = "Blurring can miss someone: look through it before you hand it over."


def person(
    gallery: GalleryName,
    name: str,
    /,
    *,
    confirm: list[int] | None = None,
    reject: list[int] | None = None,
    clear: list[int] | None = None,
    rename: str | None = None,
    remove: bool = False,
    json: Json = False,
) -> None:
    """Save a person or change their marks, and show the marks that they then have.

    Parameters
    ----------
    name
        Their name. With --confirm or --reject, a name that nobody has saves a new person.
    confirm
        The ids of sightings that show them.
    reject
        The ids of sightings that show someone else.
    clear
        The ids whose marks to take back. A person who is left with none is removed.
    rename
        Their new name.
    remove
        Erase their name and marks. Their sightings stay: `forget --person` erases those too.
    """
    from passerby.gallery.marking import UnknownPersonError

    confirm, reject, clear = confirm or [], reject or [], clear or []
    if sum([bool(confirm or reject or clear), rename is not None, remove]) > 1:
        raise PasserbyError("Do one thing at a time: change marks, --rename or --remove.")
    with open_gallery(gallery) as opened:
        try:
            saved = opened.person(name)
        except UnknownPersonError:
            if clear or not (confirm or reject):
                raise
            saved = opened.add_person(name, confirm, reject)
            log.info(printable(f"Saved a new person, '{saved.name}'."))
        else:
            if remove:
                saved = opened.mark(name, clear=saved.confirmed + saved.rejected)
            elif rename is not None:
                saved = opened.rename_person(name, rename)
            elif confirm or reject or clear:
                saved = opened.mark(name, confirm, reject, clear)
    if not saved.confirmed and not saved.rejected:
        log.info(printable(f"'{saved.name}' is removed. Their sightings stay."))
    if json:
        print_json(vars(saved))
    else:
        marks = {"confirmed": saved.confirmed, "rejected": saved.rejected}
        rows = ([kind, " ".join(map(str, ids)) or "none"] for kind, ids in marks.items())
        print_table([["name", saved.name], *rows])


def report(
    gallery: GalleryName,
    /,
    *,
    out: Path,
    person: str | None = None,
    sighting: list[int] | None = None,
    suggested: bool = False,
    no_blur: NoBlur = False,
    detector: DetectorName = None,
    overwrite: Overwrite = False,
    model: GalleryModel = None,
    json: Json = False,
) -> None:
    """Write one self-contained page: where a person was, and when.

    Parameters
    ----------
    out
        The .html file to write.
    person
        The name of a person saved in the gallery.
    sighting
        The ids of sightings that you have confirmed to show one person.
    suggested
        Also show, set apart, the likely matches that nobody has confirmed.
    """
    from passerby.search.reports import save_report

    if person is None and not sighting:
        raise PasserbyError("Say who the report is about: give --person NAME or --sighting ID.")
    with open_gallery(gallery, model) as opened:
        visits = save_report(
            opened,
            out,
            person,
            sighting=sighting or [],
            suggested=suggested,
            blur=not no_blur,
            detector=detector,
            overwrite=overwrite,
        )
    confirmed, likely = [s.id for s in visits.confirmed], [s.id for s in visits.suggested]
    if json:
        print_json({"out": str(out), "confirmed": confirmed, "suggested": likely})
    else:
        extra = f" and {len(likely):,} suggested" * suggested
        print(printable(f"Saved {len(confirmed):,} confirmed{extra} visit(s) to {out}."))
    if not no_blur:
        log.info(CHECK_BLUR)


def clip(
    gallery: GalleryName,
    /,
    *,
    sighting: int,
    out: Path,
    no_blur: NoBlur = False,
    detector: DetectorName = None,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Write the stretch of video that a sighting covers, with everyone else blurred.

    Parameters
    ----------
    sighting
        The sighting's id.
    out
        The .mp4 file to write. It has no sound.
    """
    from passerby.search.clips import save_clip

    with open_gallery(gallery) as opened:
        frames = save_clip(
            opened, sighting, out, blur=not no_blur, detector=detector, overwrite=overwrite
        )
    if json:
        print_json({"out": str(out), "frames": frames, "blurred": not no_blur})
    else:
        print(printable(f"Saved {frames:,} frames to {out}."))
    if not no_blur:
        log.info(CHECK_BLUR)
