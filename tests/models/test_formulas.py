"""Attention and fusion against plain, loop-by-loop versions of the papers' formulas."""

import itertools

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.testing import assert_close

from passerby.models.layers import Centring, stripes
from passerby.models.mhdnet.fusion import Fusion
from passerby.models.msmg.attention import ChannelAttention, DualAttention, PositionAttention
from passerby.models.msmg.pyramid import PyramidUnit
from passerby.models.msmg.transformer import RelativeAttention, Transformer


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def test_position_attention():
    module, x = PositionAttention(16), torch.randn(2, 16, 3, 2) / 3
    module.alpha.fill_(0.7)
    for image, output in zip(x, module(x), strict=True):
        q, k, v = (layer(image).flatten(1) for layer in (module.query, module.key, module.value))
        for i in range(6):
            weights = torch.stack([q[:, i] @ k[:, j] for j in range(6)]).softmax(0)
            attended = sum(weights[j] * v[:, j] for j in range(6))
            assert_close(output.flatten(1)[:, i], image.flatten(1)[:, i] + 0.7 * attended)


def test_channel_attention():
    module, x = ChannelAttention(), torch.randn(2, 5, 3, 2) / 2
    module.beta.fill_(0.4)
    for image, output in zip(x, module(x), strict=True):
        for i in range(5):
            energy = torch.stack([(image[i] * image[j]).sum() for j in range(5)])
            weights = (energy.max() - energy).softmax(0)  # as DANet writes it
            assert_close(output[i], image[i] + 0.4 * sum(weights[j] * image[j] for j in range(5)))


def test_channel_attention_does_not_overflow_fp16():
    with torch.autocast("cpu", torch.float16):
        assert ChannelAttention()(torch.full((1, 4, 8, 8), 100.0).half()).isfinite().all()


@pytest.mark.parametrize(("pam", "cam", "copies"), [(1, 1, 2), (1, 0, 1), (0, 1, 1), (0, 0, 1)])
def test_dual_attention_starts_as_a_sum_of_identities(pam, cam, copies):
    x = torch.randn(1, 16, 3, 2)
    assert_close(DualAttention(16, pam, cam)(x), copies * x)


def test_pyramid_unit():
    unit = PyramidUnit(6, 10, 4).eval()
    unit.low_sum.weights.copy_(torch.tensor([0.5, 2.0]))
    unit.high_sum.weights.copy_(torch.tensor([1.5, -1.0, 0.25]))
    shallow, deep = torch.randn(2, 6, 8, 4), torch.randn(2, 10, 4, 2)
    l1, h1 = unit.low1(shallow), unit.high1(deep)
    h2 = unit.high2(h1)
    l2 = unit.low2(l1 + h2.repeat_interleave(2, 2).repeat_interleave(2, 3))
    l3 = unit.low3((0.5 * l1 + 2 * l2) / (2.5 + 1e-4))
    down = l3.reshape(2, 4, 4, 2, 2, 2).amax((3, 5))
    h3 = unit.high3((1.5 * h1 + 0 * h2 + 0.25 * down) / (1.75 + 1e-4))
    assert_close(unit(shallow, deep), unit.out(h3))


@pytest.mark.parametrize("position", ["none", "1d", "2d"])
def test_relative_attention(position):
    module, tokens = RelativeAttention(8, 2, (3, 2), position), torch.randn(1, 6, 8)
    q, k, v = module.qkv(tokens[0]).view(6, 3, 2, 4).unbind(1)
    tables = [axis.table for axis in module.offsets]
    logits = torch.zeros(2, 6, 6)
    for head, i, j in itertools.product(range(2), range(6), range(6)):
        key = k[j, head]
        if position == "1d":
            key = key + tables[0][head, j - i + 5]
        if position == "2d":
            key = key + tables[0][head, j // 2 - i // 2 + 2] + tables[1][head, j % 2 - i % 2 + 1]
        logits[head, i, j] = q[i, head] @ key / 2
    heads = [logits[head].softmax(1) @ v[:, head] for head in range(2)]
    assert_close(module(tokens)[0], module.out(torch.cat(heads, 1)))


@pytest.mark.parametrize("count", [2, 3, 4])
@pytest.mark.parametrize("height", [8, 24])
def test_stripes(count, height):
    x = torch.randn(1, 3, height, 4)
    pooled = torch.stack([band.amax((2, 3)) for band in stripes(x, count)], dim=2)
    assert_close(pooled, F.adaptive_max_pool2d(x, (count, 1))[..., 0])


def test_fusion():
    module = Fusion(4, 12, ratio=2, gate=0.0, last=False).eval()
    module.gate.normal_()
    state, tokens, block = torch.randn(2, 16, 6, 4), torch.randn(2, 7, 12), nn.Linear(12, 12)

    def bottleneck(unit, x, injected):
        inner = unit.mix(unit.narrow(x) + injected)
        return (x + unit.widen(inner)).relu(), inner

    x, inner = bottleneck(module.before, state, 0)
    grid = F.avg_pool2d(module.to_tokens(inner), 2)  # the paper's order: convolve, then pool
    fused = tokens.clone()
    cells = list(itertools.product(range(3), range(2)))
    for row, column in cells:
        fused[:, 1 + 2 * row + column] += module.gate * F.gelu(module.norm(grid[:, :, row, column]))
    fused = block(fused)
    for row, column in cells:
        grid[:, :, row, column] = fused[:, 1 + 2 * row + column]
    up = module.to_map(grid).repeat_interleave(2, 2).repeat_interleave(2, 3)
    assert_close(module(state, tokens, block), (bottleneck(module.after, x, up)[0], fused))


def test_centring_takes_its_share_of_each_pictures_own_cast():
    layer, maps, cast = Centring(2), torch.randn(3, 2, 4, 5), torch.randn(3, 2, 1, 1)
    layer.share.data = torch.tensor([1.0, 0.25])
    left = cast * torch.tensor([0, 0.75])[:, None, None]
    torch.testing.assert_close(layer(maps + cast), layer(maps) + left)


@pytest.mark.parametrize("channels", [128, 2048])
def test_position_attention_starts_far_from_one_hot(channels):
    module, x = PositionAttention(channels), 2.3 * torch.randn(2, channels, 6, 4).relu()  # as Res5
    logits = module.query(x).flatten(2).mT @ module.key(x).flatten(2)
    assert 1 < logits.std(-1).mean() < 8


@pytest.mark.parametrize("width", [64, 256])
def test_a_narrow_transformers_logits_start_as_a_full_ones(width):
    settings = {"depth": 1, "heads": 4, "position": "none", "dropout": 0}
    attention = Transformer(width, (4, 4), width=width, **settings).layers[1].attend[1]
    query, key, _ = attention.qkv(torch.randn(64, width)).chunk(3, dim=1)
    assert (query @ key.T).std() / width**0.5 == pytest.approx(0.02**2 * 1024, rel=0.15)
