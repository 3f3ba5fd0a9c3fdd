from datetime import UTC, datetime

import av
import footage
import numpy as np
import pytest
from PIL import Image

from passerby.datasets.drawn import draw_crop
from passerby.video.frames import VideoFile

START = datetime(2026, 5, 1, 12, tzinfo=UTC)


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


def test_a_title_that_is_not_utf8_does_no_harm(tmp_path):
    video = footage.write_video(tmp_path / "a.avi", metadata={"title": "entr#e"})
    expected = len(list(VideoFile(video).frames()))
    content = video.read_bytes()
    assert b"entr#e" in content
    video.write_bytes(content.replace(b"entr#e", "entrée".encode("latin-1")))
    assert len(list(VideoFile(video).frames())) == expected
