"""A source is its content: touched, moved, copied, reused, cut short and grown files."""

import os
import shutil
from datetime import UTC, datetime, timedelta

import footage
import numpy as np
import pytest
from recordings import first_frames

from passerby import Gallery, PasserbyError
from passerby.datasets.drawn import draw_crop
from passerby.video.mot import MotFile
from passerby.video.passages import Pace

START = datetime(2026, 5, 1, 12, tzinfo=UTC)
SPANS = [(1, 30), (1, 30), (41, 70), (46, 70)]


def everything(gallery):
    return gallery.get(gallery.find())


def spans(gallery):
    return sorted((s.track[0][0], s.track[-1][0]) for s in everything(gallery))


@pytest.fixture
def no_embedding(embedder, monkeypatch):
    return lambda: monkeypatch.setattr(embedder, "embed_crop", None)


def test_a_reused_name_keeps_both_days(gallery, video, boxes):
    gallery.add_video(video, boxes, label="monday")
    monday = everything(gallery)
    walks = [(2, 1, 30, 10, 320)]
    footage.write_video(video, [footage.picture_at(f, walks) for f in range(1, 31)], "mpeg2video")
    report = gallery.add_video(video, footage.write_boxes(video.with_name("b.txt"), walks))
    assert (report.added, report.replaced, everything(gallery)[:4]) == (1, 0, monday)
    assert everything(gallery)[4].label is None
    with pytest.raises(PasserbyError, match="moved or changed"):
        gallery.frame(1)
    assert len(gallery.link(gallery.find())) == 3  # the two days' frames 1 to 30 are not the same


def test_a_new_crop_under_an_old_name_inherits_nothing(gallery, tmp_path):
    draw_crop(1).save(path := tmp_path / "latest.bmp")
    gallery.add(path, camera="door", label="ann")
    before = path.stat()
    draw_crop(2).save(path)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))  # the same size and time, too
    assert gallery.add(path).added == 1
    assert [(s.camera, s.label) for s in everything(gallery)] == [("door", "ann"), (None, None)]


def test_touched_and_moved_files_keep_everything(gallery, video, boxes, crops, no_embedding):
    said = {"camera": "gate", "label": "ann", "time": START, "thumbnails": False}
    gallery.add_video(video, boxes, **said)
    gallery.add(crops / "p1", **said)
    before, frame = everything(gallery), gallery.frame(3)
    no_embedding()
    for path in (video, crops / "p1/0.png"):
        os.utime(path, (2e9, 2e9))
    assert np.array_equal(gallery.frame(3), frame)
    assert (gallery.add_video(video, boxes) + gallery.add(crops / "p1")).unchanged == 4
    assert everything(gallery) == before
    moved, folder = video.rename(video.with_name("moved.ts")), (crops / "p1").rename(crops / "new")
    assert (gallery.add_video(moved) + gallery.add(folder)).unchanged == 4
    assert (gallery.find(source=moved), gallery.find(source=folder)) == ([1, 2, 3, 4], [5, 6, 7])
    assert gallery.find(source=video) == []
    assert {(s.camera, s.label, s.thumbnail) for s in everything(gallery)} == {
        ("gate", "ann", None)
    }
    assert [s.time for s in everything(gallery)] == [s.time for s in before]
    assert np.array_equal(gallery.frame(3), frame)


def test_an_untouched_file_is_not_read_again(site, video, boxes, crops, monkeypatch):
    site.add_video(video, boxes)
    site.add(crops)
    site.forget([1, 2, 3, 4, 5])
    for module in ("crops", "videos"):
        monkeypatch.setattr(f"passerby.gallery.{module}.read_parts", None)
    monkeypatch.setattr("passerby.gallery.videos.box_source", None)
    report = site.add_video(video, boxes) + site.add(crops)
    assert (report.unchanged, report.erased) == (9, 5)


def test_a_copy_is_the_same_source_unless_it_is_said_to_differ(gallery, crops):
    original = crops / "p1/0.png"
    copy, twin = (shutil.copy(original, crops / name) for name in ("copy.png", "twin.png"))
    report = gallery.add([original, copy], camera="door")
    assert (report.added, report.copies) == (1, {str(copy): str(original)})
    assert gallery.add(twin, camera="hall").added == 1
    assert [(s.source, s.camera) for s in everything(gallery)] == [
        (str(original), "door"),
        (str(twin), "hall"),
    ]
    original.unlink()
    assert gallery.frame(1).shape == np.shape(draw_crop(1))
    assert gallery.forget(source=copy) == 1


@pytest.mark.parametrize("cut", [20, 55])
def test_a_recording_that_grows_is_continued(gallery, video, boxes, cut):
    whole = video.read_bytes()
    video.write_bytes(first_frames(video, cut) + b"\x47 half a packet")
    gallery.add_video(video, boxes, camera="gate", time=START, thumbnails=False)
    before = everything(gallery)
    video.write_bytes(whole)
    report = gallery.add_video(video, boxes)
    assert (report.added, report.replaced, spans(gallery)) == (4 - len(before), 2, SPANS)
    assert [(s.id, s.time) for s in everything(gallery)][: len(before)] == [
        (s.id, s.time) for s in before
    ]
    assert {(s.camera, s.thumbnail) for s in everything(gallery)} == {("gate", None)}
    assert gallery.find(since=START + timedelta(seconds=6.8)) == [3, 4]
    assert gallery.add_video(video, boxes).unchanged == 1


@pytest.mark.parametrize("name", ["a.avi", "a.mkv", "a.mp4", "frames"])
def test_growth_is_seen_through_a_rewritten_header(site, tmp_path, boxes, name):
    path = tmp_path / name
    for count in (5, 9):
        pictures = [footage.picture_at(frame) for frame in range(1, count + 1)]
        if name == "frames":
            path.mkdir(exist_ok=True)
            for number, picture in enumerate(pictures):
                picture.save(path / f"{number}.jpg")
        else:
            footage.write_video(path, pictures)
        site.add_video(path, boxes, fps=10)
    assert (site.find(), spans(site)) == ([1, 2], [(1, 9), (1, 9)])


class Interrupted(MotFile):
    def __init__(self, path, at=None):
        super().__init__(path)
        self.at, self.looked_at = at, []

    def detect(self, frames):
        for frame, found in super().detect(frames):
            if frame.number == self.at:
                raise KeyboardInterrupt
            self.looked_at.append(frame.number)
            yield frame, found


def test_an_interrupted_run_goes_on_from_where_it_settled(site, tmp_path, boxes, monkeypatch):
    monkeypatch.setattr("passerby.video.passages.RECORDED", Pace(report=1))
    pictures = [footage.picture_at(frame) for frame in range(1, 71)]
    video = footage.write_video(tmp_path / "a.mkv", pictures, times=[*range(35), *range(335, 370)])
    with pytest.raises(KeyboardInterrupt):
        site.add_video(video, Interrupted(boxes, at=60))
    assert spans(site) == SPANS[:2]
    assert site.add_video(video, resumed := Interrupted(boxes)).added == 2
    assert resumed.looked_at == list(range(41, 71))
    with Gallery(tmp_path / "whole.gallery", site.embedder) as whole:
        whole.add_video(video, boxes)
        assert everything(site) == everything(whole)


def test_two_runs_over_one_video_double_nothing(location, gallery, video, boxes):
    class Overtaken(MotFile):
        def detect(self, frames):
            with Gallery(location, gallery.embedder) as other:
                other.add_video(video, boxes)
            return super().detect(frames)

    assert (gallery.add_video(video, Overtaken(boxes)).added, spans(gallery)) == (0, SPANS)


def test_a_lesser_result_replaces_only_on_request(gallery, video, boxes, tmp_path):
    gallery.add_video(video, boxes, label="ann")
    before = everything(gallery)
    elsewhere = footage.write_boxes(tmp_path / "wrong.txt", [(5, 32, 39, 150, 160)])
    fewer = footage.write_boxes(tmp_path / "fewer.txt", footage.WALKS[1:2])
    (short := tmp_path / "short.ts").write_bytes(first_frames(video, 35))
    for path, given in ((video, elsewhere), (video, fewer), (short, boxes)):
        assert list(gallery.add_video(path, given).kept) == [str(path)]
        assert everything(gallery) == before
    assert gallery.add_video(short, boxes, replace=True).replaced == 4
    assert [(s.id, s.source) for s in everything(gallery)] == [(1, str(short)), (2, str(short))]
    assert gallery.add_video(short, fewer, replace=True).replaced == 2
    assert [(s.id, s.label) for s in everything(gallery)] == [(2, "ann")]
    report = gallery.add_video(video, boxes)  # what was replaced left no mark
    assert (report.added, report.erased, spans(gallery)) == (3, 0, SPANS)


def test_better_boxes_take_over_ids_and_labels(gallery, video, boxes, shifted_boxes, tmp_path):
    gallery.add_video(video, footage.write_boxes(tmp_path / "b.txt", footage.WALKS[1:]), label="a")
    before = everything(gallery)
    report = gallery.add_video(video, shifted_boxes)
    assert (report.added, report.replaced, report.kept) == (1, 3, {})
    for old, new in zip(before, everything(gallery), strict=False):
        assert (new.id, new.label) == (old.id, "a")
        assert {row[2] for row in new.track} == {old.track[0][2] + 5}


def test_a_new_default_detector_indexes_nothing_again(site, video, boxes, monkeypatch):
    class Default(Interrupted):
        threshold = 0.5

    def use(default):
        monkeypatch.setattr(
            "passerby.gallery.videos.box_source", lambda given, footage: given or default
        )

    use(first := Default(boxes))
    assert site.add_video(video, first).added == 4
    use(second := Default(boxes))
    second.fingerprint = "a later release's"
    assert (site.add_video(video) + site.add_video(video, second)).unchanged == 2
    assert second.looked_at == []


def test_time_filters_use_the_whole_span(gallery, video, boxes):
    gallery.add_video(video, boxes, time=START)
    inside = {"since": START + timedelta(seconds=1), "until": START + timedelta(seconds=2)}
    between = {"since": START + timedelta(seconds=3), "until": START + timedelta(seconds=3.9)}
    assert sorted(match.id for match in gallery.search(draw_crop(1), **inside)) == [1, 2]
    assert gallery.search(draw_crop(1), **between) == gallery.find(**between) == []
    assert (gallery.forget(**inside), gallery.find()) == (2, [3, 4])


def test_a_correction_keeps_ids_and_lasts(gallery, video, boxes, tmp_path, no_embedding):
    gallery.add_video(video, boxes)
    before = everything(gallery)
    assert gallery.correct(camera="door", rename="gate", shift="-1h") == 4
    assert gallery.correct(camera="gate", rename="north gate") == 4
    (tmp_path / "tuesday").mkdir()
    later = footage.write_video(tmp_path / "tuesday/door.mp4", [footage.picture_at(1)] * 3)
    gallery.add_video(later, boxes)
    no_embedding()
    assert gallery.add_video(video, boxes).unchanged == 1
    assert gallery.cameras() == {"north gate": 6}
    assert [(s.id, s.time + timedelta(hours=1)) for s in everything(gallery)[:4]] == [
        (s.id, s.time) for s in before
    ]
    assert gallery.find(camera="north gate", until="30min") == [1, 2, 3, 4]
    assert gallery.correct(source=later, rename="hall") == 2
    assert gallery.add_video(video, camera="yard", label="ann", time=START).corrected == 1
    assert gallery.find(camera="yard", label="ann", until=START) == [1, 2]
    assert (gallery.cameras(), gallery.check().mended) == ({"hall": 2, "yard": 4}, [])


def test_a_crop_is_corrected_by_indexing_it(gallery, crops, no_embedding):
    gallery.add(crops, label="ann")
    no_embedding()
    report = gallery.add(crops / "p2", camera="hall", time=START)
    assert (report.corrected, report.added, report.unchanged) == (3, 0, 0)
    assert gallery.find(camera="hall", label="ann", until=START) == [4, 5, 6]


def test_the_correct_command(cli, tmp_path, video, boxes):
    cli("index", site := tmp_path / "g", video, "--detections", boxes, "--time", "2026-05-01 12:00")
    assert cli.json("correct", site, "--camera", "door", "--shift", "-1h") == {"corrected": 4}
    cli("correct", site, "--source", video, "--shift=+90s", "--rename", "gate")
    cli("index", site, video, "--detections", boxes)
    [first, *_] = cli.json("link", site)[0]["sightings"]
    assert (first["camera"], first["time"][11:19]) == ("gate", "11:01:30")
    inside = "--since", "2026-05-01 11:01:31", "--until", "2026-05-01 11:01:32"
    assert len(cli.json("link", site, *inside)) == 2
    assert "No sighting matches" in cli.error("correct", site, "--camera", "x", "--rename", "y")
    assert "--rename or --shift" in cli.error("correct", site, "--camera", "gate")
    assert "not a duration" in cli.error("correct", site, "--camera", "gate", "--shift", "soon")
    fewer = footage.write_boxes(tmp_path / "fewer.txt", footage.WALKS[:1])
    assert "1 kept" in cli("index", site, video, "--detections", fewer)
    assert "--replace" in cli.err
    assert cli.json("index", site, video, "--detections", fewer, "--replace")["sightings"] == 1
