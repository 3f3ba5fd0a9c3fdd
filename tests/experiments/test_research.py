"""Ablation, heat maps and several processes."""

import os
import subprocess
import sys

import numpy as np
import pytest
import tiny
import torch
from PIL import Image
from safetensors.torch import load_file

from passerby import Embedder
from passerby.datasets import read_dataset
from passerby.datasets.drawn import draw_crop
from passerby.experiments.ablating import ablate
from passerby.runtime.occlusion import occlusion_map
from passerby.training.checkpoint import CHECKPOINT
from passerby.training.loop import Trainer
from passerby.training.tables import TABLES, row_recipe


@pytest.fixture(scope="module")
def ablations(tmp_path_factory):
    return tmp_path_factory.mktemp("ablations")


@pytest.mark.parametrize("name", TABLES)
def test_every_row_runs(drawn, ablations, name):
    table = TABLES[name]
    settings = tiny.settings(table.recipe, "steps=1", "batch=8")
    result = ablate(read_dataset(drawn), name, ablations, small=True, seeds=1, assignments=settings)
    assert [row["row"] for row in result["rows"]] == [row.name for row in table.rows]
    assert all(0 < row["map"] <= 1 for row in result["rows"])
    assert len({row["runs"][0]["folder"] for row in result["rows"]}) == len(table.rows)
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


def test_heat_lies_on_the_person(cli, embedder, tmp_path):
    heat = occlusion_map(embedder, draw_crop(1))
    assert heat[3:9, 2:6].mean() > 1.5 * heat[:, [0, -1]].mean()
    draw_crop(1).save(tmp_path / "a.png")
    models = "--model", "default", "--model", embedder.folder
    [result] = cli.json("explain", tmp_path / "a.png", "--out", tmp_path / "heat.png", *models)
    assert np.allclose(list(result["maps"].values()), [heat, heat])
    assert Image.open(tmp_path / "heat.png").width > 280


def in_two_processes(*arguments):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    loopback = "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0"}
    subprocess.run(
        [*torchrun, *loopback, "-m", "passerby", *arguments], check=True, env=environment
    )


def test_two_processes_allow_idle_heads_twins_and_a_teacher(drawn, tmp_path):
    flags = tiny.flags("msmg", "steps=3", "losses.id=0", "augment.twins=0.5")
    in_two_processes("train", drawn, "--no-score", "--teacher=default", "--out", tmp_path, *flags)
    assert Embedder(tmp_path).manifest.training["steps"] == 3


def test_two_processes_learn_what_one_does(cli, drawn, tmp_path):
    """Without batch norm and random draws, sharing a batch changes nothing but rounding."""
    plain = (
        "model.bn_neck=false",
        "model.drop_path=0",
        "augment.flip=0",
        "augment.pad=0",
        "augment.erase=0",
    )
    command = [
        "train",
        drawn,
        "--no-score",
        *tiny.flags("vit", *plain, "steps=3", "warmup=0", "precision=fp32"),
        "--out",
    ]
    in_two_processes(*command, tmp_path / "two")
    cli(*command, tmp_path / "one")
    one, two = (load_file(tmp_path / name / CHECKPOINT) for name in ("one", "two"))
    torch.testing.assert_close(one, two, atol=1e-3, rtol=1e-2)  # the momenta too, so the gradients
    assert Embedder(tmp_path / "two").manifest.training["processes"] == 2
