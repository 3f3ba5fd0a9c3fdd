"""An erasure stays, and so does retention."""

import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from recordings import first_frames

from passerby import Gallery, PasserbyError
from passerby.datasets.drawn import draw_crop
from passerby.gallery.postgres import PostgresStore


def test_an_erased_crop_stays_out_under_any_name(gallery, crops):
    gallery.add([crops, draw_crop(7)])
    gallery.forget([1, 2, 3, 10])
    os.utime(crops / "p1/0.png")
    (crops / "p1/1.png").rename(crops / "moved.png")
    shutil.copy(crops / "p1/2.png", crops / "copy.png")
    for options in ({}, {"camera": "hall"}):
        report = gallery.add(crops, **options)
        assert (report.added, report.erased) == (0, 4)
    assert gallery.add(draw_crop(7)).erased == 1
    assert gallery.add([crops, draw_crop(7)], restore=True).added == 4
    assert gallery.add(crops).erased == 0


def test_an_erased_track_stays_out_through_growth_and_other_boxes(
    gallery, video, boxes, shifted_boxes
):
    whole = video.read_bytes()
    parts = [first_frames(video, 50), first_frames(video, 60), whole]
    video.write_bytes(parts[0])
    gallery.add_video(video, boxes)
    gallery.forget([2, 3])  # 2 crosses 1, and 3 is still in view
    for part in parts:
        video.write_bytes(part)
        report = gallery.add_video(video, boxes)
        assert (report.added, report.erased, gallery.find()) == (0, 2, [1, 4])
    moved = video.rename(video.with_name("moved.ts"))
    report = gallery.add_video(moved, shifted_boxes)
    assert (report.added, report.replaced, gallery.find()) == (0, 2, [1, 4])
    assert gallery.add_video(moved, shifted_boxes, restore=True).added == 2
    assert gallery.find() == [1, 4, 5, 6]


def test_a_wholly_erased_recording_adds_only_who_comes_later(gallery, video, boxes):
    whole = video.read_bytes()
    video.write_bytes(first_frames(video, 20))
    gallery.add_video(video, boxes)
    assert gallery.forget(source=video) == 2
    video.write_bytes(whole)
    gallery.add_video(video, boxes)
    assert [s.track[0][0] for s in gallery.get(gallery.find())] == [41, 46]


def test_marks_hold_no_name_picture_or_vector(tmp_path, embedder, video, boxes):
    with Gallery(path := tmp_path / "site.gallery", embedder) as gallery:
        secret = video.rename(video.with_name("secret-file.ts"))
        gallery.add_video(secret, boxes, label="secret-label")
        gallery.correct(camera="secret-file", rename="secret-camera")
        gallery.add_video(secret.rename(video.with_name("secret-move.ts")))
        gallery.add(draw_crop(5))
        with gallery.transactions.reading():
            entries = gallery.transactions.store.entries([1, 2, 3, 4]).values()
        traces = [t for e in entries for t in (e.thumbnail[700:760], e.vector.tobytes()[:32])]
        gallery.forget([1, 2, 3, 4])
    assert not any(trace in path.read_bytes() for trace in [b"secret-", *traces])


def test_the_commands_say_what_they_left_out(cli, tmp_path, crops):
    cli("index", site := tmp_path / "g", crops)
    cli("forget", site, "--source", crops / "p1", "--sheet", crops / "sheet.png", "--yes")
    assert cli("index", site, crops).endswith("3 erased. Sightings in the gallery: 6.\n")
    assert "--restore" in cli.err
    assert cli.json("index", site, crops, "--restore")["sightings"] == 9


def test_forget_waits_for_a_reindex_on_postgres(postgres, crops, embedder, monkeypatch):
    with psycopg.connect(f"{postgres}/postgres", autocommit=True) as watcher:
        watcher.execute("CREATE DATABASE reindexed")
        with (
            Gallery(f"{postgres}/reindexed", embedder) as gallery,
            Gallery(f"{postgres}/reindexed", embedder) as other,
            ThreadPoolExecutor(1) as pool,
        ):
            gallery.add(crops, label="ann")
            put, erasures = PostgresStore.put, []

            def put_and_wait(store, entries):
                put(store, entries)
                erasures.append(pool.submit(other.forget, label="ann"))
                while not watcher.execute("SELECT 1 FROM pg_locks WHERE NOT granted").fetchall():
                    assert not erasures[0].done()
                    time.sleep(0.01)

            monkeypatch.setattr(PostgresStore, "put", put_and_wait)
            gallery.reindex()
            assert (erasures[0].result(), len(gallery)) == (9, 0)


def test_nothing_past_retention_is_served_while_a_writer_blocks(
    location, gallery, crops, advance, monkeypatch
):
    monkeypatch.setattr("passerby.gallery.transactions.TIDY_WAIT", 0.001)
    gallery.add(crops / "p1", time="6d")
    gallery.add(crops / "p2")
    gallery.retention = "7d"
    with Gallery(location, gallery.embedder) as writer, writer.transactions.writing():
        advance(2)
        assert [s.id for s in gallery.get(range(1, 7))] == gallery.find() == [4, 5, 6]
        assert sorted(s.id for person in gallery.link(range(1, 7)) for s in person) == [4, 5, 6]
        assert (len(gallery), gallery.cameras()) == (3, {None: 3})
        assert len(gallery.search(draw_crop(1))) == 3
        for serve in (gallery.frame, lambda number: gallery.search(sighting=number)):
            with pytest.raises(PasserbyError, match="no sighting 1"):
                serve(1)


def test_neither_a_clock_ahead_nor_a_touch_prolongs_retention(
    gallery, crops, video, boxes, advance
):
    def index():
        return gallery.add(crops / "p1") + gallery.add_video(video, boxes)

    def touch():
        for path in (video, *crops.glob("p1/*")):
            os.utime(path, (time.time() + 3e8,) * 2)

    gallery.retention = "7d"
    touch()
    assert index().added == 7
    advance(5)
    touch()
    assert (index().added, gallery.find(older_than="4d")) == (0, gallery.find())
    advance(3)
    assert len(gallery) == 0
    touch()
    report = index()
    assert (report.added, len(report.too_old), len(gallery)) == (0, 4, 0)
    gallery.retention = "10d"
    assert index().added == 7
    advance(3)
    assert len(gallery) == 0


def test_a_clip_that_is_too_old_names_its_time(cli, tmp_path, crops, video, boxes):
    cli("index", site := tmp_path / "g", crops / "p1")
    cli("retain", site, "30d")
    for path, more in ((video, ("--detections", boxes)), (crops / "p2/0.png", ())):
        os.utime(path, (1_435_000_000,) * 2)
        assert cli.json("index", site, path, *more)["expired"] == 1
        assert all(word in cli.err for word in ("2015-06-2", "modification time", "--time"))
        assert cli.json("index", site, path, *more, "--time", "1h")["added"]
    assert cli.json("index", site, crops / "p1", "--time", "2015-01-01")["sightings"] == 8
    assert "retention" in cli.error("correct", site, "--camera", "door", "--shift=-1y")


def test_the_right_time_brings_back_what_a_reset_clock_lost(site, crops, video, boxes):
    for path in (video, crops / "p1/0.png"):
        os.utime(path, (1_435_000_000,) * 2)
    site.add_video(video, boxes)
    site.add(crops / "p1/0.png")
    site.retention = "30d"
    assert len(site) == 0
    assert (
        site.add_video(video, boxes, time="1h") + site.add(crops / "p1/0.png", time="1h")
    ).added == 5
