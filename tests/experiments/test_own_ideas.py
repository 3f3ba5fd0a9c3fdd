"""`passerby.train`, with a user's own networks, losses and lists of crops."""

import json
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from graphless import skip_export
from safetensors.torch import load_file
from torch import nn

import passerby
from passerby import PasserbyError
from passerby.core import registry
from passerby.datasets import read_dataset
from passerby.experiments.data import read_data
from passerby.training.checkpoint import CHECKPOINT

PAGE = (Path(__file__).parents[2] / "docs/own-idea.md").read_text()
EXAMPLE, PLUGIN = re.findall(r"```python\n(.*?)```", PAGE, re.S)
SMALL = {"size": (32, 16), "batch": 8, "steps": 2, "score": False}


def rows(folder):
    return [*map(json.loads, (Path(folder) / "metrics.jsonl").read_text().splitlines())]


def test_the_manuals_example(drawn, tmp_path, monkeypatch, cli):
    assert len(EXAMPLE.splitlines()) < 30
    monkeypatch.chdir(tmp_path)
    Path("my-crops").symlink_to(drawn)
    first, second = sorted((drawn / "query").iterdir())[:2]
    shutil.copy(first, "a.jpg")
    shutil.copy(second, "b.jpg")
    exec(EXAMPLE, names := {})
    [scores] = names["trained"].scores.values()
    assert scores["map"] > 0.7
    assert names["vectors"].shape == (2, 128)
    log = rows("runs/mine")
    assert log[0]["compact"] > 0
    assert log[-1]["loss"] < log[0]["loss"] / 2
    gallery = drawn / "bounding_box_test"
    assert "0001_" in cli("search", "a.jpg", "--in", gallery, "--model", "runs/mine", "--top", 1)


def test_the_manuals_plugin_reaches_the_command_line(drawn, tmp_path, monkeypatch, cli):
    skip_export(monkeypatch)
    monkeypatch.chdir(tmp_path)
    for table in ("_NETWORKS", "_LOSSES"):
        monkeypatch.setattr(registry, table, {})
    Path("my-crops").symlink_to(drawn)
    line = re.search(r"^passerby (train .*--network.*)", PAGE, re.M)[1]
    command = *shlex.split(line), "--no-score", "--set", "steps=2"
    assert "no network 'bands'" in cli.error(*command)
    monkeypatch.setenv("PASSERBY_PLUGINS", str(tmp_path / "idea.py"))
    assert "no .py file" in cli.error(*command)
    Path("idea.py").write_text(PLUGIN)
    cli(*command)
    assert rows("runs/bands")[0]["small"] > 0
    assert "small is 0.1, not 1" in cli.error(*command, "--set", "losses.small=1")
    cli("train", drawn, "--model", "runs/bands", "--out", "tuned", "--set", "steps=1", "--no-score")
    assert json.loads(Path("tuned/recipe.json").read_text())["model"]["backbone"] == "bands"


class Awkward(nn.Module):
    """It calls `view`, ties two weights, starts a layer at zero and leaves another unused."""

    def __init__(self, width=8):
        super().__init__()
        self.convolutions = nn.Sequential(nn.Conv2d(3, 64, 4, 4), nn.Conv2d(64, 64, 3, padding=1))
        self.first, self.zeros = nn.Linear(64 * 32, width), nn.Linear(width, width)
        self.tied, self.unused = self.zeros, nn.Linear(2, 2)
        nn.init.zeros_(self.zeros.weight)

    def forward(self, images):
        vectors = self.first(self.convolutions(images).view(len(images), -1))
        return vectors + self.tied(vectors)


class Centres(nn.Module):
    def __init__(self):
        super().__init__()
        self.centres = nn.Parameter(torch.zeros(36, 8))

    def forward(self, features, labels):
        return (features - self.centres[labels]).square().mean()


def test_a_module_is_trained_in_place_resumed_and_fine_tuned(drawn, tmp_path, monkeypatch):
    skip_export(monkeypatch)
    crops = [(crop.path, int(crop.person)) for crop in read_dataset(drawn).train]

    def train(out, network, **options):
        return passerby.train(crops, tmp_path / out, network=network, **SMALL | options)

    network, centres, only_mine = Awkward(), Centres(), {"id": 0, "pair": 0}
    trained = train("first", network, losses={"centre": centres} | only_mine, precision="fp32")
    assert [*rows(trained)[0]][-2:] == ["loss", "centre"]
    assert centres.centres.any() and network.zeros.weight.any()
    assert any("centres" in key for key in load_file(trained.folder / CHECKPOINT))

    again = Awkward()
    train("first", again, losses={"centre": centres} | only_mine, precision="fp32")
    assert torch.equal(again.first.weight, network.first.weight)
    with pytest.raises(PasserbyError, match=r"centre is 1\.0, not None"):
        train("first", again, losses={"pair": 0, "id": 0, "triplet": 1}, precision="fp32")

    train("tuned", tuned := Awkward(), model=trained, lr=1e-6)
    torch.testing.assert_close(tuned.first.weight, network.first.weight, atol=1e-5, rtol=0)
    for module, message in ((None, "'Awkward' is not one of"), (Awkward(4), "does not fit")):
        with pytest.raises(PasserbyError, match=message):
            train("refused", module, model=trained)
    assert not (tmp_path / "refused").exists()


class Branching(nn.Linear):
    def forward(self, images):
        colours = images.mean((2, 3))
        return super().forward(colours if colours.sum() > 0 else -colours)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"network": nn.Conv2d(3, 4, 1)}, r"gives \(2, 4, 32, 16\)"),
        ({"network": Awkward}, "Mine()"),
        ({"network": Awkward(), "model": "market"}, "not trained from"),
        ({"network": Awkward(), "losses": {"each": lambda f, _: f.sum(1)}}, "take a mean"),
        ({"network": Awkward(), "losses": {"lr": lambda f, _: f.sum()}}, "is taken"),
        ({"network": Branching(3, 4)}, "training is kept"),
        ({"stepz": 3}, "did you mean steps"),
    ],
)
def test_mistakes_are_named(drawn, tmp_path, options, message):
    with pytest.raises(PasserbyError, match=message):
        passerby.train(drawn, tmp_path, **SMALL | options)


def test_listed_ids_may_be_of_any_type(drawn):
    a, b, c, d = sorted((drawn / "query").iterdir())[:4]
    listed = [
        (a, 7, 1),
        [str(b), np.float32(7), np.nan],
        (c, torch.tensor(7)),
        (d, -1),
        (a, "7", 1),
    ]
    [data] = read_data(iter(listed), 0.2, validate=False)
    assert data.train == [(a, "7", "1"), (b, "7", None), (c, "7", None)]
    for bad, message in (
        ([(a, 1), (a, 2)], "two people"),
        ([(a, None)], "no person"),
        ([(a.with_name("gone.jpg"), 1)], "does not exist"),
        ([(a,)], "is not"),
        ([], "no data"),
    ):
        with pytest.raises(PasserbyError, match=message):
            read_data(bad, 0.2, validate=False)
