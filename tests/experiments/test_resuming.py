"""A run goes on as it began, whatever has become of the recipe and the model that it named."""

import json
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import tiny
from graphless import skip_export
from msgspec.structs import replace
from safetensors.torch import save_file

from passerby import PasserbyError
from passerby.core import manifest
from passerby.core.manifest import ACCURATE, MARKET, read_manifest
from passerby.experiments.runs import Run
from passerby.experiments.training import plan_training
from passerby.training.checkpoint import CHECKPOINT, read_notes
from passerby.training.presets import RECIPES
from passerby.training.settings import override

RELEASED = Path(__file__).parents[1] / "formats/1/run"


@pytest.fixture
def released(tmp_path):
    """Three of six steps of `quick`, from before mixed cameras, twins and later settings."""
    return shutil.copytree(RELEASED, tmp_path / "run")


def test_an_earlier_run_takes_the_steps_that_its_release_would(released, drawn, cli, monkeypatch):
    """This fails if a new setting's default changes how such a run trains."""
    skip_export(monkeypatch)
    monkeypatch.setattr("passerby.training.hardware.cpu_has_bf16", lambda: False)
    command = "train", drawn, "--out", released, "--set", "batch=16"
    assert "steps is 6, not None" in cli.error(*command)
    command += "--set", "steps=6"
    assert "zoom is 1.0, not 2" in cli.error(*command, "--set", "model.zoom=2")
    assert "mix_cameras is False" in cli.error(*command, "--set", "mix_cameras=true")
    assert "name is quick, not vit" in cli.error(*command, "--recipe", "vit")
    for _ in range(2):  # the second time, from a checkpoint that this release wrote
        cli(*command, "--no-score")
        assert "mix_cameras=False" in cli.err
    rows = map(json.loads, (released / "metrics.jsonl").read_text().splitlines())
    assert [row["loss"] for row in rows][3:] == pytest.approx([11.285, 10.802, 10.298], abs=0.02)


def test_default_means_the_model_that_it_meant(released, monkeypatch):
    notes, market = read_notes(released / CHECKPOINT), read_manifest(MARKET).fingerprint
    notes["identity"] |= {"starting model": market, "teacher": [market]}
    save_file({}, released / CHECKPOINT, {"passerby": json.dumps(notes)})
    monkeypatch.setattr(manifest, "DEFAULT", ACCURATE)
    plan = partial(plan_training, released, "quick", ["steps=6"])
    assert (
        plan("default", ["default"])[1:3] == plan("market", ["market"])[1:3] == (MARKET, [MARKET])
    )
    assert plan("default", ["accurate"]).teachers == [ACCURATE]  # which the run then refuses
    assert plan_training(released / "new", "quick", [], "default").start == ACCURATE


def test_only_what_the_user_gave_must_stay_the_same(tmp_path, monkeypatch, drawn, cli):
    monkeypatch.setattr(Run, "export", lambda *_: 1 / 0)
    settings = tiny.settings("quick", "steps=1")
    command = "train", drawn, "--out", tmp_path, *tiny.flags("quick", "steps=1")
    with pytest.raises(ZeroDivisionError):
        cli(*command, "--set", "margin=0.5", "--teacher", "market")
    began = plan_training(tmp_path, "quick", [*settings, "margin=0.5"]).recipe

    later = override(RECIPES["quick"], ["lr=0.5", "augment.blur=0.3"])
    monkeypatch.setitem(RECIPES, "quick", replace(later, model=replace(later.model, zoom=2)))
    plan = plan_training(tmp_path, "quick", [*settings, "margin=0.5", "checkpoint_seconds=5"])
    assert plan.recipe == replace(began, checkpoint_seconds=5)
    with pytest.raises(PasserbyError, match=r"margin is 0\.5, not 0\.3"):
        plan_training(tmp_path, "quick", settings)
    assert "margin is 0.5, not 0.4" in cli.error(*command, "--set=margin=0.4", "--teacher=market")
    monkeypatch.setattr(manifest, "DEFAULT", ACCURATE)
    assert "teacher is" in cli.error(*command, "--set=margin=0.5", "--teacher=default")


def test_settings_by_key_equal_those_typed():
    given = {"size": (96, 32), "augment": {"twins": 0}, "lr": np.float32(0.5), "model.zoom": 2}
    typed = "model.size=96x32", "twins=0", "lr=0.5", "model.zoom=2"
    assert (
        override(RECIPES["quick"], given) == override(RECIPES["quick"], typed) != RECIPES["quick"]
    )
