"""Training a detector on a YOLO folder of drawn people."""

import footage
import numpy as np
import pytest
import torch
from PIL import Image
from pytest import approx

from passerby import Detector, PasserbyError
from passerby.core.manifest import DETECTOR, read_manifest
from passerby.datasets.scenes import read_scenes
from passerby.training.detection import detection_losses
from passerby.training.mosaic import Mosaics
from passerby.training.settings import Augmentation


def write(root, name, labels, picture=None):
    for folder in ("images", "labels"):
        (root / folder / name).parent.mkdir(parents=True, exist_ok=True)
    (picture or Image.new("RGB", (8, 8))).save(root / f"images/{name}.png")
    if labels is not None:
        (root / f"labels/{name}.txt").write_bytes(labels.encode())


def test_fine_tuning_learns_the_users_boxes(tmp_path, cli):
    """These labels are wider than the bundled detector's."""
    for frame in range(1, 71, 6):
        boxes = np.reshape([*footage.boxes_at(frame).values()], (-1, 4)) / (footage.SIZE * 2)
        lines = "".join(f"0 {x + w / 2} {y + h / 2} {w} {h}\n" for x, y, w, h in boxes)
        write(tmp_path / "data", str(frame), lines, footage.picture_at(frame))
    settings = "steps=20", "batch=4", "model.size=160x160", "lr=0.003", "vector_lr=0.005"
    flags = [word for setting in settings for word in ("--set", setting)]
    command = "train", tmp_path / "data", "--recipe", "detector", "--out", tmp_path / "run", *flags
    [scores] = cli.json(*command)["scores"].values()
    assert scores["ap50"] > 0.7
    assert "AP50" in cli(*command)
    manifest = read_manifest(tmp_path / "run")
    assert manifest.precision == "int8"
    assert manifest.training_data[:-1] == read_manifest(DETECTOR).training_data
    before, after = (Detector(m)(footage.picture_at(3)).xywh for m in (None, tmp_path / "run"))
    assert after[:, 2].mean() > before[:, 2].mean() + 2
    assert "is a Re-ID model" in cli.error(*command, "--model", "accurate")


def test_the_losses_fit_boxes_and_spare_what_is_ignored():
    outputs = torch.zeros(1, 5, 12, 12, requires_grad=True)
    truth = torch.tensor([[8, 8, 30, 70, 1], [41, 10, 46, 25, 1], [64, 64, 96, 96, 0.0]])
    optimiser = torch.optim.Adam([outputs], 0.05)
    for _ in range(120):
        optimiser.zero_grad()
        (terms := detection_losses(outputs, [truth]))["box"].backward(retain_graph=True)
        terms["score"].backward()
        optimiser.step()
    assert terms["box"] < 0.4
    assert not outputs[0, :, 8:, 8:].any()
    assert outputs[0, 4, 10, 0] < -2 < 1 < outputs[0, 4, 1:3, 5].max()


def test_a_mosaics_boxes_lie_on_its_people():
    picture = np.zeros((200, 300, 3), np.uint8)
    picture[40:160, 30:90] = 255
    mosaics = Mosaics([np.array([[0.1, 0.2, 0.3, 0.8]])], (96, 128), Augmentation(erase=0))
    heights, strays = [], []
    for seed in range(30):
        scene, boxes = mosaics.draw([picture], np.random.default_rng(seed))
        inside = np.zeros((96, 128), bool)
        for left, top, right, bottom, _ in boxes.round().astype(int):
            inside[top:bottom, left:right] = True
            heights.append(bottom - top)
        bright = scene[..., 1] > scene.max() / 2
        assert not inside.any() or bright[inside].mean() > 0.75
        strays.append((bright & ~inside).mean() if inside.any() else 0)
    assert np.median(strays) < 0.01  # a gap between pictures may be bright
    assert np.percentile(heights, 90) > 2 * np.percentile(heights, 10)


def test_yolo_folders_as_tools_write_them(tmp_path):
    write(tmp_path, "train/a", "\ufeff1 0.5 0.5 0.2 0.4\r\n\r\n0 0.1 0.1 0.1 0.1\r\n")
    write(tmp_path, "train/b.v2", "1 0.4 0.3 0.6 0.3 0.6 0.7 0.4 0.7\n")
    write(tmp_path, "train/nobody", None)
    write(tmp_path, "val2017/c", "1\t0.95\t0.5\t0.2\t0.4\t0.8")
    write(tmp_path, "test/d", "1 0.5 0.5 0.2 0.4")
    (tmp_path / "data.yaml").write_text("names: [car, Person]\n")
    scenes = read_scenes(tmp_path, 0.1)
    person = approx([0.4, 0.3, 0.6, 0.7])
    assert [s.boxes.ravel().tolist() for s in scenes.train] == [person, person, []]
    assert [s.boxes.ravel().tolist() for s in scenes.held_out] == [approx([0.85, 0.3, 1, 0.7])]


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (None, "no YOLO labels"),
        ("0 100 80 20 40", "not pixels"),
        ("2 0.5 0.5 0.1 0.1", "which class is people"),
        ("person 0.5 0.5 0.1 0.1", "line 1 is not"),
        ("", "hold no person"),
    ],
)
def test_bad_labels_are_named(tmp_path, labels, message):
    write(tmp_path, "a", labels)
    with pytest.raises(PasserbyError, match=message):
        read_scenes(tmp_path, 0.1)
