"""Pictures that show nothing are never confident."""

import io

import numpy as np
import pytest
from PIL import Image, ImageFilter

from passerby.core.quality import flaw_of, shared_flaw
from passerby.datasets.drawn import draw_crop


def levels(gain, offset=0, noise=0):
    def spoil(crop):
        grain = np.random.default_rng(np.asarray(crop).sum()).normal(0, noise, (128, 64, 3))
        pixels = np.asarray(crop) * float(gain) + offset + grain
        return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))

    return spoil


def with_lamp(crop):
    dark = levels(0.08)(crop)
    dark.paste("white", (16, 8, 32, 24))
    return dark


SPOILT = [
    (levels(0.08), "too dark"),
    (levels(0.08, noise=15), "too dark"),
    (with_lamp, "too dark"),
    (levels(0, 128), "too faint"),
    (levels(0.2, 120), "too faint"),
    (levels(4, 80), "blown out"),
    (levels(0.05, 128, noise=150), "mostly noise"),
    (lambda crop: crop.resize((6, 12)), "too small or blurred"),
    (lambda crop: crop.resize((6, 12)).resize((200, 400)), "too small or blurred"),
    (lambda crop: crop.filter(ImageFilter.GaussianBlur(5)), "too small or blurred"),
]


@pytest.mark.parametrize(("spoil", "flaw"), SPOILT)
def test_a_flaw_is_found_in_a_crop_and_in_its_thumbnail(spoil, flaw):
    spoilt = spoil(draw_crop(3))
    spoilt.resize((64, 128)).save(thumbnail := io.BytesIO(), "JPEG", quality=88)
    assert flaw_of(spoilt) == flaw_of(thumbnail.getvalue()) == flaw


@pytest.mark.parametrize("size", [(24, 48), (64, 128), (300, 700)])
def test_ordinary_crops_show_enough(size):
    assert [flaw_of(draw_crop(person).resize(size)) for person in range(10)] == [None] * 10


def test_one_good_picture_among_several_is_enough():
    assert shared_flaw(["too dark", "blown out"]) == "too dark"
    assert shared_flaw(["too dark", None]) is shared_flaw([]) is None


@pytest.mark.parametrize("spoil", [levels(0.02), levels(0.08, noise=15), levels(4, 245)])
def test_strangers_in_spoilt_crops_are_not_confident(tmp_path, cli, spoil):
    (tmp_path / "crops").mkdir()
    for person in range(4):
        spoil(draw_crop(person)).save(tmp_path / f"crops/{person}.png")
    query = tmp_path / "crops/0.png"
    fooled = "--model", "market"  # to which all such strangers look alike
    cli("index", tmp_path / "g", tmp_path / "crops", *fooled)
    for where in (tmp_path / "crops", tmp_path / "g"):
        [result] = cli.json("search", query, "--in", where, *fooled)
        assert result["matches"][:2][-1]["score"] > result["matches"][0]["threshold"]
        assert not any(match["confident"] for match in result["matches"])
        assert f", as the query is {flaw_of(query)}" in cli("search", query, "--in", where)
    assert cli.json("compare", query, tmp_path / "crops/1.png")["same"] is None
    assert f"1.png is {flaw_of(query)}" in cli("compare", query, tmp_path / "crops/1.png")


def test_a_spoilt_candidate_is_not_confident_either(tmp_path, cli):
    draw_crop(3).save(query := tmp_path / "query.png")
    draw_crop(3).filter(ImageFilter.GaussianBlur(3)).save(blurred := tmp_path / "blurred.png")
    [result] = cli.json("search", query, "--in", tmp_path)
    own, other = result["matches"]
    assert (own["confident"], own["doubt"]) == (True, None)
    assert other["score"] > other["threshold"]
    assert (other["confident"], other["doubt"]) == (False, "the picture is too small or blurred")
    assert "no: the picture is too small" in cli("search", query, "--in", tmp_path)
    assert cli.json("compare", query, blurred)["same"] is None
