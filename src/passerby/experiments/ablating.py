"""Rerunning one of the papers' tables."""

import dataclasses
import hashlib
import json
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from statistics import mean, stdev
from typing import Any

from passerby.experiments.resuming import Plan, run_settings
from passerby.experiments.runs import Run
from passerby.experiments.supervising import numbered, objective_of, supervised_run

# isort: split
import numpy as np
from msgspec.structs import replace

from passerby.core.errors import PasserbyError
from passerby.core.files import content_mark, write_bytes
from passerby.core.progress import log
from passerby.datasets import Dataset
from passerby.evaluation.scoring import check_scorable, score
from passerby.evaluation.tables import as_markdown
from passerby.training.checkpoint import CHECKPOINT
from passerby.training.distributed import join_processes
from passerby.training.inference import embed_files
from passerby.training.loop import Trainer
from passerby.training.sampler import epoch_batches, people_per_batch
from passerby.training.settings import RECORD_KEEPING, Recipe, as_fields, flatten, parse_recipe
from passerby.training.tables import TABLES, row_recipe
from passerby.visualisation.ablation import save_comparison

SCORES = "scores.json"
# Part of how stored rows are named, so it never changes.
UNNAMED = (("mix_cameras", False), ("model.zoom", 1.0), ("model.mirror", False))


def ablate(
    dataset: Dataset, name: str, out: Path, *, small: bool, seeds: int, assignments: Sequence[str]
) -> dict[str, Any] | None:
    """Train and score every row for the same steps. Finished runs in `out` are used again."""
    if name not in TABLES:
        raise PasserbyError(f"There is no table '{name}': use one of {', '.join(sorted(TABLES))}.")
    check_scorable(dataset)
    table = TABLES[name]
    recipes = [row_recipe(table, row, small, assignments) for row in table.rows]
    if recipes[0].minutes:
        raise PasserbyError("Rows must train for equal steps, not minutes: use --steps.")
    steps = recipes[0].steps or _steps(dataset, recipes[0])
    rows = []
    for row, recipe in zip(table.rows, recipes, strict=True):
        runs = []
        for seed in range(recipe.seed, recipe.seed + seeds):
            log.info(f"{row.name}, seed {seed}")
            runs.append(_scores(dataset, replace(recipe, steps=steps, seed=seed), out / "runs"))
        paper = row.paper and {"map": row.paper[0] / 100, "rank1": row.paper[1] / 100}
        summary = {key: mean(run[key] for run in runs) for key in ("map", "rank1")}
        spread = stdev(run["map"] for run in runs) if seeds > 1 else None
        rows.append({"row": row.name, **summary, "map_sd": spread, "paper": paper, "runs": runs})
    if not join_processes().leads:
        return None
    method = f"{recipes[0].name} on {dataset.name}, {steps:,} steps a row, {seeds} seed(s)"
    if dataset.held_out:
        method += ", scored on held-out people"
    if changes := [a for a in assignments if not a.startswith("steps=")]:
        method += f", with {' '.join(changes)}"
    result = {"table": name, "title": table.title, "method": method, "rows": rows}
    write_bytes(out / f"{name}.json", json.dumps(result, indent=2).encode())
    write_bytes(out / f"{name}.md", _markdown(result).encode())
    save_comparison(result, out / f"{name}.png")
    return result


def table_cells(result: dict[str, Any]) -> list[list[str]]:
    cells = [["row", "mAP", "Rank-1", "paper's mAP", "paper's Rank-1"]]
    for row in result["rows"]:
        spread = "" if row["map_sd"] is None else f" ± {100 * row['map_sd']:.1f}"
        paper = (
            [f"{100 * share:.1f}" for share in row["paper"].values()] if row["paper"] else ["", ""]
        )
        cells.append(
            [row["row"], f"{100 * row['map']:.1f}{spread}", f"{100 * row['rank1']:.1f}", *paper]
        )
    return cells


def _markdown(result: dict[str, Any]) -> str:
    note = f"Ours: {result['method']}. The paper's figures are at full size on Market-1501."
    return f"# {result['title']}\n\n{note}\n\n{as_markdown(table_cells(result))}"


def _steps(dataset: Dataset, recipe: Recipe) -> int:
    labels, each = numbered([dataset], "person"), recipe.images_per_person
    people = people_per_batch(recipe.batch, each, len(np.unique(labels)))
    return recipe.epochs * len(epoch_batches(labels, people, each, np.random.default_rng(0)))


def _folder(run: Run, dataset: Dataset) -> Path:
    """Named by its settings and data, so that tables share the rows that they have in common."""
    tested = [(content_mark(crop.path), *crop[1:]) for crop in dataset.query + dataset.gallery]

    def named(fields: dict[str, Any]) -> Path:
        stated = flatten(fields).items()
        settings = {k: v for k, v in stated if k not in RECORD_KEEPING and (k, v) not in UNNAMED}
        digest = hashlib.sha256(json.dumps([settings | run.inputs, tested]).encode()).hexdigest()
        return run.folder / digest[:12]

    # An earlier release stated fewer settings, and so gave the same row another name.
    for path in sorted(run.folder.glob("*/recipe.json")):
        with suppress(ValueError):  # a damaged file is no row's
            fields = json.loads(path.read_bytes())
            same = run_settings(parse_recipe(fields)) == run_settings(run.recipe)
            if same and named(fields) == path.parent:
                return path.parent
    return named(as_fields(run.recipe))


def _scores(dataset: Dataset, recipe: Recipe, runs: Path) -> dict[str, Any]:
    run, processes = supervised_run([dataset], Plan(recipe), runs), join_processes()
    run = dataclasses.replace(run, folder=_folder(run, dataset))

    def conclude(trainer: Trainer, _: object) -> None:
        scores = score(dataset, partial(embed_files, trainer.network, trainer.hardware))
        write_bytes(run.folder / SCORES, json.dumps(scores.as_dict()).encode())
        (run.folder / CHECKPOINT).unlink()  # a full-size table would keep tens of GB

    stored = run.complete(
        partial(objective_of, run, [dataset]),
        conclude,
        lambda: json.loads((run.folder / SCORES).read_bytes()),
        SCORES,
    )
    return processes.agree((stored or {}) | {"seed": recipe.seed, "folder": str(run.folder)})
