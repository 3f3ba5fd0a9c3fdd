"""The commands that adapt, ablate and explain."""

import sys
from itertools import chain
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter, validators

from passerby.cli.asking import ask
from passerby.cli.options import Assignments, GalleryModel, Holdout, Json, Overwrite, Validate
from passerby.cli.output import print_json, print_table, printable
from passerby.core.progress import log
from passerby.datasets import HOLDOUT, read_dataset
from passerby.datasets.splitting import hold_out

TILES_IN_A_ROW = 12


def adapt(
    source: str,
    /,
    *,
    out: Path,
    minutes: float | None = None,
    settings: Assignments = (),
    yes: bool = False,
    overwrite: Overwrite = False,
    model: GalleryModel = None,
    json: Json = False,
) -> None:
    """Improve a model at your site, with no labels. Run the same command again to resume.

    Parameters
    ----------
    source
        A gallery file, a postgresql:// URL, or a folder of crops whose sub-folders are cameras.
    out
        The run's folder, which ends as a model folder.
    minutes
        Fit the schedule to this much training time. It ends sooner if it stops gaining.
    yes
        Move the gallery to the adapted model without asking.
    """
    from passerby.experiments.site_size import refuse_small_site

    if not out.exists():  # a run that has begun or ended gives its own answer
        refuse_small_site(source)
    from passerby.experiments import adapting

    def agrees(question: str) -> bool:
        return yes or (sys.stdin.isatty() and ask(printable(question)))

    timed = () if minutes is None else (f"minutes={minutes}",)
    adapted = adapting.adapt(
        source, out, model=model, move=agrees, overwrite=overwrite, settings=(*settings, *timed)
    )
    if adapted and json:
        outcome = {"improved": adapted.improved, "moved": adapted.moved}
        print_json({"model": str(out), "training": adapted.manifest.training} | outcome)


def ablate(
    data: Path,
    /,
    *,
    table: str,
    out: Path,
    size: Literal["small", "full"] = "small",
    steps: int | None = None,
    seeds: Annotated[int, Parameter(validator=validators.Number(gte=1))] = 1,
    settings: Assignments = (),
    holdout: Holdout = HOLDOUT,
    validate: Validate = False,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Rerun one table of a paper. Run the same command again to resume.

    Parameters
    ----------
    data
        A benchmark's folder, a folder for each person, or a CSV table.
    table
        msmg-2 to msmg-6, mhdnet-2 to mhdnet-5, or mhdnet-fusion.
    out
        The folder for the runs, the table and its plot.
    size
        The small recipe, for a CPU, or the paper's.
    steps
        Training steps for each row. Without it, the recipe's epochs.
    seeds
        Runs for each row.
    """
    from passerby.experiments import ablating

    _check_table_files(out, table, overwrite)
    dataset = read_dataset(data, holdout)
    if validate:
        dataset = hold_out(dataset, holdout)
    log.info(dataset.summary())
    assignments = settings if steps is None else (*settings, f"steps={steps}")
    result = ablating.ablate(
        dataset, table, out, small=size == "small", seeds=seeds, assignments=assignments
    )
    if result is None:
        return
    log.info(f"Saved {table}.md, .json and .png in {out}.")
    if json:
        print_json(result)
    else:
        print_table(ablating.table_cells(result))


def _check_table_files(out: Path, table: str, overwrite: bool) -> None:
    from passerby.core.marks import is_sheet
    from passerby.core.outputs import check_output

    plot = out / f"{table}.png"

    def ours(path: Path) -> bool:
        """Text holds no mark. The plot is written last, so a newer file has been edited."""
        return is_sheet(plot) and path.stat().st_mtime_ns <= plot.stat().st_mtime_ns

    for suffix in ("json", "md", "png"):
        check_output(out / f"{table}.{suffix}", overwrite=overwrite, ours=ours)


def explain(
    images: list[Path],
    /,
    *,
    out: Path,
    overwrite: Overwrite = False,
    model: tuple[str, ...] = ("default",),
    json: Json = False,
) -> None:
    """Draw where models look: the parts whose covering moves the vector most.

    Parameters
    ----------
    images
        Crops, or folders of them.
    out
        The picture to save, as .png or .jpg.
    model
        A model folder, or 'default'. Repeat for several side by side.
    """
    from passerby.core.folders import find_crops
    from passerby.runtime.embedder import Embedder
    from passerby.runtime.occlusion import occlusion_map
    from passerby.search.sheets import check_sheet
    from passerby.visualisation.heat import overlay
    from passerby.visualisation.saving import save_picture
    from passerby.visualisation.sheet import Tile, tile_sheet

    paths = find_crops(images)
    check_sheet(out, len(paths), len(model), paths, overwrite)
    embedders = {name: Embedder(name) for name in model}
    maps = [{name: occlusion_map(e, path) for name, e in embedders.items()} for path in paths]
    groups = [
        [
            Tile(path, path.name, "picture"),
            *(
                Tile(overlay(path, heat), Path(name).name, f"{heat.max():.3f}")
                for name, heat in heats.items()
            ),
        ]
        for path, heats in zip(paths, maps, strict=True)
    ]
    abreast = max(1, TILES_IN_A_ROW // len(groups[0]))
    rows = [[*chain(*groups[i : i + abreast])] for i in range(0, len(groups), abreast)]
    title = "Yellow: covering this part moves the vector most. The figure is that fall in cosine."
    save_picture(tile_sheet(rows, title), out, overwrite)
    log.info(f"Saved {out}.")
    if json:
        print_json(
            [
                {"image": str(path), "maps": {name: heat.tolist() for name, heat in heats.items()}}
                for path, heats in zip(paths, maps, strict=True)
            ]
        )
