"""Importing ONNX and IR graphs."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import foreign
import numpy as np
import onnx
import pytest
import tiny
from foreign import MEAN, SIZE, STD, unit_outputs, write_onnx

from passerby import Embedder, PasserbyError
from passerby.core.images import load_crop
from passerby.core.manifest import check_self_contained, read_manifest
from passerby.datasets.drawn import draw_crop
from passerby.experiments.importing.folder import import_model

CROPS = np.stack([load_crop(draw_crop(person), SIZE) for person in (11, 12, 13)])
NORMALISED = (CROPS / 255 - MEAN) / STD


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def imported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("imported")
    import_model(write_onnx(folder / "theirs.onnx"), folder / "model", "torchreid")
    return folder / "model"


def assert_gives(pictures, file, maker=None, **options):
    import_model(file, Path("model"), maker, **options)
    found = Embedder("model", precision="fp32").embed(CROPS)
    assert np.allclose(found, unit_outputs(pictures), atol=1e-4)


def refusal(file, maker="torchreid", **options):
    with pytest.raises(PasserbyError) as raised:
        import_model(Path(file), Path("model"), maker, **options)
    assert "\n" not in str(raised.value)
    assert not Path("model").exists()
    return str(raised.value)


def test_torchreid_takes_normalised_rgb():
    assert_gives(NORMALISED, write_onnx(Path("a.onnx")), "torchreid")


def test_fast_reid_takes_raw_rgb():
    assert_gives(NORMALISED, foreign.write_normalising_onnx(Path("a.onnx")), "fast-reid")


def test_open_model_zoo_takes_raw_bgr():
    expected = (CROPS[..., ::-1] / 255 - MEAN) / STD
    assert_gives(expected, foreign.write_ir(Path("a.xml")), "open-model-zoo")


def test_options_describe_another_makers_channels_last_graph_of_open_size():
    last = [("Transpose", {"perm": [0, 3, 1, 2]})]
    file = write_onnx(Path("a.onnx"), ("n", "h", "w", 3), before=last)
    options = {"channels": "bgr", "pixel_range": 255, "mean": (100, 110, 120), "std": (50, 60, 70)}
    expected = (CROPS[..., ::-1] - np.float32([100, 110, 120])) / [50, 60, 70]
    assert_gives(expected, file, size=SIZE, **options)


@pytest.mark.parametrize("batch", [1, 2, 16])
def test_a_fixed_batch_size_costs_nothing(batch):
    assert_gives(NORMALISED, write_onnx(Path("a.onnx"), (batch, 3, *SIZE)), "torchreid")
    assert not computes_copies()


def test_a_batch_size_that_cannot_be_freed_still_gives_the_right_vectors():
    zeros = np.zeros((5, 64), np.float32)
    file = write_onnx(Path("a.onnx"), (5, 3, *SIZE), after=[("Add", "zeros", {})], zeros=zeros)
    assert_gives(NORMALISED, file, "torchreid")
    assert computes_copies()


def computes_copies():
    return 'type="Tile"' in Path("model/model.xml").read_text()


def test_one_of_several_outputs_is_chosen_by_name():
    file = write_onnx(Path("a.onnx"), after=[("Softmax", {})], outputs=2)
    assert "outputs v3, v2" in refusal(file)
    assert_gives(NORMALISED, file, "torchreid", output="v2")


def test_importing_again_gives_the_same_model_so_that_galleries_still_open(imported):
    again = import_model(imported.with_name("theirs.onnx"), Path("model"), "torchreid")
    assert again.fingerprint == read_manifest(imported).fingerprint
    with pytest.raises(PasserbyError, match="already holds a model"):
        import_model(imported.with_name("theirs.onnx"), Path("model"), "torchreid")


@pytest.mark.parametrize(
    ("graph", "cause"),
    [
        ({"after": [("Softmax", {})]}, "probabilities"),
        ({"shape": (1, 3, 32, 32)}, "--size 32x32"),
        ({"rows": np.array([0, 16, 4])}, "not one vector"),
        ({"weights": foreign.WEIGHTS[:1]}, "8 values"),
        ({"shape": (1, 1, *SIZE), "weights": foreign.WEIGHTS[:, :1]}, "colour pictures"),
        ({"weights": foreign.WEIGHTS * np.nan}, "not finite"),
        (
            {
                "after": [("Mul", "zero", {}), ("Add", "one", {})],
                "zero": np.zeros(1, np.float32),
                "one": np.ones(1, np.float32),
            },
            "same vector",
        ),
        ({"shape": (2, 3, *SIZE), "after": [("LpNormalization", {"axis": 0})]}, "batch to the"),
        ({"after": [("Unknown", {})]}, "OpenVINO"),
        ({"shape": (1, 3, 4096, 16)}, "from 16 to 2048"),
    ],
)
def test_a_graph_that_is_no_reid_model_is_refused(graph, cause):
    assert cause in refusal(write_onnx(Path("a.onnx"), **graph))


def test_a_detector_is_refused():
    rows = np.array([1, 1, -1, 8])
    assert "not one vector" in refusal(write_onnx(Path("a.onnx"), (1, 3, *SIZE), rows=rows))


@pytest.mark.parametrize("content", [b"", b"<!DOCTYPE html>", b"version https://git-lfs", b"\xff"])
@pytest.mark.parametrize("name", ["a.onnx", "a.xml"])
def test_a_failed_download_is_refused(name, content):
    Path(name).write_bytes(content)
    Path("a.bin").write_bytes(b"")
    assert "damaged" in refusal(name)


def test_the_wrong_file_of_a_model_is_refused():
    foreign.write_ir(Path("a.xml"))
    assert ".xml file" in refusal("a.bin")
    Path("a.bin").write_bytes(Path("a.bin").read_bytes()[:100])
    assert "damaged" in refusal("a.xml")
    Path("a.bin").unlink()
    assert "a.bin is missing" in refusal("a.xml")
    assert "missing" in refusal("b.onnx")


def test_the_wrong_maker_or_scale_is_refused():
    plain, normalising = write_onnx(Path("a.onnx")), foreign.write_ir(Path("b.xml"))
    assert "does not normalise" in refusal(plain, "fast-reid")
    assert "normalises its own" in refusal(normalising, "torchreid")
    assert "give --channels" in refusal(plain, "open-model-zoo")
    assert "give --from" in refusal(plain, None, channels="rgb")
    assert "one scale" in refusal(plain, mean=(124, 116, 104))
    assert "one scale" in refusal(plain, pixel_range=255)
    assert "above 0" in refusal(plain, std=(1, 0, 1))
    assert "only pictures of 32x16" in refusal(plain, size=(64, 32))
    assert_gives(CROPS, plain, "fast-reid", pixel_range=255)


def test_a_graph_cannot_read_other_files():
    graph = onnx.load(write_onnx(Path("a.onnx")))
    onnx.save(graph, "a.onnx", save_as_external_data=True, location="private.bin")
    assert "other files" in refusal("a.onnx")
    with pytest.raises(PasserbyError, match="other files"):  # the key's length, in two bytes
        check_self_contained(b"\x0a\x88\x00location", Path("a.onnx"))


def test_weights_cannot_be_a_link_to_another_folder():
    Path("theirs").mkdir()
    file = foreign.write_ir(Path("theirs/a.xml"))
    file.with_suffix(".bin").symlink_to(file.with_suffix(".bin").rename("private").resolve())
    assert "link to another folder" in refusal(file)


@pytest.mark.parametrize("name", ["model.xml", "model.bin"])
def test_the_fingerprint_covers_both_files(imported, name):
    changed = shutil.copytree(imported, Path("model")) / name
    changed.write_bytes(changed.read_bytes() + b" ")
    with pytest.raises(PasserbyError, match="not the file that its manifest describes"):
        Embedder("model").embed(CROPS)


def test_a_new_folder_has_format_2_and_an_old_one_keeps_its_own(imported):
    assert json.loads((imported / "manifest.json").read_text())["format_version"] == 2
    old = shutil.copytree(Path(__file__).parents[1] / "formats/1/model", Path("old"))
    read_manifest(old).save(old)  # as `calibrate` does
    assert read_manifest(old).format_version == 1


def test_an_imported_graph_searches_calibrates_and_teaches(imported, drawn, cli):
    model = shutil.copytree(imported, Path("model"))
    query = min((drawn / "query").iterdir())
    cli("index", "site.gallery", drawn / "query", "--model", model)
    assert query.name in cli("search", query, "--in", "site.gallery", "--top", 1, "--model", model)
    cli("calibrate", drawn, "--false-match-rate", 0.1, "--model", model, "--out", "copy")
    assert Embedder("copy").manifest.calibration
    assert np.array_equal(Embedder("copy").embed(CROPS), Embedder(model).embed(CROPS))
    student = "train", drawn, "--out", "run", "--no-score", *tiny.flags("quick", "steps=1")
    cli(*student, "--teacher", model)
    assert "model's maker" in read_manifest(Path("run")).training_data[0].terms


@pytest.mark.parametrize("command", ["train", "adapt", "export"])
def test_an_imported_graph_cannot_be_fine_tuned(imported, drawn, cli, command):
    start = [imported] if command == "export" else [drawn, "--model", imported]
    assert "imported as a graph" in cli.error(command, *start, "--out", "run")
    assert not Path("run").exists()


def test_a_graph_needs_no_train_extra():
    write_onnx(Path("a.onnx"))
    program = """
import sys
sys.modules.update(torch=None, onnx=None, timm=None)
from pathlib import Path
from passerby.experiments.importing.folder import import_model
import_model(Path("a.onnx"), Path("model"), "torchreid")
"""
    subprocess.run([sys.executable, "-c", program], check=True)
    assert read_manifest(Path("model")).dimensions == 64
