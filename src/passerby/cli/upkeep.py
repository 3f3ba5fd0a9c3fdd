"""The commands that correct, rebuild, check and copy a gallery."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from passerby.cli.asking import ask
from passerby.cli.galleries import PREVIEW_ROWS, model_name, note_unknown_cameras, open_gallery
from passerby.cli.options import GalleryName, Json, Model, Overwrite
from passerby.cli.output import print_json, printable
from passerby.core.errors import PasserbyError
from passerby.core.progress import log


def correct(
    gallery: GalleryName,
    /,
    *,
    camera: str | None = None,
    source: Annotated[list[str] | None, Parameter(json_list=False)] = None,
    rename: str | None = None,
    shift: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    json: Json = False,
) -> None:
    """Correct a camera's name or clock, without indexing again. Sightings keep their ids.

    Parameters
    ----------
    camera
        The camera to correct.
    source
        A file to correct, or a folder for everything below it. Repeat for more.
    rename
        The camera's new name. If a whole camera is renamed, its later clips follow.
    shift
        What to add to the times, such as 90s or -1h.
    """
    with open_gallery(gallery) as opened:
        count = opened.correct(camera=camera, source=source, rename=rename, shift=shift)
        if not count:
            note_unknown_cameras(opened, [camera] if camera else None)
            raise PasserbyError(
                "No sighting matches, so nothing was corrected: see `passerby info`."
            )
    if json:
        print_json({"corrected": count})
    else:
        print(f"Sightings corrected: {count:,}.")


def reindex(
    gallery: GalleryName, /, *, model: Model = "default", yes: bool = False, json: Json = False
) -> None:
    """Move a gallery to another model, by embedding its sources again.

    Parameters
    ----------
    yes
        Do not ask before using the thumbnails of sightings whose sources are gone.
    """
    from passerby.gallery.reindexing import THUMBNAILS_QUESTION

    with open_gallery(gallery, model) as opened:
        before = model_name(opened)
        count = opened.reindex(lambda gone: yes or ask(THUMBNAILS_QUESTION.format(gone)))
        log.info(f"Its model was {before}, and is {model_name(opened)}.")
    if json:
        print_json({"sightings": count})
    else:
        print(f"Sightings embedded again: {count:,}.")


def check(gallery: GalleryName, /, *, repair: bool = False, json: Json = False) -> None:
    """Verify everything that a gallery stores, and rebuild its search index if that is damaged.

    Parameters
    ----------
    repair
        Also erase damaged sightings. Indexing their sources then brings them back.
    """
    with open_gallery(gallery) as opened:
        found = opened.check(repair)
    for fault in found.mended:
        log.warning(printable(f"Mended: {fault}."))
    if found.damaged:
        shown = ", ".join(map(str, found.damaged[:PREVIEW_ROWS]))
        more = ", ..." * (len(found.damaged) > PREVIEW_ROWS)
        mend = "Index their sources again." if found.mended else ""
        log.warning(f"Damaged sightings: {shown}{more}. {mend}".strip())
    if json:
        print_json(asdict(found))
    elif not found.faults:
        print(f"The gallery is sound. Sightings: {found.sightings:,}.")
    if found.faults:
        mend = ", or erase what is damaged with --repair" * bool(found.sightings or found.damaged)
        raise PasserbyError(
            f"{opened.name} is damaged ({'; '.join(found.faults)}): restore it from a backup{mend}."
        )


def copy(gallery: GalleryName, out: Path, /, *, overwrite: Overwrite = False) -> None:
    """Copy a gallery's file safely, even while it is in use.

    Parameters
    ----------
    out
        The new file.
    """
    with open_gallery(gallery) as opened:
        opened.copy(out, overwrite)
    log.info(printable(f"Copied it to {out}. Erasing from the one does not reach the other."))
