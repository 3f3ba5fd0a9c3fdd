import shutil
import time

import footage
import msgspec
import numpy as np
import onnx
import pytest

from passerby import Embedder
from passerby.core.manifest import DEFAULT, fingerprint, read_manifest
from passerby.datasets.drawn import draw_crop


@pytest.fixture
def crops(tmp_path):
    """Three shots each of people 1 to 3, in a folder for each."""
    for person in (1, 2, 3):
        (folder := tmp_path / "crops" / f"p{person}").mkdir(parents=True)
        for shot in range(3):
            draw_crop(person, 1, shot).save(folder / f"{shot}.png")
    return tmp_path / "crops"


@pytest.fixture(scope="session")
def other_model(tmp_path_factory):
    """A bundled graph with only the first 64 values of its output."""
    folder = tmp_path_factory.mktemp("other")
    model, manifest = onnx.load(DEFAULT / "model.onnx"), read_manifest(DEFAULT)
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.arange(64), "first"))
    model.graph.node.append(onnx.helper.make_node("Gather", ["vectors", "first"], ["few"], axis=1))
    model.graph.output[0].CopyFrom(onnx.helper.make_tensor_value_info("few", 1, ["batch", 64]))
    (folder / "model.onnx").write_bytes(graph := model.SerializeToString())
    msgspec.structs.replace(manifest, dimensions=64, fingerprint=fingerprint(graph)).save(folder)
    return Embedder(folder)


@pytest.fixture(scope="session")
def recorded(tmp_path_factory):
    path = tmp_path_factory.mktemp("recorded") / "door.ts"
    return footage.write_video(path, codec="mpeg2video")


@pytest.fixture
def video(recorded, tmp_path):
    """A transport stream of `footage.WALKS`, which the test may cut, move or overwrite."""
    return shutil.copy(recorded, tmp_path / "door.ts")


@pytest.fixture
def boxes(tmp_path):
    return footage.write_boxes(tmp_path / "boxes.txt")


@pytest.fixture
def shifted_boxes(boxes, tmp_path):
    """As another detector's might be: 5 pixels off, and for every other frame."""
    rows = np.loadtxt(boxes, delimiter=",")
    rows[:, 2:4] += 5
    np.savetxt(tmp_path / "shifted.txt", rows[rows[:, 0] % 2 == 1], "%d", ",")
    return tmp_path / "shifted.txt"


@pytest.fixture
def advance(monkeypatch):
    """Moves the clock on by so many days."""

    def by(days):
        later = time.time() + days * 86_400
        monkeypatch.setattr(time, "time", lambda: later)

    return by
