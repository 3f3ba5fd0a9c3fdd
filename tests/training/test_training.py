import json
import shutil
import signal
import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress
from functools import partial
from unittest.mock import Mock

import numpy as np
import pytest
import tiny
import torch
from graphless import skip_export
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from safetensors.torch import load_file

from passerby import PasserbyError, evaluate
from passerby.core.manifest import read_manifest
from passerby.datasets import read_dataset
from passerby.datasets.drawn import draw_crop
from passerby.experiments.supervising import numbered
from passerby.models import build
from passerby.models.projection import Projection
from passerby.training import augment
from passerby.training.checkpoint import CHECKPOINT, read_notes
from passerby.training.classifier import Classifier
from passerby.training.distillation import Distilled
from passerby.training.hardware import Hardware, choose_hardware
from passerby.training.loop import Trainer
from passerby.training.muon import orthogonalise
from passerby.training.objective import Supervised
from passerby.training.optimisers import rate_factor
from passerby.training.presets import RECIPES
from passerby.training.run_state import RunState
from passerby.training.sampler import epoch_batches, people_per_batch
from passerby.training.settings import Augmentation, as_fields, describe_settings, flatten, override

LABELS = np.arange(48) // 8


def trainer(folder, name, *changes):
    recipe = tiny.recipe(name, *changes)
    torch.manual_seed(0)
    return Trainer(
        recipe,
        build(recipe.model, pretrained=False),
        partial(Supervised, recipe, LABELS),
        folder,
        {},
    )


def run(trainer):
    size = trainer.network.size[::-1]
    trainer.run(np.stack([draw_crop(int(p), 1, i).resize(size) for i, p in enumerate(LABELS)]))
    return trainer


def assert_same_run(first, second):
    tensors = [load_file(folder / CHECKPOINT) for folder in (first, second)]
    assert tensors[0].keys() == tensors[1].keys()
    assert [k for k, tensor in tensors[0].items() if not torch.equal(tensor, tensors[1][k])] == []
    logs = [
        [
            json.loads(line) | {"seconds": 0}
            for line in (folder / "metrics.jsonl").read_text().splitlines()
        ]
        for folder in (first, second)
    ]
    assert logs[0] == logs[1]


@pytest.mark.parametrize("name", ["quick", "msmg", "mhdnet"])
def test_a_resumed_run_equals_an_unbroken_one(tmp_path, monkeypatch, name):
    """It is stopped inside the first epoch, at its end, and inside the second."""
    changes, stops = ("steps=6", "checkpoint_seconds=0"), (2, 3, 4)
    assert run(trainer(tmp_path / "whole", name, "steps=6")).state.epoch >= 1
    step = Trainer._step
    for start, stop in zip((0, *stops), (*stops, None), strict=True):

        def interrupted(self, *batch, stop=stop):
            if self.state.step == stop:
                raise KeyboardInterrupt
            return step(self, *batch)

        monkeypatch.setattr(Trainer, "_step", interrupted)
        resumed = trainer(tmp_path / "broken", name, *changes)
        assert resumed.state.step == start
        with suppress(KeyboardInterrupt):
            run(resumed)
    assert_same_run(tmp_path / "whole", tmp_path / "broken")


def test_a_killed_command_resumes_exactly(tmp_path, drawn, cli, monkeypatch):
    flags = tiny.flags("quick", "steps=20", "checkpoint_seconds=0")
    command = ["train", str(drawn), "--no-score", *flags, "--out"]
    process = subprocess.Popen([sys.executable, "-m", "passerby", *command, tmp_path / "killed"])
    while process.poll() is None and not (tmp_path / "killed" / CHECKPOINT).exists():
        time.sleep(0.01)
    process.kill()
    assert process.wait() == -signal.SIGKILL
    skip_export(monkeypatch)
    cli(*command, tmp_path / "killed", "--set", "checkpoint_seconds=60")
    assert "Resuming at step" in cli.err
    cli(*command, tmp_path / "whole", "--set", "checkpoint_seconds=60")
    assert_same_run(tmp_path / "whole", tmp_path / "killed")
    assert len({read_manifest(folder).weights_fingerprint for folder in tmp_path.iterdir()}) == 1


def test_a_run_refuses_another_sampler_and_names_all_its_hardware(
    tmp_path, drawn, cli, monkeypatch
):
    skip_export(monkeypatch)
    flags = tiny.flags("quick", "steps=2", "checkpoint_seconds=0")
    command = "train", drawn, *flags, "--out", tmp_path, "--no-score"
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(RunState, "write", Mock(side_effect=KeyboardInterrupt))  # after a checkpoint
        patch.setattr(Hardware, "__str__", lambda _: "an earlier machine")
        cli(*command, "--set", "mix_cameras=false")
    assert "mix_cameras is False, not True" in cli.error(*command)
    resumed = cli.json(*command, "--set", "mix_cameras=false")
    assert resumed["training"]["hardware"].startswith("an earlier machine; CPU")


def test_the_loss_falls_and_frozen_parts_stay(tmp_path):
    fresh = trainer(tmp_path, "quick", "steps=30")
    stem = fresh.network.stem[0].weight.clone()
    rows = run(fresh).state.rows
    assert rows[-1]["loss"] < rows[0]["loss"] / 2
    assert torch.equal(fresh.network.stem[0].weight, stem)


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("bot", ["backbone=test_resnet"]),
        ("osnet", ["widths=16,64,64,64", "size=32x16", "steps=30"]),
        ("msmg-fast", [*tiny.MODELS["msmg"], "backbone=test_resnet"]),
        ("mhdnet-fast", tiny.MODELS["mhdnet"]),
    ],
)
def test_the_baselines_and_large_batch_recipes_learn(tmp_path, name, changes):
    small = "pretrained=false", "size=64x32", "steps=6", "batch=16", "precision=fp32"
    recipe = override(RECIPES[name], [*small, *changes])
    torch.manual_seed(0)
    network = build(recipe.model, pretrained=False)
    made = run(Trainer(recipe, network, partial(Supervised, recipe, LABELS), tmp_path, {}))
    assert made.state.rows[-1]["id"] < made.state.rows[0]["id"]


def test_heads_without_a_loss_stay_as_they_are(tmp_path):
    fresh = trainer(tmp_path, "msmg", "optimiser=muon", "losses.id=0", "steps=1")
    stripe = fresh.network.reductions[-1][0].weight
    before = stripe.clone()
    run(fresh)
    assert torch.equal(stripe, before)


def test_minutes_fit_the_whole_schedule(tmp_path, monkeypatch):
    ticks = iter(range(10_000))
    monkeypatch.setattr("passerby.training.loop.monotonic", lambda: next(ticks))
    state = run(trainer(tmp_path, "quick", "minutes=0.5", "epochs=1000")).state
    assert 30 <= state.seconds <= 32
    assert state.rows[-1]["lr"] < max(row["lr"] for row in state.rows) / 10


def test_nan_stops_the_run_and_keeps_the_last_good_checkpoint(tmp_path):
    poisoned = trainer(tmp_path, "quick", "checkpoint_seconds=0")
    poisoned.network.widen.register_forward_hook(
        lambda module, inputs, output: output * (torch.nan if poisoned.state.step == 2 else 1)
    )
    with pytest.raises(PasserbyError, match="NaN or infinite at step 3"):
        run(poisoned)
    assert read_notes(tmp_path / CHECKPOINT)["journal"]["step"] == 2
    assert all(tensor.isfinite().all() for tensor in load_file(tmp_path / CHECKPOINT).values())


@settings(derandomize=True, deadline=None)
@given(st.lists(st.integers(1, 13), min_size=2, max_size=20), st.integers(1, 4), st.integers(2, 16))
@pytest.mark.parametrize("mixed", [False, True])
def test_batches_are_balanced(mixed, photos, each, wanted):
    labels = np.random.default_rng(0).permutation(np.repeat(np.arange(len(photos)), photos))
    people = people_per_batch(wanted * each, each, len(photos))
    cameras = np.arange(len(labels)) % 3 if mixed else None
    batches = epoch_batches(labels, people, each, np.random.default_rng(1), cameras)
    for batch in batches:
        assert list(Counter(labels[batch]).values()) == [each] * min(wanted, len(photos))
    repeated = [image for image, uses in Counter(batches.flat).items() if uses > 1]
    assert all(photos[labels[image]] < each for image in repeated)


def test_mixing_gives_each_group_every_camera():
    labels, cameras = np.arange(96) // 16, np.arange(96) // 4 % 4
    groups = epoch_batches(labels, 2, 4, np.random.default_rng(0), cameras).reshape(-1, 4)
    assert (np.sort(cameras[groups]) == np.arange(4)).all()


def test_a_trained_networks_classifier_starts_from_its_features():
    torch.manual_seed(0)
    classifier, labels = Classifier(32, 5, "cosine", trained=True), torch.tensor([0, 0, 3, 3])
    heads = torch.randn(5, 32)[labels] + 0.1 * torch.randn(4, 32)
    logits = classifier(heads, labels)
    assert logits.argmax(1).tolist() == labels.tolist()
    logits.logsumexp(1).sum().backward()
    assert classifier.linear.weight.grad.any(1).tolist() == [True, False, False, True, False]
    met = classifier.linear.weight[[0, 3]].clone()
    classifier(-heads, torch.tensor([0, 1, 1, 3]))
    assert torch.equal(classifier.linear.weight[[0, 3]], met)
    assert classifier.linear.weight[1].any()


def test_the_projection_removes_what_a_camera_adds_to_strangers():
    torch.manual_seed(0)
    people, cameras = torch.arange(800) // 8, torch.arange(800) % 2
    descriptors = torch.randn(100, 24)[people] + 2 * torch.randn(2, 24)[cameras]
    descriptors += 0.3 * torch.randn(800, 24)

    def held_out_map(sightings):
        projection = Projection(24, 12)
        projection.fit(descriptors[:400], sightings)
        vectors, ids, seen_by = (
            a[400:].numpy() for a in (projection(descriptors), people, cameras)
        )
        labels = {"query_ids": ids, "gallery_ids": ids}
        return evaluate(
            vectors, vectors, query_cameras=seen_by, gallery_cameras=seen_by, **labels
        ).map

    sightings = torch.stack([people, cameras], 1)[:400]
    assert held_out_map(sightings) > 0.9
    assert held_out_map(sightings * torch.tensor([1, 0])) < 0.3


@pytest.mark.parametrize(("batch", "people", "message"), [(30, 9, "multiple"), (64, 1, "2 people")])
def test_impossible_batches_fail_at_once(batch, people, message):
    with pytest.raises(PasserbyError, match=message):
        people_per_batch(batch, 4, people)


def test_one_id_in_two_data_sets_is_two_people(tmp_path, drawn):
    shutil.copytree(drawn, tmp_path / "other")
    assert set(numbered([read_dataset(drawn), read_dataset(tmp_path / "other")], "person")) == set(
        range(24)
    )


def test_each_image_gets_its_own_flip_and_shift():
    torch.manual_seed(0)
    image = torch.randint(1, 256, (6, 4, 3), dtype=torch.uint8)
    padded = torch.nn.functional.pad(image, (0, 0, 1, 1, 1, 1))
    windows = [padded[top : top + 6, left : left + 4] for top in range(3) for left in range(3)]
    expected = {view.numpy().tobytes() for window in windows for view in (window, window.flip(1))}
    results = augment.flip_and_shift(image.expand(400, -1, -1, -1), flip=0.5, pad=1)
    assert {result.numpy().tobytes() for result in results} == expected


def test_a_twin_is_another_person_in_other_colours(tmp_path):
    objective = trainer(tmp_path, "quick", "augment.twins=0.5").objective
    batches = [batch for s in range(30) for batch in objective.batches(np.random.default_rng(s))]
    rows, turns = (np.reshape(part, (-1, 4)) for part in zip(*batches, strict=True))
    assert (turns == turns[:, :1]).all()
    assert np.bincount(turns.flat) / turns.size == approx([0.5, 0.25, 0.25], abs=0.07)
    assert (objective.identities[turns, rows] == LABELS[rows] + 6 * turns).all()
    red = torch.tensor([255, 0, 0]).repeat(3, 1, 1, 1)
    assert torch.equal(augment.turn_hues(red, np.arange(3))[:, 0, 0], 255 * torch.eye(3).long())


def test_a_student_learns_what_only_its_teacher_knows(tmp_path):
    """The teacher says that people 0 and 1, 2 and 3, and 4 and 5 are alike."""
    recipe = tiny.recipe("quick", "steps=60", "distillation=20", "augment.twins=0.2")
    targets = np.eye(3, dtype=np.float32)[LABELS // 2]
    torch.manual_seed(0)
    network = build(recipe.model, pretrained=False, dimensions=None)
    run(Trainer(recipe, network, partial(Distilled, recipe, LABELS, targets), tmp_path, {}))
    crops = np.stack(
        [draw_crop(int(person), n % 3, n).resize((32, 64)) for n, person in enumerate(LABELS)]
    )
    with torch.no_grad():
        vectors = network.eval()(torch.from_numpy(crops).permute(0, 3, 1, 2) / 255).numpy()
    cosines, alike = vectors @ vectors.T, targets @ targets.T == 1
    others = LABELS[:, None] != LABELS
    assert cosines[alike & others].mean() > cosines[~alike].mean() + 0.15


def test_erasing_covers_one_rectangle_in_half_the_images():
    torch.manual_seed(0)
    masks = augment.erased_areas(torch.empty(600, 128, 64, 3), Augmentation(erase_area=(0.1, 0.3)))
    assert torch.equal(masks, masks.any(2)[:, :, None] & masks.any(1)[:, None, :])
    areas = masks.float().mean((1, 2))
    assert (areas > 0).float().mean() == approx(0.5, abs=0.06)
    assert 0.09 < areas[areas > 0].min() < areas.max() < 0.31


def test_the_papers_schedules():
    msmg, mhdnet = RECIPES["msmg"], RECIPES["mhdnet"]
    rates = [msmg.lr * rate_factor(msmg, epoch / 160) for epoch in (0, 119, 120, 140)]
    assert rates == approx([2.5e-4, 2.5e-4, 2.5e-5, 2.5e-6])
    rates = [mhdnet.lr * rate_factor(mhdnet, epoch / 500) for epoch in (0, 1, 250, 500)]
    assert rates == approx([8e-5, 8e-5 + (0.008 - 8e-5) / 5, (0.008 + 1.6e-5) / 2, 1.6e-5])
    bot = RECIPES["bot"]
    rates = [bot.lr * rate_factor(bot, epoch / 120) for epoch in (0, 10, 39, 40, 70)]
    assert rates == approx([3.5e-6, 3.5e-4, 3.5e-4, 3.5e-5, 3.5e-6])
    assert rate_factor(override(msmg, ["drops=0.1,0.2,0.3"]), 0.5) == approx(1e-3)


@pytest.mark.parametrize("name", RECIPES)
def test_every_setting_is_described(name, cli):
    described = describe_settings(RECIPES[name])
    keys = flatten(as_fields(RECIPES[name])).keys() - {"model.family"}
    assert {setting.key for setting in described} >= keys
    assert [key for key, _, text in described if not text.endswith(".")] == []
    lines = cli("recipes", name).splitlines()
    assert all(line.endswith(s.description) for line, s in zip(lines, described, strict=True))


@pytest.mark.parametrize("shape", [(32, 200), (200, 32)])
def test_muon_keeps_directions_and_evens_their_sizes(shape):
    torch.manual_seed(0)
    left, _, right = torch.linalg.svd(torch.randn(shape), full_matrices=False)
    sizes = left.T @ orthogonalise(left * torch.linspace(1, 8, 32) @ right) @ right.T
    assert (sizes - sizes.diag().diag()).abs().max() < 1e-3
    assert 0.6 < sizes.diag().min() < sizes.diag().max() < 1.3


@pytest.mark.skipif(torch.cuda.is_available(), reason="about the CPU")
def test_emulated_bf16_is_not_chosen(monkeypatch):
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", "AVX2")
    assert choose_hardware().precision == "fp32"


def test_settings_as_people_type_them():
    typed = [
        "lr=1e-3",
        "model.size=256x128",
        "model.stripes=[2, 4]",
        "model.pam=False",
        "frozen=stem",
    ]
    recipe = override(RECIPES["msmg"], typed)
    assert (recipe.lr, recipe.model.size, recipe.model.stripes) == (0.001, (256, 128), (2, 4))
    assert (recipe.model.pam, recipe.frozen) == (False, ("stem",))


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("model.dept=2", "model.depth"),
        ("lr", "KEY=VALUE"),
        ("lr=fast", "lr"),
        ("minutes=-1", "minutes"),
        ("minutes=inf", "minutes"),
    ],
)
def test_bad_settings_are_named(typed, message):
    with pytest.raises(PasserbyError, match=message):
        override(RECIPES["msmg"], [typed])
