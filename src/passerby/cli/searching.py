"""The commands that find and compare people."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

from passerby.cli.galleries import note_unknown_cameras, open_gallery
from passerby.cli.options import (
    Cameras,
    DetectorName,
    Expand,
    Flip,
    FrameNumber,
    GalleryModel,
    Json,
    Model,
    Overwrite,
    Rerank,
    Since,
    Until,
    check_one_format,
)
from passerby.cli.output import print_json, printable
from passerby.cli.results import print_results_csv, print_results_json, print_results_table
from passerby.core.errors import PasserbyError

Top = Annotated[int, Parameter(validator=validators.Number(gte=1))]
VERDICTS = {True: "likely the same person", False: "likely different people", None: "not sure"}


def search(
    queries: list[Path] | None = None,
    /,
    *,
    in_: Annotated[str, Parameter(name="--in")],
    top: Top = 10,
    sighting: list[int] | None = None,
    person: str | None = None,
    together: bool = False,
    box: str | None = None,
    pick: int | None = None,
    frame: FrameNumber = None,
    detector: DetectorName = None,
    rerank: Rerank = False,
    expand: Expand = 0,
    query_camera: str | None = None,
    camera: Cameras = None,
    since: Since = None,
    until: Until = None,
    sheet: Path | None = None,
    overwrite: Overwrite = False,
    csv: bool = False,
    model: GalleryModel = None,
    json: Json = False,
) -> None:
    """Rank the pictures or sightings most like each query.

    Parameters
    ----------
    queries
        Crops of one person each, or folders of them; or one whole photo or video.
    in_
        A folder of crops, a gallery file or a postgresql:// URL.
    top
        Matches for each query.
    sighting
        Search a gallery with one or more of its own sightings, by id.
    person
        Search a gallery for more of a saved person, by name. Other queries count as theirs too.
    together
        The queries all show one person: search once, with all of them.
    box
        The person in a whole photo or frame, as LEFT,TOP,WIDTH,HEIGHT in pixels.
    pick
        The person in a whole photo or frame, by their number in `passerby detect`.
    query_camera
        The camera that took the queries. It is guessed if it is not named.
    sheet
        Also save a picture of the results, as .png or .jpg.
    csv
        Print the result as CSV.
    """
    from passerby.core.folders import IMAGE_SUFFIXES, find_crops, is_video
    from passerby.core.images import ImageLike
    from passerby.runtime.embedder import Embedder
    from passerby.search import picking
    from passerby.search.searching import make_queries, search_folder, search_gallery
    from passerby.search.sheets import check_not_indexed, check_sheet, save_results

    paths, sightings = find_crops(queries or []), sighting or []
    if not paths and not sightings and person is None:
        raise PasserbyError(
            "Say who to search for: give a picture, --sighting ID or --person NAME."
        )
    together = together or person is not None
    check_one_format(csv, json)
    in_folder = "://" not in in_ and (Path(in_).is_dir() or in_.lower().endswith(IMAGE_SUFFIXES))
    crops = find_crops([in_]) if in_folder else []
    if sheet:
        rows = 1 if together else len(paths) + len(sightings)
        check_sheet(sheet, rows, top, [*paths, *crops, in_], overwrite)
    pictures: dict[str, ImageLike]
    if any(option is not None for option in (box, pick, frame)) or any(map(is_video, paths)):
        if len(paths) != 1:
            raise PasserbyError(
                "A video, --box, --pick or --frame goes with exactly one query file."
            )
        pictures = {str(paths[0]): picking.pick(paths[0], frame, box, pick, detector)}
    else:
        pictures = picking.query_pictures(paths, detector)
    if in_folder:
        if sightings or person is not None or camera or since or until:
            raise PasserbyError(
                "--sighting, --person, --camera, --since and --until need a gallery: "
                "see `passerby index`."
            )
        embedder = Embedder(model)
        wanted = make_queries(embedder, pictures, [], together)
        results = search_folder(embedder, wanted, crops, top, rerank, expand, query_camera)
    else:
        with open_gallery(in_, model) as gallery:
            if sheet:
                check_not_indexed(gallery, sheet)
            saved = None if person is None else gallery.person(person)
            sightings = [*(saved.confirmed if saved else []), *sightings]
            if saved and not (pictures or sightings):
                raise PasserbyError(f"No sighting is confirmed for '{saved.name}': give a picture.")
            wanted = make_queries(gallery.embedder, pictures, sightings, together)
            wanted = [wanted[0]._replace(name=saved.name)] if saved else wanted
            results = search_gallery(
                gallery,
                wanted,
                top,
                reject=saved.rejected if saved else (),
                camera=camera,
                since=since,
                until=until,
                rerank=rerank,
                expand=expand,
                query_camera=query_camera,
            )
            note_unknown_cameras(gallery, [query_camera] if query_camera else None)
            if not results[0].matches:
                note_unknown_cameras(gallery, camera)
    try:
        (print_results_json if json else print_results_csv if csv else print_results_table)(results)
    finally:  # also when a pipe closes early
        if sheet:
            save_results(results, sheet, overwrite)


def embed(
    paths: list[Path],
    /,
    *,
    out: Path,
    overwrite: Overwrite = False,
    flip: Flip = False,
    model: Model = "default",
    json: Json = False,
) -> None:
    """Save the vectors of crops.

    Parameters
    ----------
    paths
        Pictures, or folders of them.
    out
        A .npz file, with the arrays `vectors` and `paths`.
    """
    import numpy as np

    from passerby.core.files import replacing
    from passerby.core.folders import find_crops
    from passerby.core.marks import is_vectors, mark_vectors
    from passerby.core.outputs import check_output
    from passerby.runtime.embedder import Embedder
    from passerby.search.searching import embed_readable

    if out.suffix != ".npz":
        raise PasserbyError(f"Cannot write vectors to {out}: end its name with .npz.")
    found = find_crops(paths)
    check_output(out, overwrite=overwrite, inputs=found, ours=is_vectors)
    with replacing(out) as partial:
        with partial.open("wb") as file:  # first, so that a folder that is read-only costs no time
            readable, vectors = embed_readable(Embedder(model), found, flip)
            np.savez(file, vectors=vectors, paths=[str(path) for path in readable])
        mark_vectors(partial)
    count, dimensions = vectors.shape
    if json:
        print_json(
            {
                "out": str(out),
                "vectors": count,
                "dimensions": dimensions,
                "skipped": len(found) - count,
            }
        )
    else:
        print(printable(f"Saved {count:,} × {dimensions} values to {out}."))


def compare(a: Path, b: Path, /, *, model: Model = "default", json: Json = False) -> None:
    """Say how alike two crops are, and whether they show one person, two, or it is not sure.

    Parameters
    ----------
    a
        A crop of one person.
    b
        Another crop.
    """
    from passerby.core.quality import flaw_of
    from passerby.retrieval.calibration import pair_thresholds
    from passerby.runtime.embedder import Embedder

    embedder = Embedder(model, device="cpu")  # done before CUDA would have started
    first, second = embedder.embed([a, b])
    score = round(min(float(first @ second), 1), 6)
    known, limits = embedder.manifest.calibration, pair_thresholds(embedder.manifest)
    doubt = " and ".join(
        f"{path} is {flaw}" for path in dict.fromkeys((a, b)) if (flaw := flaw_of(path))
    )
    same = None
    if limits and not doubt and not limits.different <= score < limits.same:
        same = score >= limits.same
    if json:
        measured = {
            "threshold": limits and limits.same,
            "different_below": limits and limits.different,
            "false_match_rate": known and known.false_match_rate,
            "calibrated_on": known and known.data,
        }
        print_json({"score": score, "same": same} | measured | {"doubt": doubt or None})
    elif doubt:
        print(printable(f"{score:.3f}, which says nothing about who they are, as {doubt}."))
    elif limits:
        print(
            f"{score:.3f}: {VERDICTS[same]}. From {limits.same:.3f} they are likely one person, "
            f"and below {limits.different:.3f} two."
        )
    else:
        print(f"{score:.3f}. This model has no threshold: run `passerby calibrate`.")
