"""Input past a stated limit is refused by the real command, under a cap on memory and time."""

import shutil
import struct
import subprocess
import sys
import zlib

import footage
import pytest

from passerby.core.files import MAX_ROWS, MAX_TABLE_BYTES
from passerby.core.images import MAX_FILE_BYTES
from passerby.core.manifest import DEFAULT, MAX_MANIFEST_BYTES, MAX_MODEL_BYTES
from passerby.datasets.drawn import draw_crop

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")

CAPPED = """
import re, resource, sys
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
resource.setrlimit(resource.RLIMIT_DATA, (16 * 10**9, 16 * 10**9))  # with each thread's stack
from passerby.cli import main
status = main(sys.argv[1:])
print(re.findall(r"VmHWM:\\s+(\\d+)", open("/proc/self/status").read())[0])
sys.exit(status)
"""


def refusal(*arguments):
    done = subprocess.run(
        [sys.executable, "-c", CAPPED, *arguments], capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 1, done.stderr
    assert int(done.stdout) < 400_000  # kB
    [line] = done.stderr.splitlines()
    return line


def grown(path, size):
    """Past `size`, with a hole that takes no disk."""
    with path.open("ab") as file:
        file.truncate(size + 1)
    return path


def test_too_many_pixels(tmp_path):
    def chunk(content):
        return (
            struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))
        )

    for side in (9_000, 12_000, 60_000):  # Pillow passes the first, warns, and refuses the last
        header = b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0)
        (bomb := tmp_path / "bomb.png").write_bytes(
            b"\x89PNG\r\n\x1a\n" + chunk(header) + chunk(b"IDAT" + zlib.compress(bytes(10**6)))
        )
        assert "80,000,000 pixels" in refusal("compare", bomb, bomb)


def test_too_large_a_picture_file(tmp_path):
    draw_crop(1).save(picture := tmp_path / "a.webp")
    assert "500 MB" in refusal("compare", grown(picture, MAX_FILE_BYTES), picture)


def test_too_large_a_table_or_detections_file(tmp_path):
    video = footage.write_video(tmp_path / "door.mp4", [footage.picture_at(1)])
    (long := tmp_path / "long.csv").write_bytes(b"1,1\n" * (MAX_ROWS + 1))
    large = grown(tmp_path / "large.csv", MAX_TABLE_BYTES)
    for path, message in ((long, "10,000,000 lines"), (large, "1,000 MB")):
        assert message in refusal("evaluate", path)
        assert message in refusal("index", tmp_path / "a.gallery", video, "--detections", path)


@pytest.mark.parametrize(
    ("name", "limit"), [("manifest.json", MAX_MANIFEST_BYTES), ("model.onnx", MAX_MODEL_BYTES)]
)
def test_too_large_a_model(tmp_path, name, limit):
    draw_crop(1).save(picture := tmp_path / "a.png")
    grown(shutil.copytree(DEFAULT, tmp_path / "model") / name, limit)
    assert "limit" in refusal("compare", picture, picture, "--model", tmp_path / "model")


def test_too_large_or_deep_a_recipe(cli, tmp_path):
    assert "1 MB" in cli.error("recipes", grown(tmp_path / "large.json", 10**6))
    (tmp_path / "deep.json").write_text("[" * 500_000)
    assert "not valid JSON" in cli.error("recipes", tmp_path / "deep.json")
