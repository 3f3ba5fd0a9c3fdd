"""A recorder's clips and snapshots, a watched folder and a live camera, through `index`."""

import itertools
import os
import signal
import subprocess
import sys
import threading
from datetime import UTC, datetime, timedelta

import av
import footage
import pytest
from cameras import PASSWORD, rtsp_server, wait_until  # noqa: F401

from passerby import Gallery, PasserbyError
from passerby.datasets.drawn import draw_crop


def stored(location):
    with Gallery(location, create=False) as gallery:
        return gallery.get(gallery.find())


def short_clip(path, person, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    pictures = [footage.picture_at(f, [(person, 1, 10, 50, 120)]) for f in range(1, 11)]
    return footage.write_video(path, pictures, **options)


def test_each_clip_gets_its_camera_and_start_one_command_at_a_time(cli, tmp_path):
    names = "door/20270104_090000", "2027-01-04/09/yard/00.10", "ch01_20270104090020"
    for person, name in enumerate(names, 1):
        reset = {"creation_time": "2015-01-01T00:00:00Z"}
        cli("index", tmp_path / "g", short_clip(tmp_path / f"{name}.mp4", person, metadata=reset))
    assert "the camera is ch01, from its name; it starts at 2027-01-04 09:00:20" in cli.err
    assert [(s.camera, s.time.replace(tzinfo=None)) for s in stored(tmp_path / "g")] == [
        (camera, datetime(2027, 1, 4, 9, 0, 10 * n))
        for n, camera in enumerate(("door", "yard", "ch01"))
    ]


def test_a_zone_corrects_inferred_times_but_not_the_users(cli, tmp_path):
    index = "index", tmp_path / "g", short_clip(tmp_path / "door_20270104_090000.mp4", 1)
    cli(*index, "--zone", "+05:00")
    assert stored(tmp_path / "g")[0].time == datetime(2027, 1, 4, 4, tzinfo=UTC)
    assert cli.json(*index, "--zone", "Europe/Paris")["corrected"] == 1
    assert cli.json(*index)["unchanged"] == 1
    cli("correct", tmp_path / "g", "--camera", "door", "--shift", "5min")
    cli(*index, "--zone", "Europe/Paris")
    [sighting] = stored(tmp_path / "g")
    assert (sighting.id, sighting.time) == (1, datetime(2027, 1, 4, 8, 5, tzinfo=UTC))
    assert "zone" in cli.error(*index, "--zone", "Mars/Olympus")


@pytest.fixture
def snapshot(tmp_path):
    (tmp_path / "door").mkdir()
    footage.picture_at(3).save(path := tmp_path / "door/20270104_090000.jpg", quality=95)
    return path


def test_a_snapshot_gives_a_sighting_for_each_person_and_an_erasure_stays(gallery, snapshot):
    draw_crop(7).save(snapshot.with_name("crop.png"))
    assert gallery.add(snapshot.parent).added == 3
    people = gallery.get(gallery.find(source=snapshot))
    assert [(s.camera, s.time.hour, s.box[0] > 200) for s in people] == [
        ("door", 9, False),
        ("door", 9, True),
    ]
    assert gallery.frame(people[0].id).shape == (240, 400, 3)
    assert len(gallery.link([s.id for s in people], min_score=-1)) == 2
    gallery.forget(people[0].id)
    os.utime(snapshot, (2e9, 2e9))
    for pictures in ("auto", "scenes", "crops"):
        assert (gallery.add(snapshot, pictures=pictures).erased, len(gallery)) == (1, 2)
    assert gallery.reindex() == 2
    assert not gallery.check().faults


def test_a_picture_stays_what_the_user_said_until_they_say_otherwise(site, snapshot):
    assert site.add(snapshot, pictures="crops", label="case 7").added == 1
    assert site.add(snapshot).unchanged == 1
    for pictures, boxes in (("scenes", [True, True]), ("crops", [False]), ("scenes", [True, True])):
        site.add(snapshot, pictures=pictures)
        assert site.add(snapshot).unchanged == 1
        assert [(s.label, bool(s.box)) for s in site.get(site.find())] == [
            ("case 7", b) for b in boxes
        ]


def test_a_crop_is_not_lost_to_a_scene_with_nobody_in_it(site, tmp_path):
    footage.picture_at(35).save(tmp_path / "a.png")
    site.add(tmp_path / "a.png", pictures="crops")
    assert site.add(tmp_path / "a.png", pictures="scenes").kept
    assert len(site) == 1


def test_a_live_camera_is_stored_as_it_goes(site, rtsp_server):  # noqa: F811
    stop, began = threading.Event(), datetime.now(UTC)
    indexer = threading.Thread(
        target=site.add_stream, args=[rtsp_server.url()], kwargs={"stop": stop}
    )
    try:
        with rtsp_server.publishing():
            indexer.start()
            wait_until(lambda: len(site))
    finally:
        stop.set()
        indexer.join()
    for sighting in site.get(site.find()):
        assert sighting.source == f"rtsp://127.0.0.1:{rtsp_server.port}/door"
        assert began - timedelta(seconds=2) < sighting.time <= sighting.end < datetime.now(UTC)
    with pytest.raises(PasserbyError, match="add_stream"):
        site.add_video(rtsp_server.url())
    count = len(site)
    assert site.forget(source=rtsp_server.url()) == count


def test_watching_and_a_camera_end_cleanly_on_ctrl_c(tmp_path, rtsp_server, embedder):  # noqa: F811
    (folder := tmp_path / "inbox").mkdir()
    location, standing = tmp_path / "g", [(2, 1, 70, 150, 150)]
    words = (
        "index",
        location,
        rtsp_server.url(),
        folder,
        "--watch",
        "--camera",
        "a",
        "--camera",
        "b",
    )
    with (
        Gallery(location, embedder) as gallery,
        rtsp_server.publishing(picture=lambda n: footage.picture_at(n % 70 + 1, standing)),
        subprocess.Popen(
            [sys.executable, "-m", "passerby", *words],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        ) as process,
    ):
        try:
            output = b"".join(
                itertools.takewhile(lambda line: b"Ctrl-C" not in line, process.stdout)
            )
            short_clip(folder / "new/1.mp4", 1)
            wait_until(lambda: "b" in gallery.cameras())
            process.send_signal(signal.SIGINT)
            output += process.communicate(timeout=60)[0]
        finally:
            process.kill()
        assert (process.returncode, sorted(gallery.cameras())) == (0, ["a", "b"]), output
    assert PASSWORD.encode() not in output + location.read_bytes()


def test_no_error_shows_a_password(cli, tmp_path):
    url = "rtsp://admin:hunter2@127.0.0.1//live"
    for words in (["search", url, "--in", tmp_path], ["info", "g", url], ["index", url, tmp_path]):
        cli.error(*words)
        assert "hunter2" not in cli.err
    for mistyped in (url.replace("://", ":/"), url.removeprefix("rtsp://")):
        assert "hunter2" not in cli.error("index", tmp_path / "g", mistyped)


def test_an_outage_stores_the_tracks_that_were_open(site, rtsp_server, monkeypatch):  # noqa: F811
    monkeypatch.setattr("passerby.gallery.live.OUTAGE_SECONDS", 0.5)
    stop, looks = threading.Event(), []
    indexer = threading.Thread(
        target=site.add_stream,
        args=[rtsp_server.url(), lambda frame: looks.append(1) or [[10, 42, 74, 170]]],
        kwargs={"stop": stop},
    )
    try:
        with rtsp_server.publishing(picture=lambda _: footage.picture_at(1)):
            indexer.start()
            wait_until(lambda: len(looks) > 5)
        wait_until(lambda: len(site))
        assert indexer.is_alive()
    finally:
        stop.set()
        indexer.join()


@pytest.mark.parametrize("codec", ["libx264", "libx265"])
def test_an_erasure_holds_when_the_frames_are_put_in_another_container(site, tmp_path, codec):
    site.add_video(video := short_clip(tmp_path / "a.mp4", 1, codec=codec))
    site.forget(1)
    with av.open(video) as source, av.open(tmp_path / "a.ts", "w") as copy:
        stream = copy.add_stream_from_template(source.streams.video[0])
        for packet in filter(lambda packet: packet.size, source.demux()):
            packet.stream = stream
            copy.mux(packet)
    assert (site.add_video(tmp_path / "a.ts").erased, len(site)) == (1, 0)
    assert site.add_video(short_clip(tmp_path / "b.ts", 2, codec=codec)).added == 1


def test_a_folder_of_frames_stays_footage_without_its_rate(site, tmp_path):
    (frames := tmp_path / "frames").mkdir()
    for number in range(1, 9):
        footage.picture_at(number).save(frames / f"{number}.png")
    assert site.add_video(frames, fps=5).added == 2
    site.forget(1)
    assert (site.add(frames).erased, len(site)) == (1, 1)
    site.add(frames / "1.png", pictures="crops")
    assert len(site) == 2
