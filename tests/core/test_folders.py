import errno
import os
from pathlib import Path

import pytest

from passerby.core.folders import is_video
from passerby.datasets.drawn import draw_crop


@pytest.fixture
def disk(tmp_path, monkeypatch):
    """Two people, and a lost+found that is closed even to root."""
    for person in (1, 2):
        (tmp_path / f"disk/{person}").mkdir(parents=True)
        for shot in (1, 2):
            draw_crop(person, shot).save(tmp_path / f"disk/{person}/{shot}.png")
    (tmp_path / "disk/lost+found").mkdir()

    def closed(call, inside):
        def attempt(path=".", *arguments, **options):
            if inside in str(path):
                raise PermissionError(errno.EACCES, "Permission denied", str(path))
            return call(path, *arguments, **options)

        return attempt

    monkeypatch.setattr(os, "scandir", closed(os.scandir, "lost+found"))
    monkeypatch.setattr(os, "stat", closed(os.stat, f"lost+found{os.sep}"))
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "command",
    [
        "search disk/1/1.png --in disk",
        "index g disk",
        "evaluate disk --holdout 1",
        "embed disk/1 disk/lost+found --out v.npz",
    ],
)
def test_a_closed_folder_is_reported_and_the_rest_is_read(disk, cli, command):
    cli(*command.split())
    assert cli.err.count("lost+found: Permission denied") == 1


def test_a_closed_folder_alone_is_an_error(disk, cli):
    assert "Permission denied" in cli.error("embed", "disk/lost+found", "--out", "v.npz")


def test_a_link_to_itself_is_reported(disk, cli):
    Path("disk/loop").symlink_to("loop")
    assert cli.json("embed", "disk", "--out", "v.npz")["vectors"] == 4
    assert "loop" in cli.err


def test_raw_streams_are_videos():
    assert all(is_video(Path(f"a.{suffix}")) for suffix in ("265", "AVC", "mjpeg", "m2v"))
