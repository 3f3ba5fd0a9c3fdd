"""Adapting to unlabelled crops and to galleries."""

import io
import json
import shutil
import sys
from pathlib import Path

import msgspec
import numpy as np
import pytest
import torch
from graphless import skip_export
from safetensors.torch import load_file
from unlabelled import TINY_MODEL, draw_site

import passerby
from passerby import Embedder, Gallery, PasserbyError
from passerby.core.manifest import read_manifest
from passerby.datasets.drawn import draw_crop
from passerby.models.network import Features
from passerby.models.weights import load_network
from passerby.retrieval.clustering import Evidence
from passerby.training import adaptation
from passerby.training.checkpoint import CHECKPOINT
from passerby.training.loop import Trainer
from passerby.training.objective import Batch

SMALL = "--set", "batch=16", "--set", "checkpoint_seconds=0", "--model", TINY_MODEL


@pytest.fixture(scope="module")
def unlabelled(tmp_path_factory):
    return draw_site(tmp_path_factory.mktemp("site"))


@pytest.fixture
def indexed(unlabelled, tmp_path):
    with Gallery(tmp_path / "site.gallery", TINY_MODEL) as gallery:
        for folder in sorted(unlabelled.iterdir()):
            gallery.add(folder, camera=folder.name)
    return tmp_path / "site.gallery"


@pytest.fixture
def judged(monkeypatch):
    """Sets the clarity of each check, which comes every two steps. No graph is exported."""

    def judge(*clarities):
        values = iter(clarities)
        monkeypatch.setattr(
            adaptation, "clarity", lambda *a: np.full(len(a[2]), next(values, clarities[-1]))
        )

    monkeypatch.setattr(adaptation, "FEWEST_STEPS", 2)
    monkeypatch.setattr(adaptation, "PASSES", 0)
    skip_export(monkeypatch)
    return judge


def interrupt(cli, monkeypatch, step, *command):
    take = Trainer._step
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Trainer, "_step", lambda t, *a: take(t, *a) if t.state.step < step else 1 / 0)
        cli(*command)


def newcomers_map(model):
    people, cameras = np.divmod(np.arange(80), 4)[0] + 50, np.arange(80) % 2 + 5
    vectors = Embedder(model).embed([*map(draw_crop, people.tolist(), cameras.tolist(), range(80))])
    labels = {"query_ids": people, "gallery_ids": people}
    return passerby.evaluate(
        vectors, vectors, query_cameras=cameras, gallery_cameras=cameras, **labels
    ).map


def test_a_gallery_moves_to_a_better_model_and_all_works_at_once(
    cli, indexed, unlabelled, tmp_path, monkeypatch
):
    run, query = tmp_path / "run", unlabelled / "camera 5/0.jpg"
    changes = "steps=100", "lr=0.02", "vector_lr=0.01", "batch=16", "frozen=", "augment.erase=0"
    command = "adapt", indexed, "--out", run, *(f"--set={change}" for change in changes)
    monkeypatch.setattr("sys.stdin", io.StringIO("y\n"))  # which is no terminal
    result = cli.json(*command)
    assert (result["improved"], result["moved"]) == (True, False)
    assert "passerby reindex" in cli.err
    assert newcomers_map(run) > newcomers_map(TINY_MODEL) + 0.1

    monkeypatch.delattr(Trainer, "run")
    monkeypatch.setattr("sys.stdin.isatty", lambda: True)
    assert cli.json(*command)["moved"]
    assert cli.json(*command)["moved"]
    assert cli.json("info", indexed)["model"] == read_manifest(run).fingerprint
    assert sum(len(person["sightings"]) for person in cli.json("link", indexed)) == 160
    assert cli.json("search", query, "--in", indexed)[0]["matches"][0]["threshold"]
    assert cli.json("compare", query, query, "--model", run)["same"]
    assert "without labels" in read_manifest(run).calibration.data

    assert not load_file(run / CHECKPOINT)["modules/objective.memory"].numel()
    assert {path.name for path in run.iterdir() if not path.name.startswith(".")} == {
        *("manifest.json", "model.onnx", "weights.safetensors"),
        *(CHECKPOINT, "recipe.json", "metrics.jsonl", "curves.png"),
    }


def test_it_resumes_exactly(cli, unlabelled, tmp_path, monkeypatch, judged):
    monkeypatch.setattr(adaptation, "chosen_check", lambda clarities: len(clarities) - 1)
    monkeypatch.setattr(adaptation, "is_beyond_chance", lambda *_: True)
    command = "adapt", unlabelled, *SMALL, "--set", "steps=5", "--out"
    cli(*command, tmp_path / "whole")
    assert "2 camera(s)" in cli.err
    interrupt(cli, monkeypatch, 3, *command, tmp_path / "broken")
    cli(*command, tmp_path / "broken")
    for name in (CHECKPOINT, "weights.safetensors"):
        whole, broken = (load_file(tmp_path / run / name) for run in ("whole", "broken"))
        assert all(torch.equal(whole[key], broken[key]) for key in whole)
    first = json.loads((tmp_path / "whole/metrics.jsonl").read_text().split("\n")[0])
    assert first["clusters"] >= 8


def test_it_stops_when_it_no_longer_gains_and_keeps_its_best(unlabelled, tmp_path, judged):
    options = {"model": TINY_MODEL, "batch": 16, "steps": 100}
    judged(4, 5, 4.5)
    late = passerby.adapt(unlabelled, tmp_path / "late", **options)
    assert late.improved
    assert late.manifest.training["steps"] == 8
    stored = load_file(late.folder / CHECKPOINT)
    kept = adaptation._flattened(load_network(late.folder))
    assert torch.equal(kept, stored["modules/objective.best"])
    assert not torch.equal(kept, stored["modules/objective.average"])
    assert not torch.equal(kept, adaptation._flattened(load_network(TINY_MODEL)))


def test_the_starting_model_is_kept_if_training_does_harm(cli, unlabelled, tmp_path):
    with Gallery(tmp_path / "site.gallery", "market") as gallery:
        for folder in sorted(unlabelled.iterdir()):
            gallery.add(sorted(folder.iterdir())[:28], camera=folder.name)
    ruinous = "--set", "lr=3", "--set", "steps=3", "--set", "batch=8", "--set", "warmup=0"
    result = cli.json("adapt", gallery.name, "--out", tmp_path / "run", "--yes", *ruinous)
    assert (result["improved"], result["moved"]) == (False, False)
    assert "the starting model is kept" in cli.err
    assert Embedder(tmp_path / "run").manifest == gallery.embedder.manifest


def test_a_run_resumes_if_its_gallery_grows_but_not_after_an_erasure(
    cli, indexed, tmp_path, monkeypatch, judged
):
    judged(4, 5)
    command = "adapt", indexed, *SMALL, "--set", "steps=4", "--out", tmp_path / "run"
    interrupt(cli, monkeypatch, 1, *command)
    with Gallery(indexed) as gallery:
        gallery.add(draw_crop(99))
        interrupt(cli, monkeypatch, 2, *command)
        assert "Resuming at step 1" in cli.capsys.readouterr().err
        gallery.forget(7)
    assert "choose another --out" in cli.error(*command)


@pytest.mark.parametrize("rounds_well", [True, False])
def test_an_int8_model_stays_int8_if_it_can(unlabelled, tmp_path, monkeypatch, judged, rounds_well):
    def quantise(*_):
        if not rounds_well:
            raise PasserbyError("It agrees too little.")
        return b"int8"

    start = shutil.copytree(TINY_MODEL, tmp_path / "start")
    msgspec.structs.replace(read_manifest(start), precision="int8").save(start)
    monkeypatch.setattr("passerby.export.int8.quantise", quantise)
    judged(4, 5)
    adapted = passerby.adapt(unlabelled, tmp_path / "run", model=start, batch=16, steps=1)
    assert adapted.manifest.precision == ("int8" if rounds_well else "fp32")


def test_a_cluster_is_not_pushed_from_its_look_alikes():
    evidence, unit = Evidence.of_cameras(np.zeros(4, int)), torch.eye(2)[[0, 0, 0, 0]]
    features = Features([], [], unit)

    def loss(look_alikes):
        objective = adaptation.Clustered(adaptation.ADAPT, evidence, features)
        objective.labels, objective.memory = torch.tensor([0, 0, 1, 1]), unit[:2]
        objective.look_alikes = torch.tensor(look_alikes)
        return sum(objective(features, Batch.of(np.arange(4))).values())

    assert loss([[0, 1], [1, 0]]) == 0 < loss([[0, 0], [1, 1]])


def test_a_run_from_release_0_2_resumes(cli, unlabelled, tmp_path, monkeypatch):
    skip_export(monkeypatch)
    run = shutil.copytree(Path(TINY_MODEL).with_name("adapting"), tmp_path / "run")
    result = cli.json("adapt", unlabelled, *SMALL, "--set", "steps=4", "--out", run)
    assert "Resuming at step 2" in cli.err
    assert (result["training"]["steps"], result["improved"]) == (4, True)
    assert read_manifest(run).calibration


def test_too_little_to_learn_from_is_refused(cli, unlabelled, tmp_path):
    (tmp_path / "copies").mkdir()
    picture = (unlabelled / "camera 5/0.jpg").read_bytes()
    options = "--out", tmp_path / "run", "--model", TINY_MODEL
    for trailer, message in ((0, "50 different crops"), (1, "only 1 different people")):
        for index in range(60):
            (tmp_path / "copies" / f"{index}.jpg").write_bytes(picture + bytes(trailer * index))
        assert message in cli.error("adapt", tmp_path / "copies", *options)
    Gallery(tmp_path / "empty.gallery").close()
    for source, message in (("empty.gallery", "has 0"), ("nothing", "does not exist")):
        with pytest.raises(PasserbyError, match=message):
            passerby.adapt(tmp_path / source, tmp_path / "run", model=TINY_MODEL)


def test_the_command_refuses_a_small_site_before_it_imports_pytorch(
    cli, site, tmp_path, monkeypatch
):
    monkeypatch.delattr("passerby.experiments.adapting", raising=False)
    monkeypatch.setitem(sys.modules, "passerby.experiments.adapting", None)
    for person in range(3):
        draw_crop(person).save(tmp_path / f"{person}.png")
    site.add(tmp_path)
    for source in (tmp_path, site.name):
        assert "has 3" in cli.error("adapt", source, "--out", tmp_path / "run")
