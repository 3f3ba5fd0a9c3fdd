"""Adapting to unlabelled crops and to galleries."""

import json

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from passerby import Embedder
from passerby.datasets.drawn import draw_crop
from passerby.retrieval.clustering import cluster
from passerby.retrieval.similarity import unit_vectors
from passerby.training.checkpoint import CHECKPOINT
from passerby.training.loop import Trainer


@pytest.fixture(scope="module")
def unlabelled(tmp_path_factory):
    root = tmp_path_factory.mktemp("site")
    for camera in (5, 6):
        (root / f"camera {camera}").mkdir()
        for index in range(80):
            draw_crop(index // 5, camera, index).save(root / f"camera {camera}" / f"{index}.jpg")
    return root


def test_adapting_resumes_exactly_and_gives_a_model(cli, unlabelled, tmp_path, monkeypatch):
    command = (
        "adapt",
        unlabelled,
        *("--set", "steps=4", "--set", "batch=16", "--set", "checkpoint_seconds=0"),
        "--out",
    )
    cli(*command, tmp_path / "whole")
    assert "2 camera(s)" in cli.err
    assert "clusters and" in cli.err
    assert Embedder(tmp_path / "whole").manifest.calibration is None
    step = Trainer._step
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(
            Trainer, "_step", lambda t, *batch: step(t, *batch) if t.state.step < 2 else 1 / 0
        )
        cli(*command, tmp_path / "broken")
    cli(*command, tmp_path / "broken")
    whole, broken = (load_file(tmp_path / name / CHECKPOINT) for name in ("whole", "broken"))
    assert all(torch.equal(whole[key], broken[key]) for key in whole)
    assert (
        json.loads((tmp_path / "whole/metrics.jsonl").read_text().split("\n")[0])["clusters"] >= 8
    )


def test_collapsed_clusters_stop_adaptation(cli, unlabelled, tmp_path):
    (tmp_path / "copies").mkdir()
    picture = (unlabelled / "camera 5/0.jpg").read_bytes()
    command = "adapt", tmp_path / "copies", "--out", tmp_path / "run", "--set", "steps=1"
    for trailer, message in ((0, "50 different crops"), (1, "collapsed")):
        for index in range(60):
            (tmp_path / "copies" / f"{index}.jpg").write_bytes(picture + bytes(trailer * index))
        assert message in cli.error(*command)


def test_rounding_does_not_split_one_picture_into_clusters():
    noise = np.random.default_rng(0).normal(0, 1e-4, (200, 64))
    vectors = unit_vectors(np.ones(64) / 8 + noise)
    assert cluster(vectors, np.zeros(200, int)).sizes.tolist() == [200]
