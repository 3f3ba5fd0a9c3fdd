"""From `train` to a model folder, and what can be done with one."""

import json
import shutil
from pathlib import Path

import msgspec
import numpy as np
import onnxruntime
import pytest
import tiny
import torch
from graphless import skip_export
from PIL import Image

from passerby import Embedder, Gallery, PasserbyError
from passerby.cli import main
from passerby.core.images import load_crop
from passerby.core.manifest import DEFAULT, read_manifest
from passerby.export.folder import write_model
from passerby.export.graph import FromPixels
from passerby.export.int8 import quantise
from passerby.export.parity import check_parity
from passerby.export.rewrites import for_int8
from passerby.models import build
from passerby.models.weights import load_network
from passerby.runtime.torch_engine import TorchEngine


@pytest.fixture(scope="module")
def runs(tmp_path_factory, drawn):
    root = tmp_path_factory.mktemp("runs")

    def trained(name):
        if not (root / name).exists():
            assert main(["train", str(drawn), "--out", str(root / name), *tiny.flags(name)]) == 0
        return root / name

    return trained


@pytest.mark.parametrize("name", ["quick", "msmg", "mhdnet"])
def test_every_back_end_and_batch_size_agrees_with_pytorch(runs, drawn, name):
    folder, paths = runs(name), sorted((drawn / "query").iterdir())[:7]
    network = load_network(folder)
    crops = np.stack([load_crop(path, network.size) for path in paths])
    with torch.no_grad():
        expected = FromPixels(network)(torch.from_numpy(crops)).numpy()
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    for count in (1, 2, 7):
        [from_onnx_runtime] = session.run(None, {"images": crops[:count]})
        assert np.allclose(from_onnx_runtime, expected[:count], atol=1e-4)
        assert np.allclose(
            Embedder(folder, precision="fp32").embed(paths[:count]), expected[:count], atol=1e-4
        )
    assert np.abs(expected[0] - expected[1]).max() > 1e-3
    assert str(Path(torch.__file__).parent).encode() not in (folder / "model.onnx").read_bytes()


def test_a_gpu_is_used_when_there_is_one(runs, drawn, monkeypatch):
    """With the CPU standing in for it: this tests the choice and the batching, not CUDA."""
    folder, paths = runs("quick"), sorted((drawn / "bounding_box_test").iterdir())
    expected = Embedder(folder, precision="fp32", device="cpu").embed(paths)
    monkeypatch.setattr("passerby.runtime.embedder.usable_gpu", lambda: None)
    with pytest.raises(PasserbyError, match="needs a GPU"):
        Embedder(folder, device="cuda")
    monkeypatch.setattr("passerby.runtime.embedder.usable_gpu", lambda: "cpu")
    assert Embedder().device == "cpu"  # int8
    embedder = Embedder(folder)
    together = embedder.embed(paths)
    assert isinstance(embedder.engine, TorchEngine)
    assert np.allclose(together, expected, atol=1e-4)
    assert np.allclose(embedder.embed(paths[5]), together[5], atol=1e-6)
    monkeypatch.setattr(TorchEngine, "_embed", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        embedder.embed(paths)


def test_a_run_keeps_its_recipe_log_curves_and_scores(runs, drawn, cli):
    folder = runs("quick")
    assert Image.open(folder / "curves.png").width > 500
    assert json.loads((folder / "recipe.json").read_text())["epochs"] == 2
    stored = json.loads((folder / "manifest.json").read_text())
    assert stored["training_data"][0]["people"] == 12
    assert stored["scores"][drawn.name] == cli.json("evaluate", drawn, "--model", folder)


def test_training_again_changes_nothing_and_other_settings_are_refused(runs, drawn, cli, tmp_path):
    folder = runs("quick")
    before = (folder / "manifest.json").read_bytes()
    cli("train", drawn, "--out", folder, "--recipe", folder / "recipe.json")
    assert "lr is" in cli.error("train", drawn, "--out", folder, *tiny.flags("quick", "lr=0.5"))
    relit = shutil.copytree(drawn, tmp_path / "same names")
    Image.new("RGB", (64, 128)).save(min((relit / "bounding_box_train").iterdir()))
    assert "data is" in cli.error("train", relit, "--out", folder, *tiny.flags("quick"))
    assert (folder / "manifest.json").read_bytes() == before


def test_fine_tuning_the_default_on_two_named_people(tmp_path, drawn, cli, embedder):
    for name, person in (("alice", "0009"), ("bob", "0010")):
        (tmp_path / "own" / name).mkdir(parents=True)
        for path in (drawn / "bounding_box_train").glob(f"{person}_*"):
            shutil.copy(path, tmp_path / "own" / name)
    cli(
        "train",
        tmp_path / "own",
        "--model",
        "default",
        "--out",
        tmp_path / "run",
        "--set",
        "steps=2",
    )
    assert "the batch is 8" in cli.err
    assert "trained on" in cli.error("evaluate", tmp_path / "own", "--model", tmp_path / "run")
    tuned = Embedder(tmp_path / "run")
    *inherited, own = tuned.manifest.training_data
    assert (inherited, own.name) == (embedder.manifest.training_data, "own")
    before, after = (
        model.embed(sorted((drawn / "query").iterdir())) for model in (embedder, tuned)
    )
    assert np.corrcoef((before @ before.T).flat, (after @ after.T).flat)[0, 1] > 0.9


def test_a_student_inherits_its_teachers_terms_and_resumes_only_with_them(
    runs, drawn, cli, tmp_path, monkeypatch
):
    command = "train", drawn, "--out", tmp_path, "--no-score", *tiny.flags("quick", "steps=2")
    teacher = runs("quick")
    skip_export(monkeypatch)
    cli(*command, "--teacher", "market", "--teacher", teacher)
    names = [data.name for data in read_manifest(tmp_path).training_data]
    assert names == ["Market-1501", drawn.name]
    assert "imitation" in (tmp_path / "metrics.jsonl").read_text()
    assert "teacher is" in cli.error(*command)


def test_fine_tuning_can_change_the_descriptors_length_and_the_zoom(runs, drawn, cli, tmp_path):
    changes = "--set", "steps=1", "--set", "model.dimensions=8", "--set", "model.zoom=1.5"
    cli("train", drawn, "--model", runs("quick"), "--out", tmp_path, "--no-score", *changes)
    assert Embedder(tmp_path).embed(min((drawn / "query").iterdir())).shape == (1, 8)
    assert read_manifest(tmp_path).input_size == (64, 32)
    network, seen = load_network(tmp_path), []
    network.stem.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0].shape[2:]))
    network.example()
    assert seen == [(96, 48)]


def test_the_accurate_model_by_name(drawn, cli, tmp_path, monkeypatch, runs):
    assert Embedder("accurate").embed(min((drawn / "query").iterdir())).shape == (1, 320)
    assert "start from 'default'" in cli.error("export", "accurate", "--out", tmp_path / "out")
    cli("calibrate", drawn, "--model", "accurate", "--false-match-rate", 0.05)
    assert "Not stored" in cli.err
    gallery, crop = tmp_path / "site.gallery", min((drawn / "query").iterdir())
    with Gallery(gallery, "accurate") as opened:
        opened.add([crop, max((drawn / "query").iterdir())])
        expected = opened.search(sighting=1)[0].threshold
    with Gallery(gallery) as opened:
        assert opened.search(sighting=1)[0].threshold == expected > 0
    assert "leave --model out" in cli.error("search", crop, "--in", gallery, "--model", "market")
    assert "(accurate)" in cli("info", gallery)
    cli("reindex", gallery, "--model", "default")
    assert (
        f"(accurate), and is {read_manifest(DEFAULT).fingerprint[:12]} ({DEFAULT.name})" in cli.err
    )
    monkeypatch.chdir(tmp_path)
    shutil.copytree(runs("quick"), "accurate")
    assert Embedder("accurate").dimensions == 16  # the user's own folder comes first


def test_the_parity_check_fails_on_other_weights(runs, drawn):
    network = build(tiny.recipe("quick").model, pretrained=False)
    crops = np.stack([load_crop(path, network.size) for path in (drawn / "query").iterdir()])
    with pytest.raises(PasserbyError, match="agrees with PyTorch only"):
        check_parity(network, (runs("quick") / "model.onnx").read_bytes(), crops)


def test_int8_is_checked_on_crops_that_did_not_set_its_ranges(tmp_path, monkeypatch):
    seen = {}
    monkeypatch.setattr("passerby.export.int8.quantise", lambda _, c: seen.update(ranges=c) or b"")
    monkeypatch.setattr("passerby.export.folder.check_parity", lambda *a: seen.update(check=a[2]))
    network = build(tiny.recipe("quick").model, pretrained=False)
    for count in (2, 3, 50):
        crops = np.arange(count)
        write_model(network, tmp_path, crops, int8=True, architecture={})
        assert min(map(len, seen.values())) > 0
        assert sorted([*seen["ranges"], *seen["check"]]) == [*crops]
    with pytest.raises(PasserbyError, match="2 or more"):
        write_model(network, tmp_path, np.arange(1), int8=True, architecture={})


def test_int8_export(tmp_path, drawn, cli, embedder):
    assert "--crops" in cli.error("export", "default", "--out", tmp_path, "--int8")
    options = "--int8", "--crops", drawn / "query", "--score", drawn
    result = cli.json("export", "default", "--out", tmp_path, *options)
    assert "only 8 crop(s)" in cli.err
    assert "not fully measured" in cli.err  # too few pairs, so the earlier threshold stays
    assert read_manifest(tmp_path).calibration == embedder.manifest.calibration
    assert result["precision"] == "int8"
    paths = sorted((drawn / "bounding_box_test").iterdir())
    assert (Embedder(tmp_path).embed(paths) * embedder.embed(paths)).sum(1).min() > 0.95
    assert "already holds a model" in cli.error("export", "default", "--out", tmp_path)


@pytest.mark.parametrize("name", ["msmg", "mhdnet"])
def test_int8_export_of_the_papers_models(runs, drawn, cli, tmp_path, name):
    cli("export", runs(name), "--out", tmp_path, "--int8", "--crops", drawn / "bounding_box_train")
    paths = sorted((drawn / "query").iterdir())
    assert (Embedder(tmp_path).embed(paths) * Embedder(runs(name)).embed(paths)).sum(1).min() > 0.98


@torch.no_grad()
def test_int8_survives_a_transformers_huge_channels(drawn):
    torch.manual_seed(0)
    network = build(tiny.recipe("vit").model, pretrained=False).eval()
    for block in network.vit.blocks:
        block.mlp.fc1.bias[0], block.mlp.fc2.weight[:, 0] = 500, 0
    crops = np.stack([load_crop(path, network.size) for path in (drawn / "query").iterdir()])
    pixels = torch.from_numpy(crops)
    torch.testing.assert_close(
        FromPixels(for_int8(network, crops))(pixels), FromPixels(network)(pixels)
    )
    assert check_parity(network, quantise(network, crops), crops, "int8") > 0.99


def test_flip_in_the_graph(runs, drawn, cli, tmp_path):
    cli("export", runs("quick"), "--out", tmp_path / "once", "--flip")
    cli("export", tmp_path / "once", "--out", tmp_path / "again")
    crop = load_crop(min((drawn / "query").iterdir()), (64, 32))
    pair = [crop, crop[:, ::-1]]
    plain = Embedder(runs("quick"), precision="fp32").embed(pair)
    assert not np.allclose(*plain, atol=1e-3)
    for name in ("once", "again"):
        both = Embedder(tmp_path / name, precision="fp32").embed(pair)
        assert np.allclose(*both, atol=1e-5)
        assert both[0] @ plain.sum(0) / np.linalg.norm(plain.sum(0)) > 0.99
        manifest = read_manifest(tmp_path / name)
        assert (manifest.scores, manifest.calibration) == ({}, None)


def test_a_wrong_or_damaged_model_is_an_error(tmp_path, runs, drawn):
    with pytest.raises(PasserbyError, match="not a model folder"):
        Embedder(tmp_path / "missing")
    folder = shutil.copytree(runs("quick"), tmp_path / "mixed")
    for name in ("weights.safetensors", "model.onnx"):
        shutil.copy(DEFAULT / name, folder)
    with pytest.raises(PasserbyError, match="not the file"):
        load_network(folder)
    with pytest.raises(PasserbyError, match="not the file"):
        Embedder(folder).embed(sorted((drawn / "query").iterdir()))
    vouched = read_manifest(DEFAULT).weights_fingerprint
    msgspec.structs.replace(read_manifest(folder), weights_fingerprint=vouched).save(folder)
    with pytest.raises(PasserbyError, match="another network"):
        load_network(folder)
    for text, message in (('{"format_version": 3}', "newer release"), ("[", "damaged")):
        (folder / "manifest.json").write_text(text)
        with pytest.raises(PasserbyError, match=message):
            Embedder(folder)
