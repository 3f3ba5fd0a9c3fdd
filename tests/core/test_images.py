import os

import numpy as np
import pytest
from PIL import Image, ImageCms

from passerby import UnreadableImageError
from passerby.core import images
from passerby.core.folders import find_images
from passerby.core.images import load_crop
from passerby.datasets.drawn import draw_crop

SIZE = (128, 64)
CLEAN = draw_crop(1)


def difference(path, expected=CLEAN):
    return np.abs(load_crop(path, SIZE).astype(int) - load_crop(expected, SIZE)).mean()


def test_exif_rotation_is_applied(tmp_path):
    exif = Image.Exif()
    exif[274] = 6
    CLEAN.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "a.png", exif=exif)
    assert difference(tmp_path / "a.png") == 0
    with Image.open(tmp_path / "a.png") as opened:
        assert difference(opened) == 0


@pytest.mark.parametrize(
    ("mode", "name", "tolerance"),
    [
        ("RGBA", "a.png", 0),
        ("P", "a.gif", 4),
        ("CMYK", "a.jpg", 2),
        ("RGB", "a.webp", 0),
        ("RGB", "a.bmp", 0),
    ],
)
def test_modes_and_formats(tmp_path, mode, name, tolerance):
    picture = CLEAN.quantize() if mode == "P" else CLEAN.convert(mode)
    picture.save(tmp_path / name, quality=98, lossless=True)
    assert difference(tmp_path / name) <= tolerance


@pytest.mark.parametrize(
    ("name", "kind", "white"),
    [
        *(("a.png", np.uint16, white) for white in (255, 1023, 4095, 65535)),
        *(("a.tif", np.float32, white) for white in (1, 255)),
    ],
)
def test_deep_grey_is_scaled_not_clipped(tmp_path, name, kind, white):
    grey = CLEAN.convert("L")
    Image.fromarray((np.asarray(grey) * (white / 255)).astype(kind)).save(tmp_path / name)
    assert difference(tmp_path / name, grey) == 0


@pytest.mark.parametrize("value", [np.nan, -40, 1e6])
def test_values_that_are_not_grey_levels_are_refused(value):
    with pytest.raises(UnreadableImageError, match="not grey levels"):
        difference(Image.new("F", (8, 8), value))


def test_colours_hidden_by_transparency_do_not_count():
    red, blue = (Image.new("RGBA", (8, 8), (*rgb, 0)) for rgb in ((255, 0, 0), (0, 0, 255)))
    assert difference(red, blue) == 0


def test_a_colour_profile_is_applied_and_a_damaged_one_ignored(tmp_path):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"?XYZ").replace(b"bXYZ", b"rXYZ").replace(b"?XYZ", b"bXYZ")
    Image.merge("RGB", CLEAN.split()[::-1]).save(tmp_path / "a.png", icc_profile=swapped)
    CLEAN.save(tmp_path / "b.png", icc_profile=b"damaged")
    assert difference(tmp_path / "a.png") < 1
    assert difference(tmp_path / "b.png") == 0


def test_a_large_jpeg_decoded_small_matches_its_pixels(tmp_path):
    large = CLEAN.resize((1600, 3200))
    large.save(tmp_path / "a.jpg", quality=95)
    assert difference(tmp_path / "a.jpg", large) < 1


def test_unreadable_pictures_name_the_cause(tmp_path, monkeypatch):
    CLEAN.save(tmp_path / "whole.jpg")
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "whole.jpg").read_bytes()[:900])
    (tmp_path / "text.jpg").write_text("hello")
    os.mkfifo(tmp_path / "pipe.jpg")
    causes = {
        "cut": "truncated",
        "text": "not a picture",
        "gone": "No such file",
        "pipe": "not a file",
    }
    for name, cause in causes.items():
        with pytest.raises(UnreadableImageError, match=f"{name}.jpg: .*{cause}"):
            load_crop(tmp_path / f"{name}.jpg", SIZE)
    monkeypatch.setattr(images, "MAX_PIXELS", 100)
    with pytest.raises(UnreadableImageError, match="more than 100 pixels"):
        load_crop(tmp_path / "whole.jpg", SIZE)


@pytest.mark.parametrize(
    "array",
    [np.zeros((8, 8, 3)), np.zeros((3, 8, 8), np.uint8), np.zeros((0, 8, 3), np.uint8), None],
)
def test_arrays_must_be_rgb_bytes(array):
    with pytest.raises(UnreadableImageError):
        load_crop(array, SIZE)


def test_a_link_back_up_the_tree_is_not_followed(tmp_path):
    CLEAN.save(tmp_path / "a.png")
    (tmp_path / "loop").symlink_to(tmp_path)
    assert find_images([tmp_path, tmp_path / "a.png"]) == [tmp_path / "a.png"]
