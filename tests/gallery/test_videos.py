import csv
import io
from datetime import UTC, datetime, timedelta

import footage
import numpy as np
from PIL import Image

from passerby.datasets.drawn import draw_crop
from passerby.video.frames import VideoFile

START = datetime(2026, 5, 1, 12, tzinfo=UTC)


def spans(sightings):
    return [(sighting.track[0][0], sighting.track[-1][0]) for sighting in sightings]


def test_each_walk_is_one_sighting_and_a_return_is_linked(gallery, clip):
    assert gallery.add_video(*clip, time=START).added == 4
    sightings, frames = gallery.get(gallery.find()), list(VideoFile(clip[0]).frames())
    for sighting, (person, first, last, *_) in zip(sightings, footage.WALKS, strict=True):
        assert sighting.track == [[f, *footage.boxes_at(f)[person]] for f in range(first, last + 1)]
        assert (sighting.camera, sighting.box) == ("door", footage.boxes_at(sighting.frame)[person])
        assert (sighting.time, sighting.end) == tuple(
            START + timedelta(seconds=(f - 1) / 10) for f in (first, last)
        )
        assert np.array_equal(gallery.frame(sighting.id), frames[sighting.frame - 1].pixels)
    assert spans(gallery.search(draw_crop(3), top=1)) == [(41, 70)]
    assert [spans(person) for person in gallery.link(gallery.find())] == [
        [(1, 30), (46, 70)],
        [(1, 30)],
        [(41, 70)],
    ]


def test_a_folder_of_frames_is_read_in_number_order(site, tmp_path, clip):
    (tmp_path / "frames").mkdir()
    for frame in range(1, 31):
        footage.picture_at(frame).save(tmp_path / "frames" / f"f{frame}.png")
    site.add_video(tmp_path / "frames", clip[1], fps=10)
    [match] = site.search(draw_crop(2), top=1)
    assert np.array_equal(site.frame(match.id), footage.picture_at(match.frame))
    assert match.track[0][1] == 330


def test_two_cameras_through_the_commands(cli, tmp_path, clip):
    hall = footage.write_video(tmp_path / "hall.avi")
    location, boxes = tmp_path / "g", ("--detections", clip[1])
    assert "once for each" in cli.error("index", location, clip[0], hall, *boxes)
    cli(
        "index",
        location,
        clip[0],
        hall,
        *boxes,
        *boxes,
        "--time",
        "2026-05-01 12:00",
        "--time",
        "2026-05-01 12:01",
    )
    people = cli.json(
        "link",
        location,
        "--timeline",
        tmp_path / "t.png",
        "--mot",
        tmp_path / "mot",
        "--mot-ids",
        "person",
    )
    assert [[s["camera"] for s in person["sightings"]] for person in people] == [
        ["door", "door", "hall", "hall"],
        ["door", "hall"],
        ["door", "hall"],
    ]
    written = np.loadtxt(tmp_path / "mot/hall.tracks.txt", delimiter=",")
    assert written[:, :6].tolist() == [
        [*footage.mot_row(f, box, person)[:6]]
        for f in range(1, 71)
        for person, box in sorted(footage.boxes_at(f).items())
    ]
    assert len(list(csv.DictReader(io.StringIO(cli("link", location, "--csv"))))) == 8
    assert Image.open(tmp_path / "t.png").height > 200
    assert "--frame" in cli.error("search", hall, "--in", location)
    assert "holds nothing" in cli.error(
        "search", hall, "--frame", 2, "--box", "900,0,5,5", "--in", location
    )
