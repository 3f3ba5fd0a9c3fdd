"""The commands for people in footage."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter, validators

from passerby.cli.galleries import open_gallery
from passerby.cli.options import (
    Cameras,
    DetectorName,
    FrameNumber,
    GalleryModel,
    GalleryName,
    Json,
    Overwrite,
    Since,
    Until,
    check_one_format,
)
from passerby.cli.output import print_csv, print_json, print_table
from passerby.core.progress import log


def detect(
    picture: Path,
    /,
    *,
    frame: FrameNumber = None,
    sheet: Path | None = None,
    overwrite: Overwrite = False,
    detector: DetectorName = None,
    json: Json = False,
) -> None:
    """Number the people in a photo or a video frame, for `search --pick`.

    Parameters
    ----------
    picture
        A photo or a video.
    sheet
        Also save their crops, as .png or .jpg.
    """
    from passerby.search.picking import people_in, scene
    from passerby.search.sheets import check_sheet, save_people

    if sheet:
        check_sheet(sheet, 1, 1, [picture], overwrite)
    pixels = scene(picture, frame)
    boxes = people_in(pixels, detector)
    if json:
        print_json([{"pick": number, "box": box} for number, box in enumerate(boxes, start=1)])
    else:
        print_table(
            [
                ["pick", "left", "top", "width", "height"],
                *([n, *box] for n, box in enumerate(boxes, 1)),
            ]
        )
    if sheet and boxes:
        save_people(pixels, boxes, sheet, overwrite)


def link(
    gallery: GalleryName,
    /,
    *,
    camera: Cameras = None,
    since: Since = None,
    until: Until = None,
    min_score: float | None = None,
    timeline: Path | None = None,
    mot: Path | None = None,
    mot_ids: Literal["visit", "person"] = "visit",
    overwrite: Overwrite = False,
    csv: bool = False,
    model: GalleryModel = None,
    json: Json = False,
) -> None:
    """Group a gallery's sightings into people, across gaps and cameras.

    Parameters
    ----------
    min_score
        Join groups whose mean raw score reaches this, in place of the confident matches.
    timeline
        Also save each person's path by camera, as .png or .jpg.
    mot
        Also save MOT text into this folder, a file for each video.
    mot_ids
        In MOT's convention, someone who leaves the view and returns is a new visit.
    csv
        Print the result as CSV.
    """
    from passerby.search.paths import save_mot, save_timeline, visits
    from passerby.search.sheets import check_not_indexed, check_sheet

    check_one_format(csv, json)
    if timeline:
        check_sheet(timeline, 1, 1, [gallery], overwrite)
    with open_gallery(gallery, model) as opened:
        if timeline:
            check_not_indexed(opened, timeline)
        people = opened.link(opened.find(camera=camera, since=since, until=until), min_score)
    if mot:  # first, as its files' names were not known in time to check them
        save_mot(visits(people) if mot_ids == "visit" else people, mot, overwrite)
    if timeline and people:
        save_timeline(people, timeline, overwrite)
    # A person's number depends on who else is listed. Their group's does not.
    named = [{"person": n, "group": min(s.id for s in p)} for n, p in enumerate(people, 1)]
    listed = list(zip(named, people, strict=True))
    rows = [{"person": who["person"]} | s.as_dict() | who for who, seen in listed for s in seen]
    if json:
        print_json([who | {"sightings": [s.as_dict() for s in seen]} for who, seen in listed])
    elif csv:
        print_csv(rows, ["person", "id", "source"])
    else:
        cells = [
            [
                *who.values(),
                s.id,
                s.camera or "",
                f"{s.time:%Y-%m-%d %H:%M:%S}",
                f"{s.end or s.time:%H:%M:%S}",
                s.source,
            ]
            for who, seen in listed
            for s in seen
        ]
        print_table([["person", "group", "sighting", "camera", "from", "to", "source"], *cells])
    log.info(
        f"{len(rows):,} sightings look like {len(people):,} people or fewer, as only confident "
        "matches are linked. Check each link by eye."
    )


def serve(
    gallery: GalleryName,
    /,
    *,
    port: Annotated[int, Parameter(validator=validators.Number(gte=0, lte=65_535))] = 8750,
    no_token: bool = False,
    model: GalleryModel = None,
) -> None:
    """Search a gallery from a page and a JSON API, on this machine only.

    Parameters
    ----------
    port
        The port on 127.0.0.1, or 0 for any free one.
    no_token
        Let every program and user on this machine in. Without it, the token is PASSERBY_TOKEN or
        a new random one.
    """
    from passerby.web.server import run

    with open_gallery(gallery, model) as opened:
        run(opened, port, no_token)
