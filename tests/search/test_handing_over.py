"""Clips and reports."""

import hashlib
import io
import re
import shutil
from base64 import b64decode
from itertools import islice

import av
import footage
import numpy as np
import pytest
from PIL import Image

from passerby.core.boxes import cut
from passerby.datasets.drawn import draw_crop
from passerby.search import clips
from passerby.search.clips import played
from passerby.search.sheets import _tile
from passerby.video import video_file
from passerby.video.seeking import SeekingVideo
from passerby.visualisation.sheet import tile_sheet

MARKUP = "<script>alert(1)</script>{{ 7*7 }}"
YELLOW = (255, 212, 0)


@pytest.fixture
def door(site, clip, tmp_path):
    """Sightings 3 and 4 are people 3 and 1, from frames 41 and 46 to the end."""
    video = shutil.copy(clip[0], tmp_path / "door.mp4")
    site.add_video(video, clip[1], camera=MARKUP, time="2027-01-04T09:00:00Z")
    return video


def detail_kept(picture, frame, person):
    """Of the fine detail in a person's box, as a share of what the footage has."""
    box = footage.boxes_at(frame)[person]
    shown, real = (
        (np.diff(cut(np.asarray(p), box)[4:-4, 4:-4].astype(float), axis=1) ** 2).mean()
        for p in (picture, footage.picture_at(frame))
    )
    return shown / real


def decoded(source):
    with av.open(source) as container:
        assert [stream.codec_context.name for stream in container.streams] == ["h264"]
        return [(frame.time, frame.to_ndarray(format="rgb24")) for frame in container.decode()]


def test_a_clip_boxes_one_person_and_blurs_another_who_was_erased(cli, site, door, tmp_path):
    site.forget(3)
    command = "clip", site.name, "--sighting", 4, "--out", tmp_path / "a.mp4"
    assert cli.json(*command)["frames"] == 25
    frames = decoded(tmp_path / "a.mp4")
    assert [time for time, _ in frames] == pytest.approx(np.arange(25) / footage.FPS)
    for number, (_, pixels) in enumerate(frames, start=46):
        left, top, _, height = footage.boxes_at(number)[1]
        assert np.abs(pixels[top + height, left + 30] - np.array(YELLOW)).max() < 90
        assert detail_kept(pixels, number, 1) > 0.5 > 0.05 > detail_kept(pixels, number, 3)
    assert "--overwrite" in cli.error(*command)
    cli(*command, "--no-blur", "--overwrite")
    assert detail_kept(decoded(tmp_path / "a.mp4")[0][1], 46, 3) > 0.5


def test_someone_found_in_one_frame_is_blurred_just_before_and_after(site, door, monkeypatch):
    found = iter([[footage.boxes_at(n)[3]] if n == 56 else [] for n in range(46, 71)])
    monkeypatch.setattr(clips, "people_finder", lambda: lambda pixels: next(found))
    monkeypatch.setattr(clips, "usable_cores", lambda: 1)  # so that frames are looked at in order
    frames = enumerate(decoded(io.BytesIO(clips.clip_bytes(site, 4))), start=46)
    assert [n for n, (_, pixels) in frames if detail_kept(pixels, n, 3) < 0.3] == [*range(54, 59)]


def test_playback_starts_before_the_rest_is_made(site, door):
    parts = list(played(site, 4))
    assert len(parts) > 5
    assert 0 < len(decoded(io.BytesIO(b"".join(parts[:3])))) < 10
    assert len(decoded(io.BytesIO(b"".join(parts)))) == 25


def test_a_folder_of_odd_sized_frames_makes_a_clip(cli, site, tmp_path):
    (folder := tmp_path / "frames").mkdir()
    for number in range(1, 11):
        footage.picture_at(number).crop((0, 0, 399, 239)).save(folder / f"{number}.png")
    rows = [footage.mot_row(number, footage.boxes_at(number)[1]) for number in range(1, 11)]
    site.add_video(folder, np.array(rows), fps=5)
    cli("clip", site.name, "--sighting", 1, "--out", tmp_path / "a.mp4", "--no-blur")
    assert decoded(tmp_path / "a.mp4")[-1][0] == pytest.approx(1.8)


@pytest.mark.parametrize(
    ("name", "codec"),
    [("a.mp4", "libx264"), ("a.mkv", "libx264"), ("a.avi", "mpeg4"), ("a.ts", "mpeg2video")],
)
def test_seeking_gives_the_frames_that_decoding_gives(tmp_path, monkeypatch, name, codec):
    video = SeekingVideo(footage.write_video(tmp_path / name, codec=codec, options={"g": "12"}))
    expected = list(video.frames())[40:44]
    if name != "a.ts":
        monkeypatch.setattr(video_file, "key_frames", None)  # it must not count packets
    for found, real in zip(
        islice(video.frames_from(41, expected[0].seconds), 4), expected, strict=True
    ):
        assert (found.number, found.seconds) == (real.number, pytest.approx(real.seconds))
        assert np.array_equal(found.pixels, real.pixels)


def test_what_has_no_video_says_why_and_writes_nothing(cli, site, door, tmp_path):
    site.add(draw_crop(1))
    clip, out = ("clip", site.name, "--sighting"), tmp_path / "new" / "a.mp4"
    assert "still picture" in cli.error(*clip, 5, "--out", out)
    assert "no sighting 9" in cli.error(*clip, 9, "--out", out)
    assert ".mp4" in cli.error(*clip, 1, "--out", tmp_path / "a.avi")
    assert "the input" in cli.error(*clip, 1, "--out", door, "--overwrite")
    door.unlink()
    assert "door.mp4 has moved or changed" in cli.error(*clip, 1, "--out", out)
    assert not out.parent.exists()


def pictures(html):
    found = re.findall(r'src="data:image/jpeg;base64,([^"]+)"', html)
    return [Image.open(io.BytesIO(b64decode(data))) for data in found]


def test_a_report_holds_what_is_needed_to_check_it(cli, site, door, tmp_path):
    site.add_person(MARKUP, confirm=4, reject=2)
    site.forget(3)
    command = "report", site.name, "--out", (out := tmp_path / "report.html")
    assert cli.json(*command, "--person", MARKUP)["confirmed"] == [4]
    html, [sighting] = out.read_text("utf-8"), site.get(4)
    assert "<script" not in html
    assert html.count("&lt;script&gt;alert(1)&lt;/script&gt;{{ 7*7 }}") == 4
    assert not re.findall(r'(?:src|href)="(?!data:|#)|url\(|@import', html)
    for fact in (
        hashlib.sha256(door.read_bytes()).hexdigest(),
        site.fingerprint,
        f"{sighting.end:%Y-%m-%d %H:%M:%S}",
        f"UTC{sighting.time.isoformat()[-6:]}",
        "door.mp4",
        "Confirmed by the reviewer",
    ):
        assert fact in html
    assert str(tmp_path) not in html
    _, frame = pictures(html)
    assert (
        detail_kept(frame, sighting.frame, 1) > 0.5 > 0.05 > detail_kept(frame, sighting.frame, 3)
    )

    assert "--overwrite" in cli.error(*command, "--sighting", 4)
    assert cli.json(*command, "--sighting", 4, "--suggested", "--overwrite")["suggested"] == [1]
    assert "Suggested, not confirmed" in out.read_text("utf-8")
    assert "no sighting 3" in cli.error(*command, "--sighting", 4, 3, "--overwrite")


def test_a_report_uses_stored_pictures_where_the_source_is_gone(cli, site, door, tmp_path):
    vector = np.eye(1, site.embedder.dimensions)
    site.add_vectors(vector, ["rtsp://127.0.0.1/yard"], fingerprint=site.fingerprint)
    door.unlink()
    out = tmp_path / "report.html"
    ids = cli.json("report", site.name, "--sighting", 4, 1, 5, "--out", out)["confirmed"]
    assert ids == sorted([4, 1, 5], key=site.browse().index)
    html = out.read_text("utf-8")
    assert [picture.size for picture in pictures(html)] == [(64, 128)] * 2
    for words in ("has moved or changed", "was a live stream"):
        assert words in html
        assert words in cli.err


@pytest.mark.parametrize("thumbnails", [True, False])
def test_a_scene_indexed_as_a_crop_gives_no_bystander_away(cli, site, tmp_path, thumbnails):
    files = [tmp_path / name for name in ("two.png", "one.png", "crop.png")]
    made = footage.picture_at(3), footage.picture_at(42), draw_crop(1)
    for minute, (picture, file) in enumerate(zip(made, files, strict=True)):
        picture.save(file)
        site.add(file, pictures="crops", thumbnails=thumbnails, time=f"2027-01-04T09:0{minute}Z")
    cli("report", site.name, "--sighting", 1, 2, 3, "--out", out := tmp_path / "a.html")
    two, one, crop = pictures(html := out.read_text("utf-8"))
    assert max(detail_kept(two, 3, person) for person in footage.boxes_at(3)) < 0.05
    assert detail_kept(one, 42, 3) > 0.5
    assert crop.size == ((64, 128) if thumbnails else made[2].size)
    assert html.count("so all are blurred") == cli.err.count("--pictures scenes") == 1


def test_a_whole_scene_is_not_searched_as_one_person(cli, site, door, tmp_path):
    def scene(name, picture):
        picture.save(tmp_path / name)
        return "search", tmp_path / name, "--in", site.name

    assert "finds 2 people" in cli.error(*scene("two.png", footage.picture_at(3)))
    trimmed = footage.picture_at(3).crop((0, 0, 399, 237))
    assert "--pick N" in cli.error(*scene("trimmed.png", trimmed))
    assert "finds no people" in cli.error(*scene("empty.png", footage.picture_at(35)))
    assert cli.json(*scene("one.png", footage.picture_at(42)))[0]["matches"][0]["id"] == 3
    assert "whole scene" in cli.err
    cli(*scene("large crop.png", draw_crop(3).resize((330, 660))))
    assert "whole scene" not in cli.err


def test_sheets_show_id_camera_and_time(site, door):
    [match] = site.search(sighting=4, top=1)
    tile = _tile(match.as_dict() | {"same_id": None}, match.thumbnail)
    when = f"{match.time:%Y-%m-%d}", f"{match.time:%H:%M:%S}"
    assert tile.notes == (f"sighting {match.id}", MARKUP, *when)
    other = tile._replace(notes=(*tile.notes[:3], "23:59:59"))
    assert tile_sheet([[tile]], "").tobytes() != tile_sheet([[other]], "").tobytes()
