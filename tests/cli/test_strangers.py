"""A model folder or a gallery from someone else runs no code and reads no other file."""

import shutil
from pathlib import Path

import msgspec
import numpy as np
import onnx
import pytest
import torch
from PIL import Image

from passerby import Embedder, Gallery, PasserbyError
from passerby.core.manifest import DEFAULT, WEIGHTS, fingerprint, read_manifest
from passerby.datasets.drawn import draw_crop
from passerby.models.weights import load_network


@pytest.fixture
def model(tmp_path):
    return shutil.copytree(DEFAULT, tmp_path / "model")


def describe(model, **changes):
    msgspec.structs.replace(read_manifest(model), **changes).save(model)


def test_a_graph_cannot_read_other_files(model, monkeypatch):
    monkeypatch.chdir(model)
    graph = onnx.load("model.onnx")
    onnx.save(graph, "model.onnx", save_as_external_data=True, location="private.bin")
    describe(model, fingerprint=fingerprint(Path("model.onnx").read_bytes()))
    with pytest.raises(PasserbyError, match="other files"):
        Embedder(model).embed(Image.new("RGB", (8, 8)))


def test_a_link_does_not_copy_a_private_file(model, tmp_path, cli, drawn):
    (tmp_path / "private").write_text("secret")
    (model / WEIGHTS).unlink()
    (model / WEIGHTS).symlink_to(tmp_path / "private")
    copy = tmp_path / "copy"
    assert cli.run("calibrate", drawn, "--false-match-rate=0.1", "--model", model, "--out", copy)
    assert "not the file that its manifest describes" in cli.err
    assert not copy.exists()


def test_pickled_weights_are_never_unpickled(model, tmp_path):
    class Marks:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    torch.save(Marks(), model / WEIGHTS)
    describe(model, weights_fingerprint=fingerprint((model / WEIGHTS).read_bytes()))
    with pytest.raises(PasserbyError, match="damaged"):
        load_network(model)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("backbone", ["local-dir:private", "hf-hub:nobody/resnet18"])
def test_a_backbone_cannot_name_a_folder_or_a_repository(model, backbone):
    describe(model, architecture=read_manifest(model).architecture | {"backbone": backbone})
    with pytest.raises(PasserbyError, match="timm has no backbone"):
        load_network(model)


def test_a_gallery_cannot_point_at_a_private_picture(tmp_path, embedder):
    path, own, private = (tmp_path / name for name in ("a.gallery", "own.png", "private.png"))
    draw_crop(1).save(own)
    draw_crop(2).save(private)
    with Gallery(path, embedder) as gallery:
        gallery.add(own)
        with gallery.transactions.writing():  # a forger can write checksums too
            [source] = gallery.transactions.store.all_sources()
            source.names.files = {str(private): source.names.files[str(own)]}
            gallery.transactions.store.put_sources([source])
    with Gallery(path, embedder) as gallery:
        with pytest.raises(PasserbyError, match="moved or changed"):
            gallery.frame(1)
        gallery.reindex()
        scores = [gallery.search(picture)[0].score for picture in (own, private)]
    assert np.argmax(scores) == 0
