"""The commands that measure a model on labelled data."""

from functools import partial
from pathlib import Path
from typing import Literal

from passerby.cli.options import Expand, Flip, Holdout, Json, Model, Rerank
from passerby.cli.output import print_json, print_scores, printable
from passerby.core.manifest import Manifest
from passerby.core.progress import log
from passerby.datasets import HOLDOUT, Dataset, read_dataset


def _test_data(data: Path, holdout: float, manifest: Manifest) -> Dataset:
    from passerby.evaluation.scoring import unseen_by

    dataset = read_dataset(data, holdout)
    if not dataset.query and not dataset.gallery:  # too few people to hold some out
        dataset = read_dataset(data, 1)
    dataset = unseen_by(manifest, dataset)
    log.info(dataset.summary())
    return dataset


def evaluate(
    data: Path,
    /,
    *,
    rerank: Rerank = False,
    expand: Expand = 0,
    flip: Flip = False,
    multi_query: bool = False,
    as_gallery: bool = False,
    ap: Literal["step", "trapezoid"] = "step",
    holdout: Holdout = HOLDOUT,
    model: Model = "default",
    json: Json = False,
) -> None:
    """Score a model: mAP, CMC and mINP.

    Parameters
    ----------
    data
        A benchmark's folder, a folder for each person, or a CSV table.
    multi_query
        Pool every picture of the query's person in the query's camera.
    as_gallery
        Rank as a gallery's search does, after learning the cameras from the gallery's pictures.
    ap
        How average precision is summed. Market-1501's MATLAB code uses trapezoid.
    """
    from passerby.evaluation.scoring import score
    from passerby.runtime.embedder import Embedder

    embedder = Embedder(model)
    embed = partial(embedder.embed, flip=flip)
    dataset = _test_data(data, holdout, embedder.manifest)
    scores = score(
        dataset,
        embed,
        multi_query=multi_query,
        ap=ap,
        rerank=rerank,
        expand=expand,
        as_gallery=as_gallery,
    ).as_dict()
    if json:
        print_json(scores)
    else:
        print_scores({dataset.name: scores})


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
