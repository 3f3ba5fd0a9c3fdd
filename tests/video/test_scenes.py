import pytest
from PIL import ExifTags, Image

from passerby.video.scenes import is_frame_size, is_scene

CROPS = (
    "64x128 48x128 166x258 256x512 288x384 600x1200 600x800 731x1893 "
    "150x110 300x200 347x263 517x291 683x191 512x512"
)
SCENES = (
    "320x240 320x180 352x288 480x270 640x480 704x576 1280x1024 1920x1080 3840x2160 5120x1440 "
    "1280x1280 960x1080 360x640 480x640 720x1280 1080x1920 1520x2688 1944x2592 1366x770"
)


@pytest.mark.parametrize("size", f"{CROPS} {SCENES}".split())
def test_sizes(size):
    assert is_frame_size(*map(int, size.split("x"))) == (size in SCENES.split())


def test_files(tmp_path):
    turned = Image.Exif()
    turned[ExifTags.Base.Orientation] = 6
    wide = Image.new("RGB", (512, 256))
    wide.save(tmp_path / "scene.png")
    wide.save(tmp_path / "on_its_side.jpg", exif=turned)
    wide.save(tmp_path / "0001_c3s1_001051_00.jpg")
    (tmp_path / "broken.jpg").write_text("no picture")
    files = [*tmp_path.iterdir(), tmp_path / "missing.jpg"]
    assert [file.name for file in files if is_scene(file)] == ["scene.png"]
