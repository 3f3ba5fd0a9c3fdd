"""The commands that make models. They need the `train` extra."""

from json import dumps
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from passerby.cli.options import Assignments, Holdout, Json, Overwrite, Validate
from passerby.cli.output import print_json, print_scores, print_table, printable
from passerby.core.progress import log
from passerby.datasets import HOLDOUT


def train(
    data: list[Path],
    /,
    *,
    out: Path,
    recipe: str = "quick",
    minutes: float | None = None,
    settings: Assignments = (),
    network: str | None = None,
    model: str | None = None,
    teacher: Annotated[tuple[str, ...], Parameter(json_list=False, show_default=False)] = (),
    holdout: Holdout = HOLDOUT,
    validate: Validate = False,
    no_score: bool = False,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Train a model. Run the same command again to resume.

    Parameters
    ----------
    data
        One or more data sets: a benchmark's folder, a folder for each person, or a CSV table.
        For `--recipe detector`, a folder of pictures with labels in YOLO's format.
    out
        The run's folder, which ends as a model folder.
    recipe
        A name from `passerby recipes`, or a recipe.json file.
    minutes
        Fit the schedule to this much training time. Export and scoring follow it.
    network
        Train this network in place of the recipe's: a built-in one, or one that is registered in a
        file that the variable PASSERBY_PLUGINS names.
    model
        Fine-tune this model folder or bundled model in place of the recipe's network.
    teacher
        Also learn from the vectors of this model folder or bundled model. Repeat for more.
    no_score
        Stop once the model is exported.
    """
    from passerby.experiments import training

    trained = training.train(
        data,
        out,
        recipe=recipe,
        network=network,
        model=model,
        teachers=teacher,
        holdout=holdout,
        validate=validate,
        score=not no_score,
        overwrite=overwrite,
        settings=settings if minutes is None else (*settings, f"minutes={minutes}"),
    )
    if trained is None:
        return
    manifest = trained.manifest
    detects = manifest.threshold is not None
    log.info(f"The model is in {out}. Use it with --{'detector' if detects else 'model'} {out}.")
    if json:
        print_json({"model": str(out), "training": manifest.training, "scores": manifest.scores})
    elif manifest.scores and detects:
        [(name, row)] = manifest.scores.items()
        shares = (f"{100 * row[key]:.1f}" for key in ("ap50", "precision", "recall"))
        header = ["data", "AP50", "precision", "recall", "at confidence"]
        print_table([header, [name, *shares, f"{row['threshold']:.2f}"]])
    elif manifest.scores:
        print_scores(manifest.scores)


def recipes(name: str | None = None, /, *, json: Json = False) -> None:
    """List the recipes, or one recipe's settings and what they mean.

    Parameters
    ----------
    name
        The recipe whose settings to show. As JSON, they are a file for `train --recipe`.
    """
    from passerby.training.presets import RECIPES, load_recipe
    from passerby.training.settings import as_fields, describe_settings

    if json:
        print_json(as_fields(load_recipe(name)) if name else list(RECIPES))
    elif name:
        listed = describe_settings(load_recipe(name))
        print_table([(key, _as_typed(value), text) for key, value, text in listed])
    else:
        rows = [
            [r.name, r.model.backbone, "{}x{}".format(*r.model.size), r.optimiser, r.epochs]
            for r in RECIPES.values()
        ]
        print_table([["recipe", "backbone", "size", "optimiser", "epochs"], *rows])


def _as_typed(value: object) -> str:
    """As --set takes it."""
    if isinstance(value, dict):
        return ",".join(f"{key}={item}" for key, item in value.items())
    if isinstance(value, tuple):
        return ",".join(map(_as_typed, value))
    if value is None or isinstance(value, bool):
        return dumps(value)
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def export(
    model: str,
    /,
    *,
    out: Path,
    int8: bool = False,
    crops: Path | None = None,
    score: Path | None = None,
    flip: bool = False,
    json: Json = False,
) -> None:
    """Write a model folder with a newly checked ONNX graph.

    Parameters
    ----------
    model
        A model folder, or 'default'.
    out
        The new model folder.
    int8
        Quantise to 8 bits, for speed on a CPU. Needs --crops.
    crops
        A folder of your crops, to calibrate and check the graph on.
    score
        Labelled data to score the new graph on, and to measure its threshold again.
    flip
        Average with the mirror image inside the graph: more accurate, at half the speed.
    """
    from passerby.experiments.exporting import export_model

    manifest = export_model(model, out, int8, crops, score, flip)
    if json:
        print_json(
            {
                "model": str(out),
                "precision": manifest.precision,
                "parity": manifest.parity,
                "scores": manifest.scores,
            }
        )
    else:
        print(
            printable(
                f"Saved {out}: {manifest.precision}, cosine {manifest.parity:.5f} to PyTorch."
            )
        )
        if score and manifest.scores:
            print_scores(manifest.scores)
