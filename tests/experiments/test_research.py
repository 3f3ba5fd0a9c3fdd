"""Ablation, heat maps and several processes."""

import json
import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import tiny
import torch
from graphless import skip_export
from PIL import Image
from safetensors.torch import load_file

from passerby import evaluate
from passerby.core.manifest import read_manifest
from passerby.datasets import read_dataset
from passerby.datasets.drawn import draw_crop, draw_dataset
from passerby.experiments import ablating
from passerby.experiments.ablating import ablate
from passerby.runtime.occlusion import occlusion_map
from passerby.training.checkpoint import CHECKPOINT
from passerby.training.inference import embed_files
from passerby.training.loop import Trainer
from passerby.training.presets import load_recipe
from passerby.training.settings import as_fields
from passerby.training.tables import TABLES, row_recipe


@pytest.fixture(scope="module")
def ablations(tmp_path_factory):
    """A folder that the tables share, and what each of its runs trained."""
    return tmp_path_factory.mktemp("ablations"), {}


def map_of(trainer, data):
    paths = [crop.path for crop in data.gallery + data.query]
    gallery, query = np.split(
        embed_files(trainer.network, trainer.hardware, paths), [len(data.gallery)]
    )
    labels = {}
    for side in ("query", "gallery"):
        _, labels[f"{side}_ids"], labels[f"{side}_cameras"] = zip(*getattr(data, side), strict=True)
    return evaluate(query, gallery, **labels).map


@pytest.fixture(scope="module")
def few(tmp_path_factory):
    draw_dataset(root := tmp_path_factory.mktemp("few"), train=2, test=4, cameras=2)
    return read_dataset(root)


@pytest.mark.parametrize("name", TABLES)
def test_every_row_runs(few, ablations, name, monkeypatch):
    """Each row trains something else, and reports the score of what it trained."""
    out, trained = ablations
    table, trainers, run = TABLES[name], {}, Trainer.run
    monkeypatch.setattr(
        Trainer, "run", lambda *a: run(trainers.setdefault(a[0].folder, a[0]), *a[1:])
    )
    monkeypatch.setattr("passerby.experiments.runs.save_curves", lambda *_: None)
    settings = tiny.settings(table.recipe, "steps=1", "batch=8")
    if name == "mhdnet-2":  # projecting a ResNet-101's descriptor takes seconds
        settings.append("model.dimensions=null")
    result = ablate(few, name, out, small=True, seeds=1, assignments=settings)
    assert [row["row"] for row in result["rows"]] == [row.name for row in table.rows]
    folders = [Path(row["runs"][0]["folder"]) for row in result["rows"]]
    for row, folder in zip(result["rows"], folders, strict=True):
        if trainer := trainers.get(folder):  # or an earlier table has the same row
            assert row["map"] == pytest.approx(map_of(trainer, few))
            # Attention starts switched off, so its rows differ in their weights alone.
            trained[folder] = trainer.state.rows[0]["loss"], *trainer.network.state_dict()
    assert len({trained[folder] for folder in folders}) == len(table.rows)
    full = [row_recipe(table, row, False, []) for row in table.rows]
    assert all(full.count(recipe) == 1 for recipe in full)


def test_ablate_can_leave_the_test_set_alone(cli, drawn, tmp_path):
    command = ("ablate", drawn, "--table", "mhdnet-fusion", "--out", tmp_path, "--steps", 1)
    result = cli.json(*command, "--validate", "--holdout", 0.25, *tiny.flags("mhdnet")[2:])
    assert "held-out people" in result["method"]
    assert result["rows"][0]["runs"][0]["queries"] == len(read_dataset(drawn).train) // 4


def test_ablate_writes_a_table_and_a_plot_and_resumes(cli, drawn, tmp_path, monkeypatch):
    flags = tiny.flags("mhdnet")[2:]
    command = (
        "ablate",
        drawn,
        "--table",
        "mhdnet-fusion",
        "--out",
        tmp_path,
        "--steps",
        2,
        "--seeds",
        2,
        *flags,
    )
    first = cli.json(*command)
    assert [[run["seed"] for run in row["runs"]] for row in first["rows"]] == [[0, 1]] * 2
    assert "2 steps a row" in (tmp_path / "mhdnet-fusion.md").read_text()
    assert Image.open(tmp_path / "mhdnet-fusion.png").width > 500
    monkeypatch.delattr(Trainer, "run")
    assert cli.json(*command) == first


def test_a_row_that_an_earlier_release_named_is_found(few, tmp_path, monkeypatch):
    settings = tiny.settings("mhdnet", "steps=1", "batch=8")
    table = partial(
        ablate, few, "mhdnet-fusion", tmp_path, small=True, seeds=1, assignments=settings
    )
    with monkeypatch.context() as patch:
        patch.setattr(ablating, "as_fields", earlier := lambda r: without_drops(as_fields(r)))
        first = table()
    for path in tmp_path.glob("runs/*/recipe.json"):
        path.write_text(json.dumps(earlier(load_recipe(str(path)))))
    monkeypatch.delattr(Trainer, "run")
    assert table() == first


def without_drops(fields):
    return {key: value for key, value in fields.items() if key != "drops"}


def test_heat_lies_on_the_person(cli, embedder, tmp_path):
    heat = occlusion_map(embedder, draw_crop(1))
    assert heat[3:9, 2:6].mean() > 1.5 * heat[:, [0, -1]].mean()
    draw_crop(1).save(tmp_path / "a.png")
    models = "--model", "default", "--model", embedder.folder
    [result] = cli.json("explain", tmp_path / "a.png", "--out", tmp_path / "heat.png", *models)
    assert np.allclose(list(result["maps"].values()), [heat, heat])
    assert Image.open(tmp_path / "heat.png").width > 280


# Without batch norm and random draws, sharing a batch changes nothing but rounding.
PLAIN = ("model.bn_neck=false", "model.drop_path=0", "steps=3", "warmup=0", "precision=fp32")
PLAIN += ("augment.flip=0", "augment.pad=0", "augment.erase=0")
IN_EACH_PROCESS = """
import json, sys, pytest, graphless
from passerby.cli import main
graphless.skip_export(pytest.MonkeyPatch())
sys.exit(max(map(main, json.loads(sys.argv[1]))))
"""


@pytest.fixture(scope="module")
def in_two_processes(drawn, tmp_path_factory):
    """Two runs from one launch, as starting the processes takes longer than the runs."""
    root = tmp_path_factory.mktemp("two")
    idle = tiny.flags("msmg", "steps=3", "losses.id=0", "augment.twins=0.5", "score_every=0.5")
    runs = {"idle": [*idle, "--teacher=default", "--validate"], "plain": tiny.flags("vit", *PLAIN)}
    commands = [
        ["train", str(drawn), "--no-score", f"--out={root / k}", *v] for k, v in runs.items()
    ]
    (root / "each.py").write_text(IN_EACH_PROCESS)
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    loopback = "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"
    environment = os.environ | {
        "GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0",
        "PYTHONPATH": os.pathsep.join(sys.path),
    }
    launch = [*torchrun, *loopback, root / "each.py", json.dumps(commands)]
    subprocess.run(launch, check=True, env=environment)
    return root


def test_two_processes_allow_idle_heads_twins_a_teacher_and_scores(in_two_processes):
    assert read_manifest(in_two_processes / "idle").training["steps"] == 3
    assert (in_two_processes / "idle/metrics.jsonl").read_text().count('"map"') == 2


def test_two_processes_learn_what_one_does(cli, drawn, tmp_path, in_two_processes, monkeypatch):
    skip_export(monkeypatch)
    cli("train", drawn, "--no-score", "--out", tmp_path, *tiny.flags("vit", *PLAIN))
    one, two = (load_file(folder / CHECKPOINT) for folder in (tmp_path, in_two_processes / "plain"))
    torch.testing.assert_close(one, two, atol=1e-3, rtol=1e-2)  # the momenta too, so the gradients
    assert read_manifest(in_two_processes / "plain").training["processes"] == 2
