"""One person's visits as a single HTML file, to hand over or print."""

import io
from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import jinja2
from PIL import Image

import passerby
from passerby.core.errors import PasserbyError
from passerby.core.files import StrPath, write_bytes
from passerby.core.images import Pixels
from passerby.core.manifest import bundled_name
from passerby.core.outputs import check_output
from passerby.core.progress import log, track
from passerby.gallery.gallery import Gallery
from passerby.gallery.recordings import Recording
from passerby.gallery.records import Sighting
from passerby.search.clips import people_finder
from passerby.search.picking import people_if_scene
from passerby.search.sheets import check_not_indexed
from passerby.search.visits import Visits, find_visits
from passerby.visualisation.blurring import Box, single_out

TEMPLATE = Path(__file__).with_name("report.html")
FRAME_PIXELS = (1280, 1280)


@dataclass
class _Source:
    number: int
    name: str
    absence: str | None
    digest: tuple[str, str] | None


@dataclass
class _Visit:
    mark: str  # 1, 2, ... if confirmed, and S1, S2, ... if suggested
    sighting: Sighting
    source: _Source
    thumbnail: bytes | None
    frame: bytes | None = None
    crowded: bool = False  # its picture shows several people, and no box says which is meant


def save_report(
    gallery: Gallery,
    out: StrPath,
    person: str | None = None,
    *,
    sighting: Sequence[int] = (),
    suggested: bool = False,
    blur: bool = True,
    detector: str | None = None,
    overwrite: bool = False,
) -> Visits:
    """Save an account of where one person was, and when.

    Args:
        gallery: Where their sightings are.
        out: The .html file to write.
        person: The name of a saved person.
        sighting: Ids of sightings that you have confirmed to show them.
        suggested: Also show, set apart, the likely matches that nobody has confirmed.
        blur: Blur everyone else whom the detector finds.
        detector: A detector's folder or name, in place of the bundled one.
        overwrite: Replace a file that is there.

    Returns:
        The visits in the report.

    Example:
        >>> save_report(gallery, "red-coat.html", "Red coat")
    """
    path = Path(out)
    if path.suffix.lower() not in (".html", ".htm"):
        raise PasserbyError(f"Cannot write a report to {path}: end its name with .html.")
    check_not_indexed(gallery, path)
    check_output(path, overwrite=overwrite, inputs=[gallery.name])
    html, visits = report(gallery, person, sighting, suggested, blur, detector)
    write_bytes(path, html.encode())
    return visits


def report(
    gallery: Gallery,
    person: str | None,
    sighting: Sequence[int],
    suggested: bool,
    blur: bool,
    detector: str | None = None,
) -> tuple[str, Visits]:
    """The page that `save_report` writes, and the visits in it."""
    visits = find_visits(gallery, person, sighting=sighting, suggest=suggested)
    if missing := set(sighting) - {found.id for found in visits.confirmed}:
        raise PasserbyError(f"{gallery.name} has no sighting {min(missing)}: it may be erased.")
    if not visits.confirmed:
        raise PasserbyError("There is nothing to report yet: confirm a sighting first.")
    marked = [(f"{n}", s) for n, s in enumerate(visits.confirmed, 1)]
    marked += [(f"S{n}", s) for n, s in enumerate(visits.suggested, 1)]
    sources: dict[int, _Source] = {}
    shown: dict[int, _Visit] = {}
    for mark, found in track(marked, "Reading sources", len(marked)):
        recording = Recording(gallery.transactions, found.id)
        if recording.source not in sources:
            facts = recording.name, recording.absence, recording.digest()
            sources[recording.source] = _Source(len(sources) + 1, *facts)
            if recording.absence:
                log.warning(f"{recording.name} {recording.absence}: used the stored pictures.")
        source = sources[recording.source]
        shown[found.id] = _visit(mark, found, source, recording, blur, detector)
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"jpeg": _data_url, "zone": _zone}
    html = environment.from_string(TEMPLATE.read_text("utf-8")).render(
        name=person and gallery.person(person).name,
        visits=visits,
        shown=shown,
        timeline=visits.timeline(),
        sources=sources.values(),
        blurred=blur,
        fingerprint=gallery.fingerprint,
        model=bundled_name(gallery.fingerprint),
        version=passerby.__version__,
        now=datetime.now().astimezone(),
    )
    return html, visits


def _visit(
    mark: str,
    sighting: Sighting,
    source: _Source,
    recording: Recording,
    blur: bool,
    detector: str | None,
) -> _Visit:
    visit = _Visit(mark, sighting, source, sighting.thumbnail)
    if source.absence:
        return visit
    pixels = recording.still()
    if sighting.box:
        visit.frame = _frame(pixels, sighting.box, people_finder(detector)(pixels) if blur else [])
    elif blur and (people := people_if_scene(pixels, detector)):
        # A whole scene that was indexed as a crop. Its stored picture shows everyone too.
        visit.thumbnail, visit.crowded = None, len(people) > 1
        subject = None if visit.crowded else people[0]
        visit.frame = _frame(pixels, subject, people_finder(detector)(pixels))
        if visit.crowded:
            log.warning(
                f"{source.name} shows several people, so all are blurred. "
                "Index it with --pictures scenes to report one of them."
            )
    elif not sighting.thumbnail:  # a crop has no frame around it
        visit.frame = _frame(pixels, None, [])
    return visit


def _frame(pixels: Pixels, subject: Box | None, blurred: Sequence[Box]) -> bytes:
    picture = Image.fromarray(pixels)
    single_out(picture, subject, blurred)
    picture.thumbnail(FRAME_PIXELS)
    picture.save(encoded := io.BytesIO(), "JPEG", quality=85)
    return encoded.getvalue()


def _data_url(jpeg: bytes) -> str:
    return f"data:image/jpeg;base64,{b64encode(jpeg).decode()}"


def _zone(moment: datetime) -> str:
    offset = f"{moment:%z}"
    return f"UTC{offset[:3]}:{offset[3:5]}"
