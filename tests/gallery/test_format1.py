"""Upgrading from format 1, in both stores."""

import os
import shutil
import signal
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from types import SimpleNamespace

import footage
import format1
import numpy as np
import pytest
from processes import start
from recordings import first_frames

from passerby import Gallery
from passerby.core.errors import StorageError
from passerby.datasets.drawn import draw_crop
from passerby.gallery.format1_videos import DEFAULT_DETECTOR
from passerby.gallery.postgres import PostgresStore
from passerby.gallery.sqlite import SqliteStore
from passerby.video.frames import VideoFile
from passerby.video.mot import MotFile


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    for name in ("crops", "frames"):
        (folder / name).mkdir()
    for person in (5, 6, 7):
        draw_crop(person).save(folder / f"crops/{person}.bmp")
    for frame in range(1, 9):
        footage.picture_at(frame).save(folder / f"frames/{frame}.jpg")
    footage.write_video(folder / "whole.ts", codec="mpeg2video")
    (folder / "door.ts").write_bytes(first_frames(folder / "whole.ts", 55))
    footage.write_video(folder / "empty.mp4", [footage.picture_at(35)] * 3)
    footage.write_boxes(folder / "boxes.txt")
    return folder


@pytest.fixture
def old(location, inputs, tmp_path, site):
    """Crops, a picture in memory, a vector, a video, a folder of frames and an empty video."""
    files = shutil.copytree(inputs, tmp_path / "files")
    boxes = files / "boxes.txt"
    site.add(files / "crops", label="ann")
    site.add(draw_crop(8))
    site.add_vectors(np.ones((1, site.embedder.dimensions)), ["v"], fingerprint=site.fingerprint)
    site.add_video(files / "door.ts", boxes, camera="gate", time=1e9)
    site.add_video(files / "frames", boxes, fps=10)
    videos = dict.fromkeys([files / "door.ts", files / "frames"], MotFile(boxes).fingerprint)
    location = location.replace("site.gallery", "old.gallery")
    format1.write(location, site, videos | {files / "empty.mp4": DEFAULT_DETECTOR}, last_id=20)
    return SimpleNamespace(
        location=location, files=files, boxes=boxes, sightings=site.get(site.find())
    )


def test_it_opens_whole_and_its_inputs_are_unchanged(old, embedder, monkeypatch):
    frames = list(VideoFile(old.files / "door.ts").frames())
    with Gallery(old.location, embedder) as gallery:
        assert gallery.get(gallery.find()) == old.sightings
        assert (gallery.log()[0].action, gallery.check().faults) == ("forget", [])
        for track in gallery.get(gallery.find(camera="gate")):
            assert np.array_equal(gallery.frame(track.id), frames[track.frame - 1].pixels)
        assert gallery.frame(old.sightings[-1].id).shape == (240, 400, 3)
        assert gallery.add(draw_crop(8)).unchanged == 1
        with monkeypatch.context() as patch:
            patch.setattr(embedder, "embed_crop", None)
            patch.setattr("passerby.gallery.videos.follow", None)
            assert gallery.add(old.files / "crops").unchanged == 3
            for boxes in (None, old.boxes, None):
                assert gallery.add_video(old.files / "door.ts", boxes).unchanged == 1
            for boxes in (old.boxes, None):
                assert gallery.add_video(old.files / "frames", boxes, fps=10).unchanged == 1
            assert gallery.add_video(old.files / "empty.mp4").unchanged == 1
        assert gallery.get(gallery.find()) == old.sightings
        gallery.add(draw_crop(9))
        assert gallery.find()[-1] == 21


def test_its_files_may_be_touched_moved_reused_or_grown_first(old, embedder):
    crops, door = old.files / "crops", old.files / "door.ts"
    os.utime(crops / "5.bmp")
    (crops / "6.bmp").rename(crops / "moved.bmp")
    draw_crop(9).save(crops / "7.bmp")  # of the same size
    shutil.copy(old.files / "whole.ts", door)
    with Gallery(old.location, embedder) as gallery:
        report = gallery.add(crops)
        assert (report.added, report.unchanged, gallery.find(label="ann")) == (1, 2, [1, 2, 3])
        assert gallery.get(2)[0].source == str(crops / "moved.bmp")
        assert gallery.add_video(door, old.boxes).added == 0
        tracks = gallery.get(gallery.find(camera="gate"))
        assert [(s.id, s.track[-1][0]) for s in tracks] == [(6, 30), (7, 30), (8, 70), (9, 70)]


def test_other_footage_under_its_name_is_new(old, embedder):
    others = [(person + 10, *walk) for person, *walk in footage.WALKS]
    pictures = [footage.picture_at(frame, others) for frame in range(1, 71)]
    footage.write_video(old.files / "door.ts", pictures, codec="mpeg2video")
    with Gallery(old.location, embedder) as gallery:
        assert gallery.add_video(old.files / "door.ts", old.boxes).added >= 3
        assert gallery.get(range(1, 21)) == old.sightings


def test_an_erasure_from_it_outlasts_a_move(old, embedder):
    with Gallery(old.location, embedder) as gallery:
        gallery.forget([1, 6, 7, 8, 9])
        crop = shutil.copy(old.files / "crops/5.bmp", old.files / "copy.bmp")
        video = shutil.copy(old.files / "whole.ts", old.files / "copy.ts")
        report = gallery.add(crop) + gallery.add_video(video, old.boxes)
        assert (report.added, report.erased) == (0, 5)


def test_its_tracks_move_to_another_model_from_their_video(old, other_model):
    with Gallery(old.location, other_model) as gallery:
        gallery.forget([4, 5])  # these have no file
        assert gallery.reindex(from_thumbnails=False) == len(old.sightings) - 2
        assert gallery.search(draw_crop(3), top=1, camera="gate")[0].id == 8


def test_several_may_open_it_at_once(old, embedder):
    def count(_):
        with Gallery(old.location, embedder) as gallery:
            return len(gallery)

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(count, range(3))) == [len(old.sightings)] * 3


def open_and_die(location, statements):
    left = iter(range(statements))

    def counted(run):
        def running(*arguments):
            if next(left, None) is None:
                os.kill(os.getpid(), signal.SIGKILL)
            return run(*arguments)

        return running

    for store in (SqliteStore, PostgresStore):
        store.query, store._many = counted(store.query), counted(store._many)
    Gallery(location).close()


def test_a_kill_at_any_statement_loses_nothing(old, embedder):
    for statements in range(1000):
        process = start(open_and_die, old.location, statements)
        process.join()
        if process.exitcode == 0:
            break
        assert process.exitcode == -signal.SIGKILL
    assert statements > 30
    with Gallery(old.location, embedder) as gallery:
        assert (gallery.get(gallery.find()), gallery.check().faults) == (old.sightings, [])


def test_a_damaged_one_is_refused_and_left_as_it_is(tmp_path, embedder):
    path = shutil.copy(format1.SAMPLE, tmp_path / "old.gallery")
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("UPDATE passerby_contents SET vector = zeroblob(64) WHERE id = 5")
    before = path.read_bytes()
    with pytest.raises(StorageError, match=r"sighting 5.*still in format 1"):
        Gallery(path, embedder)
    assert path.read_bytes() == before


def test_what_is_erased_after_it_leaves_the_file(tmp_path, embedder):
    path = shutil.copy(format1.SAMPLE, tmp_path / "old.gallery")
    with Gallery(path, embedder) as gallery:
        traces = [b"door", gallery.get(3)[0].thumbnail[700:760]]
        assert gallery.forget(camera="door") == 4
    assert not any(trace in path.read_bytes() for trace in traces)


def test_a_scene_that_it_holds_as_one_crop_follows_a_move(tmp_path, site, embedder):
    footage.picture_at(3).save(tmp_path / "a.jpg")
    site.add(tmp_path / "a.jpg", pictures="crops")
    format1.write(str(tmp_path / "old.gallery"), site, {}, last_id=1)
    moved = (tmp_path / "a.jpg").rename(tmp_path / "b.jpg")
    with Gallery(tmp_path / "old.gallery", embedder) as gallery:
        assert (gallery.add(moved).unchanged, gallery.get(1)[0].source) == (1, str(moved))
        assert (gallery.add(moved, pictures="scenes").replaced, len(gallery)) == (1, 2)
