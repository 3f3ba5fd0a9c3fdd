"""The commands that find and compare people."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

from passerby.cli.options import Flip, Json, Model
from passerby.cli.output import print_json, print_table, printable
from passerby.core.errors import PasserbyError
from passerby.core.progress import log

Top = Annotated[int, Parameter(validator=validators.Number(gte=1))]


def demo(
    *, out: Path = Path("passerby-demo"), model: Model = "default", json: Json = False
) -> None:
    """Draw some pedestrians, find each in the other cameras and save a result sheet.

    Parameters
    ----------
    out
        The folder for the drawings and the sheet.
    """
    from passerby.pictures.people import draw_dataset

    draw_dataset(out, train=0, test=24, cameras=4, shots=1)
    queries = sorted((out / "query").glob("000[1-5]_*.jpg"))
    log.info(f"Drew 24 people in 4 cameras. Searching for {len(queries)} of them.")
    search(queries, in_=out / "bounding_box_test", sheet=out / "sheet.png", model=model, json=json)


def search(
    queries: list[Path],
    /,
    *,
    in_: Annotated[Path, Parameter(name="--in")],
    top: Top = 10,
    together: bool = False,
    sheet: Path | None = None,
    model: Model = "default",
    json: Json = False,
) -> None:
    """Rank the pictures most like each query.

    Parameters
    ----------
    queries
        Crops of one person each, or folders of them.
    in_
        The folder of crops to search.
    top
        Matches for each query.
    together
        The queries all show one person: search once, with all of them.
    sheet
        Also save a picture of the results, as .png or .jpg.
    """
    from passerby.core.folders import find_images
    from passerby.jobs.searching import search_folder, sheet_rows
    from passerby.pictures.saving import check_picture_name, save_picture
    from passerby.pictures.sheet import check_sheet_size, rank_sheet
    from passerby.runtime.embedder import Embedder

    paths = find_images(queries)
    if sheet:
        check_picture_name(sheet)
        check_sheet_size(1 if together else len(paths), top)
    results = search_folder(Embedder(model), paths, in_, top, together)
    if json:
        print_json(results)
    else:
        verdicts = {True: "same id", False: "other id", None: ""}
        for result in results:
            print(printable(result["query"]))
            print_table(
                [
                    [f"{rank:>4}", f"{m['score']:.3f}", m["source"], verdicts[m["same_person"]]]
                    for rank, m in enumerate(result["matches"], start=1)
                ]
            )
    if sheet:
        save_picture(rank_sheet(sheet_rows(results)), sheet)
        log.info(f"Saved the sheet to {sheet}.")


def embed(
    paths: list[Path],
    /,
    *,
    out: Path,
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
    from passerby.core.folders import find_images
    from passerby.jobs.searching import embed_readable
    from passerby.runtime.embedder import Embedder

    if out.suffix != ".npz":
        raise PasserbyError(f"Cannot write vectors to {out}: end its name with .npz.")
    found = find_images(paths)
    with replacing(out) as partial, partial.open("wb") as file:
        readable, vectors = embed_readable(Embedder(model), found, flip)
        np.savez(file, vectors=vectors, paths=[str(path) for path in readable])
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
    """Say how alike two crops are, and whether they pass the model's threshold.

    Parameters
    ----------
    a
        A crop of one person.
    b
        Another crop.
    """
    from passerby.runtime.embedder import Embedder

    embedder = Embedder(model)
    first, second = embedder.embed([a, b])
    score = round(min(float(first @ second), 1), 6)
    known = embedder.manifest.calibration
    same = known and score >= known.threshold
    if json:
        measured = {
            "threshold": known and known.threshold,
            "false_match_rate": known and known.false_match_rate,
            "calibrated_on": known and known.data,
        }
        print_json({"score": score, "same": same} | measured)
    elif known:
        print(
            f"{score:.3f}: {'likely the same person' if same else 'likely different people'}. "
            f"The threshold is {known.threshold:.3f}, which {100 * known.false_match_rate:g}% of "
            f"pairs of different people reach on {printable(known.data)}."
        )
    else:
        print(f"{score:.3f}. This model has no threshold: run `passerby calibrate`.")
