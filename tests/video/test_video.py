import csv
import io
from datetime import UTC, datetime, timedelta

import av
import footage
import numpy as np
import pytest
import torch
import transformers
from PIL import Image

from passerby import Gallery, PasserbyError
from passerby.datasets.drawn import draw_crop
from passerby.gallery import videos
from passerby.retrieval.linking import Span, link
from passerby.retrieval.similarity import unit_vectors
from passerby.video.detections import MotFile, mot_lines
from passerby.video.detector import Detector
from passerby.video.frames import Frame, VideoFile
from passerby.video.tracker import Tracker

START = datetime(2026, 5, 1, 12, tzinfo=UTC)


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clip")
    return footage.write_video(folder / "door.mp4"), footage.write_boxes(folder / "boxes.txt")


@pytest.fixture
def site(tmp_path, embedder):
    with Gallery(tmp_path / "site.gallery", embedder) as gallery:
        yield gallery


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


def test_indexing_again_replaces_only_what_changed(gallery, clip, tmp_path):
    gallery.add_video(*clip, camera="gate")
    assert gallery.add_video(*clip).unchanged == 1
    fewer = footage.write_boxes(tmp_path / "fewer.txt", footage.WALKS[:1])
    report = gallery.add_video(clip[0], fewer)
    assert (report.added, report.replaced, len(gallery)) == (1, 4, 1)
    gallery.forget(source=clip[0])
    assert gallery.add_video(clip[0], fewer).added == 1


def test_an_interrupted_run_continues_to_the_same_sightings(site, clip, tmp_path, monkeypatch):
    monkeypatch.setattr(videos, "SEGMENT_SECONDS", 2)
    looked_at = []

    class Interrupted(MotFile):
        def detect(self, frames):
            for frame, boxes in super().detect(frames):
                looked_at.append(frame.number)
                if len(looked_at) == 50:
                    raise KeyboardInterrupt
                yield frame, boxes

    with pytest.raises(KeyboardInterrupt):
        site.add_video(clip[0], Interrupted(clip[1]))
    site.add_video(clip[0], Interrupted(clip[1]))
    assert looked_at[50:] == list(range(41, 71))
    with Gallery(tmp_path / "whole.gallery", site.embedder) as whole:
        whole.add_video(*clip)
        assert site.get(site.find()) == whole.get(whole.find())


def test_a_lossless_frame_gives_the_files_vector(tmp_path, embedder):
    crop = Image.new("RGB", (64, 128), "red")
    crop.paste("blue", (0, 64, 64, 128))
    crop.save(tmp_path / "a.png")
    [frame] = VideoFile(footage.write_video(tmp_path / "a.mkv", [crop], "ffv1", "bgr0")).frames()
    assert np.array_equal(*embedder.embed([tmp_path / "a.png", frame.pixels]))


@pytest.mark.parametrize(("matrix", "levels"), [("ITU709", "MPEG"), ("ITU601", "JPEG")])
def test_colours_follow_the_streams_matrix_and_range(tmp_path, matrix, levels):
    picture = Image.new("RGB", (64, 64), (30, 200, 60))
    frame = av.VideoFrame.from_image(picture).reformat(
        format="yuv420p", dst_colorspace=matrix, dst_color_range=levels
    )
    with av.open(tmp_path / "a.mkv", "w") as container:
        stream = container.add_stream("ffv1", 10, width=64, height=64, pix_fmt="yuv420p")
        stream.codec_context.colorspace = {"ITU709": 1, "ITU601": 6}[matrix]
        stream.codec_context.color_range = frame.color_range
        container.mux([*stream.encode(frame), *stream.encode()])
    [decoded] = VideoFile(tmp_path / "a.mkv").frames()
    assert np.abs(decoded.pixels - np.array(picture, int)).max() <= 4


def test_rotation_real_timestamps_and_start(tmp_path):
    upright = [draw_crop(person) for person in (1, 2, 3)]
    lying = [picture.transpose(Image.Transpose.ROTATE_90) for picture in upright]
    recorded = {"creation_time": START.isoformat()}
    video = VideoFile(
        footage.write_video(
            tmp_path / "a.mp4", lying, times=[0, 1, 25], rotation=-90, metadata=recorded
        )
    )
    frames = list(video.frames())
    assert [frame.seconds for frame in frames] == pytest.approx([0, 0.1, 2.5])
    assert np.abs(frames[2].pixels - np.array(upright[2], int)).mean() < 6
    assert np.array_equal(video.frame_at(2.5), frames[2].pixels)
    assert (video.start, video.damage) == (START.timestamp(), None)


@pytest.mark.parametrize("suffix", [".avi", ".mkv"])
def test_a_truncated_video_is_named_and_what_decodes_is_kept(cli, tmp_path, clip, suffix):
    video = footage.write_video(tmp_path / f"cut{suffix}")
    video.write_bytes(video.read_bytes()[: video.stat().st_size // 2])
    for _ in range(2):
        assert cli.json("index", tmp_path / "g", video, "--detections", clip[1])["sightings"] == 2
        assert "is cut off at frame" in cli.err


def test_what_is_not_a_video_is_refused(cli, tmp_path, clip):
    playlist = f"ffconcat version 1.0\nfile {footage.write_video(tmp_path / 'private.avi').name}\n"
    for content in (clip[0].read_bytes()[:5000], b"", playlist.encode()):
        (tmp_path / "bad.mp4").write_bytes(content)
        assert "not a video" in cli.error(
            "index", tmp_path / "g", tmp_path / "bad.mp4", "--detections", clip[1]
        )


def test_an_empty_box_is_reported_and_the_others_stay_aligned(cli, tmp_path, clip, embedder):
    first, second = footage.boxes_at(1).values()
    rows = [first, (900, 10, 50, 100), second]
    (tmp_path / "b.txt").write_text("\n".join("1,-1,{},{},{},{}".format(*row) for row in rows))
    assert (
        cli.json("index", tmp_path / "g", clip[0], "--detections", tmp_path / "b.txt")["added"] == 2
    )
    assert "left out: 1" in cli.err
    [result] = cli.json(
        "search", clip[0], "--frame", 1, "--box", ",".join(map(str, second)), "--in", tmp_path / "g"
    )
    assert (result["matches"][0]["box"], result["matches"][0]["frame"]) == (list(second), 1)
    assert result["matches"][0]["score"] > 0.999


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
        [f, person, *box]
        for f in range(1, 71)
        for person, box in sorted(footage.boxes_at(f).items())
    ]
    assert len(list(csv.DictReader(io.StringIO(cli("link", location, "--csv"))))) == 8
    assert Image.open(tmp_path / "t.png").height > 200
    assert "--frame" in cli.error("search", hall, "--in", location)
    assert "holds nothing" in cli.error(
        "search", hall, "--frame", 2, "--box", "900,0,5,5", "--in", location
    )


@pytest.mark.parametrize(
    "text",
    [
        "2,7,10.5,20,30,60,0.2,-1,-1,-1\n2,8,1,1,5,5,0,-1,-1,-1\n",
        "\ufeffframe;id;x;y;w;h\r\n2;-1;10,5;20;30;60;;\r\n;;;\r\n",
        "# boxes\n\n2 -1  10.5 20 30 60\n",
        '"2.0", 1, 10.5, 20, 30, 60, 1, 1, 0.8\n2,2,1,1,5,5,1,3,1\n',
    ],
)
def test_detection_files_as_people_save_them(tmp_path, text):
    (tmp_path / "d.txt").write_text(text)
    found = MotFile(tmp_path / "d.txt").detect(Frame(number, 0, None) for number in (1, 2))
    assert [boxes.tolist() for _, boxes in found] == [[], [[10.5, 20, 30, 60, 1]]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no boxes"),
        ("1,1,5,5", "line 1"),
        ("0,1,5,5,5,5", "from 1"),
        ("1,1,nan,5,5,5", "line 1"),
    ],
)
def test_bad_detection_files_name_the_cause(tmp_path, text, message):
    (tmp_path / "d.txt").write_text(text)
    with pytest.raises(PasserbyError, match=message):
        MotFile(tmp_path / "d.txt")


def test_a_mot_id_lasts_until_its_person_leaves_the_view(cli, tmp_path, clip):
    hidden, leaves, returns = (1, 1, 8), (1, 22, 30), (1, 46, 70)
    shown = [f for _, first, last in (hidden, leaves, returns) for f in range(first, last + 1)]
    rows = [(frame, -1, *footage.boxes_at(frame)[1]) for frame in shown]
    np.savetxt(tmp_path / "b.txt", rows, "%d", ",")
    cli("index", tmp_path / "g", clip[0], "--detections", tmp_path / "b.txt")
    [person] = cli.json("link", tmp_path / "g", "--mot", tmp_path)
    assert [sighting["leaves"] for sighting in person["sightings"]] == [False, True, False]
    assert (
        np.loadtxt(tmp_path / "door.tracks.txt", delimiter=",")[:, 1].tolist()
        == [1] * 17 + [2] * 25
    )


def test_mot_text_fills_skipped_frames():
    assert (
        mot_lines([(4, [[1, 0, 0, 2, 2], [3, 4, 0, 2, 2]])])[1]
        == "2,4,2.0,0.0,2.0,2.0,1,-1,-1,-1\n"
    )


def test_a_doubtful_box_continues_a_track_but_starts_none():
    tracker = Tracker()
    [track] = tracker.update(np.array([[0, 0, 20, 50, 0.9], [99, 0, 20, 50, 0.4]]), 0).values()
    assert tracker.update(np.array([[3.0, 0, 20, 50, 0.4]]), 0.1) == {0: track}
    tracker.update(np.empty((0, 5)), 1)
    assert tracker.update(np.array([[3.0, 0, 20, 50, 0.9]]), 5)[0] is not track


def test_twins_in_one_frame_never_join_even_through_a_third_track():
    vectors = unit_vectors([[1, 0.1], [1, -0.1], [1, 0.01], [0, 1]])
    assert link(
        vectors, [Span("a", 1, 9), Span("a", 9, 20), Span("b", 1, 9), None], 0.5, False
    ) == [1, 2, 1, 3]


@pytest.fixture(scope="module")
def detector_folder(tmp_path_factory):
    """D-FINE, the default's architecture, small and with random weights."""
    folder = tmp_path_factory.mktemp("detector")
    torch.manual_seed(0)
    backbone = transformers.HGNetV2Config(
        hidden_sizes=[64, 256, 512, 1024],
        stem_channels=[3, 16, 16],
        stage_in_channels=[16, 64, 256, 512],
        stage_mid_channels=[16, 32, 64, 128],
        stage_out_channels=[64, 256, 512, 1024],
        stage_num_blocks=[1, 1, 1, 1],
        stage_numb_of_layers=[1, 1, 1, 1],
        out_features=["stage3", "stage4"],
    )
    config = transformers.DFineConfig(
        backbone_config=backbone,
        id2label={0: "car", 1: "person"},
        encoder_in_channels=[512, 1024],
        feat_strides=[16, 32],
        encode_proj_layers=[1],
        encoder_hidden_dim=32,
        d_model=32,
        decoder_in_channels=[32, 32],
        num_feature_levels=2,
        decoder_n_points=[6, 6],
        decoder_layers=2,
        num_queries=80,  # every anchor, so that rounding cannot change which are chosen
    )
    model = transformers.DFineForObjectDetection(config)
    for head in model.class_embed:
        head.bias.data = torch.tensor([-10.0, 10.0])
    model.save_pretrained(folder)
    transformers.RTDetrImageProcessor(size={"height": 128, "width": 128}).save_pretrained(folder)
    return folder


def test_the_default_detectors_architecture_runs(cli, tmp_path, clip, detector_folder):
    assert cli.json("index", tmp_path / "g", clip[0], "--detector", detector_folder)["added"] > 0
    found = cli.json(
        "detect",
        clip[0],
        "--frame",
        3,
        "--detector",
        detector_folder,
        "--sheet",
        tmp_path / "s.png",
    )
    lefts = [person["box"][0] for person in found]
    assert lefts == sorted(lefts) != []
    assert len(found) == 80  # the 8×8 and 4×4 anchors, each 5% or 10% of the frame
    assert found[0]["box"][::2] == pytest.approx([15, 20], abs=3)
    search = "search", clip[0], "--frame", 3, "--in", tmp_path / "g"
    picked = cli.json(*search, "--pick", 1, "--detector", detector_folder)
    assert picked == cli.json(*search, "--box", str(found[0]["box"]))
    assert "Cannot load the detector" in cli.error(
        "index", tmp_path / "g", clip[0], "--detector", tmp_path
    )


def test_a_still_scene_is_looked_at_once(monkeypatch):
    looks = []
    monkeypatch.setattr(Detector, "__call__", lambda self, pixels: looks.append(pixels))
    pictures = [np.asarray(footage.picture_at(1 if index < 40 else 2)) for index in range(50)]
    frames = [Frame(index + 1, index / 25, picture.view) for index, picture in enumerate(pictures)]
    assert [frame.number for frame, _ in Detector().detect(frames)] == list(range(1, 50, 5))
    assert len(looks) == 2


def test_a_title_that_is_not_utf8_does_no_harm(tmp_path):
    video = footage.write_video(tmp_path / "a.avi", metadata={"title": "entr#e"})
    expected = len(list(VideoFile(video).frames()))
    content = video.read_bytes()
    assert b"entr#e" in content
    video.write_bytes(content.replace(b"entr#e", "entrée".encode("latin-1")))
    assert len(list(VideoFile(video).frames())) == expected


@pytest.mark.parametrize(
    ("header", "culprit"), [("frame,id,x1,y1,x2,y2", "x2"), ("id,frame,left,top,w,h", "id")]
)
def test_a_header_that_shows_other_columns_is_refused(tmp_path, header, culprit):
    (path := tmp_path / "boxes.csv").write_text(f"{header}\n1,1,10,20,40,80\n")
    with pytest.raises(PasserbyError, match=f"line 1 has '{culprit}' as column"):
        MotFile(path)
    path.write_text("frame,id,bb_left,bb_top,w,h,conf,note\n1,1,10,20,40,80,1,checked\n")
    assert MotFile(path).last_frame == 1
