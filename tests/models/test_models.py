import numpy as np
import pytest
import tiny
import torch
from torch.testing import assert_close

from passerby import PasserbyError
from passerby.datasets.drawn import draw_crop
from passerby.models import CONFIGS, backbones, build
from passerby.training.objective import Batch, Supervised


def count(module):
    return sum(weight.numel() for weight in module.parameters())


def opened(name, *changes):
    """A tiny network whose zero-initialised gates and residual scales have moved off zero."""
    torch.manual_seed(0)
    network = build(tiny.recipe(name, *changes).model, pretrained=False)
    for weight in network.parameters():
        if not weight.any():
            weight.data.normal_(0.2, 0.05)
    return network


def test_full_size_parameter_counts():
    with torch.device("meta"):
        msmg, mhdnet, vit = (build(name, pretrained=False) for name in ("msmg", "mhdnet", "vit"))
    assert count(msmg) == 123_438_544
    assert count(msmg.transformer) == 67_708_928
    assert [count(m) for m in msmg.attention.values()] == [328_322, 1_312_002, 5_245_442]
    assert [count(m) for m in msmg.pyramids.values()] == [3_019_781, 3_677_189]
    assert count(mhdnet) == 100_436_928
    assert count(mhdnet.cnn.prior) == 726_592
    assert mhdnet.cnn.scales == [0] * 3 + [1] * 4 + [2] * 4
    assert count(vit.vit) == 85_746_432


WIDTHS = {
    "msmg": 2048,
    "mhdnet": 768,
    "vit": 768,
    "msmg-small": 256,
    "mhdnet-small": 256,
    "quick": 256,
    "cross-domain": 240,
    "bot": 2048,
    "osnet": 512,
}
# The full sizes, with less of what only repeats.
SHALLOW = {"msmg": {"depth": 1, "size": (96, 32)}, "mhdnet": {"depth": 4}, "vit": {"depth": 4}}


@pytest.mark.parametrize("name", sorted(CONFIGS.keys() - {"detector"}))
@torch.no_grad()
def test_every_model_gives_unit_descriptors_that_follow_the_picture_alone(name):
    torch.manual_seed(0)
    network = build(name, pretrained=False, **SHALLOW.get(name, {}))
    crops = np.stack([draw_crop(person).resize(network.size[::-1]) for person in (1, 2)])
    images = torch.from_numpy(crops).permute(0, 3, 1, 2) / 255
    together, alone = network.eval()(images), network(images[1:])
    assert together.shape == (2, WIDTHS[name])
    assert_close(together.norm(dim=1), torch.ones(2))
    assert (together[1] - alone).norm() < (together[1] - together[0]).norm() / 100


@pytest.mark.parametrize("name", tiny.MODELS)
def test_every_weight_receives_gradient_from_the_loss(name):
    network = opened(name, "model.drop_path=0") if name in ("mhdnet", "vit") else opened(name)
    features = network.features(torch.randn(8, 3, *network.size))
    terms = Supervised(tiny.recipe(name), np.arange(8) // 2, features)(
        features, Batch.of(np.arange(8))
    )
    sum(terms.values()).backward()
    learning = {key: w for key, w in network.named_parameters() if w.requires_grad}
    assert [key for key, weight in learning.items() if weight.grad is None] == []
    # A bias just before a softmax or a batch norm cancels, so its gradient may be exactly zero.
    assert [k for k, w in learning.items() if not k.endswith("bias") and not w.grad.any()] == []


@pytest.mark.parametrize("name", tiny.MODELS)
def test_every_module_affects_the_descriptor(name):
    network = opened(name)
    network.train()  # batch statistics keep random features in a range where nothing saturates
    images = torch.rand(4, 3, *network.size)

    def describe():
        torch.manual_seed(1)
        return network.features(network.normalise(images)).descriptor

    idle = []
    with torch.no_grad():
        before = describe()
        for key, weight in network.named_parameters():
            if not key.endswith("bias"):
                saved = weight.clone()
                weight.add_(torch.randn_like(weight))
                if torch.allclose(describe(), before, atol=1e-5, rtol=0):
                    idle.append(key)
                weight.copy_(saved)
    # In MHDNet's recipe the neck feeds only the classifier.
    assert idle == (["neck.weight"] if name in ("mhdnet", "vit") else [])


def test_mhdnet_with_closed_gates_equals_its_vit():
    fused = build(tiny.recipe("mhdnet", "model.gate=0").model, pretrained=False).eval()
    plain = build(fused.config, pretrained=False, fusion=False).eval()
    plain.load_state_dict({k: v for k, v in fused.state_dict().items() if not k.startswith("cnn.")})
    images = torch.rand(2, 3, *fused.size)
    assert_close(fused(images), plain(images))


@pytest.mark.parametrize(
    ("change", "heads"),
    [
        ("pyramids=", 6),
        ("pyramids=34", 7),
        ("pyramids=45", 7),
        ("stripes=", 3),
        ("stripes=2,3,4", 12),
    ],
)
def test_a_part_switched_off_takes_its_heads_and_layers_with_it(change, heads):
    network = opened("msmg", f"model.{change}")
    descriptor = network(torch.rand(2, 3, *network.size))
    descriptor.sum().backward()
    assert descriptor.shape == (2, 16 * heads)
    assert all(weight.grad is not None for weight in network.parameters())


@pytest.mark.parametrize("name", ["mobilenetv3_small_050", "convnext_atto", "regnetx_002"])
def test_other_timm_backbones_are_cut_at_their_stage(name):
    network = build("quick", pretrained=False, backbone=name, width=32)
    assert network.stages(torch.zeros(2, 3, 128, 64)).shape[2:] == (8, 4)
    network(torch.rand(2, 3, 128, 64)).sum().backward()
    assert [k for k, w in network.named_parameters() if w.requires_grad and w.grad is None] == []


def test_last_stride_one_keeps_the_map_without_dilating():
    stage = backbones.keep_resolution(backbones.resnet("resnet18", False).layer4)
    assert stage(torch.zeros(2, 256, 8, 4)).shape == (2, 512, 8, 4)
    assert {m.dilation for m in stage.modules() if isinstance(m, torch.nn.Conv2d)} == {(1, 1)}


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("msmgg", {}, "no model 'msmgg'"),
        ("msmg", {"size": (100, 50)}, "multiples of 32"),
        ("msmg", {"dept": 2}, "dept"),
        ("msmg", {"backbone": "resnet5"}, "no backbone"),
        ("msmg", {"backbone": "vit_tiny_patch16_224"}, "not a ResNet"),
        ("quick", {"backbone": "vit_tiny_patch16_224"}, "vit recipe"),
        ("mhdnet", {"backbone": "resnet18"}, "resnet18"),
        ("quick", {"backbone": "hf-hub:someone/resnet18"}, "no backbone"),
    ],
)
def test_bad_settings_are_named(name, changes, message):
    with pytest.raises(PasserbyError, match=message):
        build(name, pretrained=False, **changes)
