"""What keeps a GPU busy, as far as a CPU can show it, and the scores during training."""

import json
import threading
from functools import partial

import numpy as np
import pytest
import tiny
import torch
from graphless import skip_export
from PIL import Image
from safetensors.torch import load_file
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

import passerby
from passerby import Embedder, PasserbyError
from passerby.datasets import read_dataset
from passerby.experiments import validating
from passerby.models import build
from passerby.models.own import OwnConfig
from passerby.training import loop
from passerby.training.checkpoint import CHECKPOINT
from passerby.training.distillation import Distilled
from passerby.training.feeding import Feed
from passerby.training.hardware import Hardware
from passerby.training.objective import Supervised
from passerby.training.settings import Losses, override, with_network

LABELS = np.arange(48) // 8
CROPS = np.random.default_rng(0).integers(0, 256, (48, 16, 16, 3), np.uint8)


def small():
    torch.manual_seed(0)
    return nn.Sequential(nn.AdaptiveAvgPool2d((4, 1)), nn.Flatten(), nn.Linear(12, 8))


def trainer(folder, *changes):
    recipe = with_network(tiny.recipe("quick"), OwnConfig(backbone="small", size=(16, 16)))
    recipe = override(recipe, ["precision=fp32", *changes])
    network = build(recipe.model, module=small())
    return loop.Trainer(recipe, network, partial(Supervised, recipe, LABELS), folder, {})


class Waits(TorchDispatchMode):
    """Notes the operations whose result the host must have before it can go on."""

    def __init__(self):
        super().__init__()
        self.found = set()

    def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
        name = function.overloadpacket.__name__
        if name.startswith("index") and isinstance(arguments[1], list | tuple):
            waits = any(index is not None and index.dtype == torch.bool for index in arguments[1])
        else:
            waits = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & {
                *function.tags
            }
        if waits:
            self.found.add(name)
        return function(*arguments, **(keywords or {}))


@pytest.mark.parametrize("name", ["quick", "msmg", "mhdnet"])
def test_a_step_never_waits_for_a_value(tmp_path, name):
    every = [f"losses.{loss}=1" for loss in Losses.__struct_fields__]
    every += [f"augment.{key}=0.5" for key in ("twins", "colour", "gamma", "blur", "scale")]
    recipe = tiny.recipe(name, *every, "batch=8", "classifier=cosine", "precision=fp32")
    targets = np.eye(6, dtype=np.float32)[LABELS]
    objective = partial(Distilled, recipe, LABELS, targets, trained=True)
    made = loop.Trainer(recipe, build(recipe.model, pretrained=False), objective, tmp_path, {})
    crops = np.zeros((48, *made.network.size, 3), np.uint8)
    batch = made.objective.batches(np.random.default_rng(0))[0]._replace(turns=np.arange(8) // 4)
    made.modules.train()
    with Waits() as waits:
        loaded = made.objective.load_batch(Feed(crops, made.hardware, made.processes), batch)
        made._step(made.step._replace(loaded=loaded), crops, batch)
        assert waits.found == set()
        torch.ones(2)[torch.ones(2) > 0].unique().sum().item()
    assert len(waits.found) == 3


def test_losses_are_read_late_and_a_nan_still_names_its_step(tmp_path):
    poisoned = trainer(tmp_path, "epochs=1000", "batch=8")
    poisoned.network.module.register_forward_hook(
        lambda *call: call[2] * (torch.nan if poisoned.state.step == 1 else 1)
    )
    with pytest.raises(PasserbyError, match="NaN or infinite at step 2"):
        poisoned.run(CROPS)
    assert poisoned.state.step > 3
    assert not (tmp_path / CHECKPOINT).exists()


def test_batches_are_loaded_ahead_and_crops_on_the_device_are_the_same(tmp_path, monkeypatch):
    threads, crops = set(), Feed.crops
    monkeypatch.setattr(Feed, "crops", lambda *a: threads.add(threading.get_ident()) or crops(*a))
    trainer(tmp_path / "streamed").run(CROPS)
    assert threads and threading.get_ident() not in threads
    monkeypatch.setattr(Hardware, "spare_bytes", lambda _: CROPS.nbytes)
    resident, wiped = trainer(tmp_path / "resident"), CROPS.copy()
    resident.objective.begin_epoch = lambda *_: wiped.fill(0) or {}
    resident.run(wiped)
    torch.testing.assert_close(*(load_file(f / CHECKPOINT) for f in tmp_path.iterdir()))


def test_training_goes_on_while_a_checkpoint_is_written(tmp_path, monkeypatch):
    made, save = trainer(tmp_path, "steps=2", "checkpoint_seconds=0"), loop.save_checkpoint
    weight, stepped, seen = made.network.module[2].weight, threading.Event(), []
    made.optimisers[0].register_step_post_hook(
        lambda *_: seen.append(weight.clone()) or (made.state.step == 1 and stepped.set())
    )

    def slowly(path, tensors, notes):
        assert stepped.wait(60)
        save(path.with_stem(str(notes["journal"]["step"])), tensors, notes)

    monkeypatch.setattr(loop, "save_checkpoint", slowly)
    made.run(CROPS)
    for step, expected in enumerate(seen, start=1):
        stored = load_file(tmp_path / f"{step}.safetensors")
        assert torch.equal(stored["modules/network.module.2.weight"], expected)


def test_a_checkpoint_that_cannot_be_written_stops_the_run(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(OSError):
        trainer(tmp_path / "file").run(CROPS)


def train(drawn, out, **options):
    settings = {"size": (32, 16), "batch": 8, "steps": 4, "score_every": 0.5, "score": False}
    trained = passerby.train(drawn, out, network=small(), **settings | options)
    return [*map(json.loads, (trained.folder / "metrics.jsonl").read_text().splitlines())]


def test_scores_during_training_are_of_held_out_training_people(drawn, tmp_path, monkeypatch):
    scored, decode = [], validating.decode_crops
    monkeypatch.setattr(validating, "decode_crops", lambda *a: scored.extend(a[0]) or decode(*a))
    options = {"validate": True, "holdout": 0.5, "dimensions": None, "precision": "fp32"}
    rows = train(drawn, tmp_path / "watched", **options)
    assert [row["step"] for row in rows if "map" in row] == [2, 4]
    assert {path.parent.name for path in scored} == {"bounding_box_train"}
    crops = [crop for crop in read_dataset(drawn).train if crop.path in scored]
    vectors = Embedder(tmp_path / "watched", precision="fp32").embed([c.path for c in crops])
    assert rows[-1]["map"] == pytest.approx(validating._score(crops, vectors).map, abs=0.005)
    manifest = json.loads((tmp_path / "watched/manifest.json").read_text())
    assert manifest["training_data"][0]["images"] == 72 - len(scored)

    skip_export(monkeypatch)
    unwatched = train(drawn, tmp_path / "unwatched", **options, score_every=0)
    assert [row["loss"] for row in unwatched] == [row["loss"] for row in rows]
    assert not any("map" in row for row in unwatched + train(drawn, tmp_path / "tested"))
    widths = [Image.open(tmp_path / n / "curves.png").width for n in ("unwatched", "watched")]
    assert widths[0] < widths[1]


def test_tensorboard_gets_the_log(drawn, tmp_path, monkeypatch):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    skip_export(monkeypatch)
    rows = train(drawn, tmp_path, validate=True, tensorboard=True)
    stored = events.EventAccumulator(str(tmp_path / "tensorboard")).Reload()
    for name in ("loss", "map"):
        expected = {row["step"]: row[name] for row in rows if name in row}
        assert {e.step: e.value for e in stored.Scalars(name)} == pytest.approx(expected)
