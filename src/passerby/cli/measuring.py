"""The commands that measure a model on labelled data."""

from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from passerby.cli.options import Expand, Flip, Holdout, Json, Model, Rerank
from passerby.cli.output import print_json, print_scores, print_table, printable
from passerby.core.errors import PasserbyError
from passerby.core.manifest import Manifest
from passerby.core.progress import log
from passerby.datasets import HOLDOUT, Dataset, read_dataset


def _test_data(data: Path, holdout: float, *manifests: Manifest) -> Dataset:
    """Without the people that any of the models trained on, so that all meet the same test."""
    from passerby.evaluation.scoring import unseen_by

    dataset = read_dataset(data, holdout)
    if not dataset.query and not dataset.gallery:  # too few people to hold some out
        dataset = read_dataset(data, 1)
    for manifest in manifests:
        dataset = unseen_by(manifest, dataset)
    log.info(dataset.summary())
    return dataset


def evaluate(
    data: Annotated[list[Path], Parameter(json_list=False)],
    /,
    *,
    rerank: Rerank = False,
    expand: Expand = 0,
    flip: Flip = False,
    multi_query: bool = False,
    as_gallery: bool = False,
    ap: Literal["step", "trapezoid"] = "step",
    holdout: Holdout = HOLDOUT,
    model: Annotated[tuple[str, ...], Parameter(json_list=False)] = ("default",),
    table: Literal["markdown", "latex"] | None = None,
    json: Json = False,
) -> None:
    """Score models: mAP, CMC and mINP.

    Parameters
    ----------
    data
        One or more data sets: a benchmark's folder, a folder for each person, or a CSV table.
    multi_query
        Pool every picture of the query's person in the query's camera.
    as_gallery
        Rank as a gallery's search does, after learning the cameras from the gallery's pictures.
    ap
        How average precision is summed. Market-1501's MATLAB code uses trapezoid.
    model
        A model folder or a bundled model. Repeat for more.
    table
        Print a row for each model, with mAP and Rank-1 on each data set.
    """
    from passerby.evaluation import tables
    from passerby.evaluation.scoring import check_scorable, score
    from passerby.runtime.embedder import Embedder

    if table and json:
        raise PasserbyError("Choose one of --table and --json.")
    embedders = {name: Embedder(name) for name in model}
    manifests = [embedder.manifest for embedder in embedders.values()]
    datasets = {path: _test_data(path, holdout, *manifests) for path in dict.fromkeys(data)}
    for dataset in datasets.values():
        check_scorable(dataset)
    names = [dataset.name for dataset in datasets.values()]
    protocol = {"ap": ap, "rerank": rerank, "expand": expand, "as_gallery": as_gallery}
    results = [
        {"model": name, "data": dataset.name if names.count(dataset.name) == 1 else str(path)}
        | score(
            dataset, partial(embedder.embed, flip=flip), multi_query=multi_query, **protocol
        ).as_dict()
        for name, embedder in embedders.items()
        for path, dataset in datasets.items()
    ]
    cells = [[*map(printable, row)] for row in tables.comparison(results)]
    if json:
        first = {key: value for key, value in results[0].items() if key not in ("model", "data")}
        print_json(results if results[1:] else first)
    elif table:
        print((tables.as_markdown if table == "markdown" else tables.as_latex)(cells), end="")
    elif len(embedders) > 1:
        print_table(cells)
    else:
        print_scores({result["data"]: result for result in results})


def calibrate(
    data: Path,
    /,
    *,
    false_match_rate: float = 0.001,
    out: Path | None = None,
    holdout: Holdout = HOLDOUT,
    model: Model = "default",
    json: Json = False,
) -> None:
    """Measure the "same person" threshold on the data's test people, and store it with the model.

    Parameters
    ----------
    data
        Labelled crops of people that the model never trained on.
    false_match_rate
        The share of pairs of different people that may pass.
    out
        Store it in a copy of the model. The bundled model itself is never changed.
    """
    import msgspec

    from passerby.evaluation.calibrating import calibrate_model, store_calibration
    from passerby.runtime.embedder import Embedder

    embedder = Embedder(model)
    dataset = _test_data(data, holdout, embedder.manifest)
    found = calibrate_model(dataset, embedder.embed, false_match_rate)
    if json:
        print_json(msgspec.to_builtins(found))
    else:
        print(
            f"Threshold {found.threshold:.3f}: {100 * found.false_match_rate:g}% of the pairs of "
            f"different people pass, and {found.true_match_rate:.1%} of the pairs of one person "
            f"({found.people:,} people in {printable(found.data)})."
        )
    store_calibration(found, embedder.folder, out)
