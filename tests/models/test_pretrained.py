"""Published weights, as small files that timm is pointed at, against timm's own networks."""

import pytest
import timm
import torch
from safetensors.torch import save_file
from torch.testing import assert_close

from passerby.models import build

VIT = "test_vit"
SIZE = (160, 160)  # that ViT's own


@pytest.fixture
def published(tmp_path, monkeypatch):
    """Makes a network with weights unlike any fresh one's, and publishes them under its name."""
    create = timm.create_model
    monkeypatch.setattr(
        timm,
        "create_model",
        lambda name, *given, **settings: create(
            name, *given, **settings, pretrained_cfg_overlay={"file": file(name)}
        ),
    )

    def file(name):
        return str(tmp_path / f"{name}.safetensors")

    def publish(name):
        torch.manual_seed(0)
        theirs = create(name).eval()
        for tensor in theirs.state_dict().values():
            if tensor.is_floating_point():
                tensor.add_(0.05 * torch.randn_like(tensor))
        save_file(theirs.state_dict(), file(name))
        return theirs

    with torch.no_grad():
        yield publish


def normalised(theirs, images):
    mean, std = (torch.tensor(theirs.pretrained_cfg[k]).view(3, 1, 1) for k in ("mean", "std"))
    return (images - mean) / std


@pytest.mark.parametrize("name", ["test_resnet", "test_efficientnet"])
def test_a_cnn_gives_timms_map(published, name):
    theirs, images = published(name), torch.rand(2, 3, 64, 32)
    *_, last = theirs.forward_intermediates(normalised(theirs, images), intermediates_only=True)
    ours = build("bot", backbone=name, size=(64, 32), last_stride=2, bn_neck=False).eval()
    assert_close(ours.describe(images), last.mean((2, 3)))


def test_both_of_msmg_nets_last_stages_start_from_timms(published):
    theirs, images = published("test_resnet"), torch.rand(2, 3, 64, 32)
    ours = build("msmg-small", backbone="test_resnet", size=(64, 32)).eval()
    maps = []
    ours.layer4.register_forward_hook(lambda *call: maps.append(call[2]))
    ours(images)
    assert_close(maps[0], theirs.forward_features(normalised(theirs, images)))
    assert_close(ours.local_layer4.state_dict(), theirs.layer4.state_dict())


def test_mhdnet_starts_as_timms_vit_and_resizes_its_positions(published):
    theirs, images = published(VIT), torch.rand(2, 3, *SIZE)
    settings = {"backbone": VIT, "depth": len(theirs.blocks), "width": 4}
    expected = theirs.forward_features(normalised(theirs, images))[:, 1:].mean(1)
    assert_close(build("mhdnet", size=SIZE, **settings).eval().describe(images), expected)
    # At half the width, each position lies midway between two neighbours in a row.
    narrow = build("mhdnet", size=(160, 80), **settings).vit.pos_embed[0]
    assert_close(narrow[1:], theirs.pos_embed[0, 1:].unflatten(0, (-1, 2)).mean(1))
    assert_close(narrow[0], theirs.pos_embed[0, 0])
