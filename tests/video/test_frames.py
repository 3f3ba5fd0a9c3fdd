from datetime import UTC, datetime
from fractions import Fraction

import av
import footage
import numpy as np
import pytest
from PIL import Image

from passerby import PasserbyError
from passerby.core.boxes import cut
from passerby.datasets.drawn import draw_crop
from passerby.video import frame as frame_module
from passerby.video.frames import Frame, FrameFolder, VideoFile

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
    assert "creation time" in video.start_from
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


def one_frame(path, picture, *arguments, **options):
    [frame] = VideoFile(footage.write_video(path, [picture], *arguments, **options)).frames()
    return frame


def differs(pixels, picture):
    return np.abs(pixels - np.array(picture, int)).mean()


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("rotation", [0, 90, 180, -90])
def test_every_orientation_with_non_square_pixels(tmp_path, rotation, mirrored):
    stored = footage.picture_at(3)
    shown = stored.resize((600, 240)).rotate(rotation, expand=True)
    shown = shown.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if mirrored else shown
    path = tmp_path / "a.mp4"
    frame = one_frame(path, stored, rotation=rotation, mirrored=mirrored, aspect=Fraction(3, 2))
    assert frame.size == shown.size[::-1]
    assert frame.stretch == ((1, 1.5) if rotation % 180 else (1.5, 1))
    assert differs(frame.resized(60, 90), shown.resize((90, 60), Image.Resampling.BOX)) < 3
    assert differs(frame.crop((20, 30, 99, 150)), shown.crop((20, 30, 119, 180))) < 6
    assert differs(frame.pixels, shown) < 3
    [old] = VideoFile(path, format_1=True).frames()
    with av.open(path) as container:
        [decoded] = container.decode(video=0)
    turned = np.rot90(decoded.to_ndarray(format="rgb24"), round(decoded.rotation / 90))
    assert np.array_equal(old.pixels, turned)


def test_a_large_frame_is_cropped_and_resized_without_converting_it(tmp_path, monkeypatch):
    noise = np.random.default_rng(0).integers(0, 256, (1080, 1920, 3), np.uint8)
    path = footage.write_video(tmp_path / "a.mkv", [Image.fromarray(noise)], "ffv1")
    [frame], [whole] = VideoFile(path).frames(), VideoFile(path).frames()
    expected = whole.pixels
    monkeypatch.setattr(frame_module.DecodedFrame, "pixels", None)
    for box in ((3.4, 5, 77, 131), (-9, -9, 50, 51), (1900, 1001, 90, 200), (2000, 5, 9, 9)):
        assert np.array_equal(frame.crop(box), cut(expected, box))
    for small in (frame.resized(108, 192), Frame.of(1, 0, noise).resized(108, 192)):
        assert small.shape == (108, 192, 3)
        assert small.std() < 12  # picking pixels would leave it at 50 or more


@pytest.mark.parametrize(
    ("size", "tag", "planes"),
    [
        ((1280, 720), 2, (149, 84, 60)),  # untagged, so BT.709
        ((720, 576), 2, (130, 92, 63)),  # untagged, so BT.601
        ((1280, 720), 6, (130, 92, 63)),
        ((64, 64), 8, (121, 196, 115)),  # YCgCo
    ],
)
def test_the_colour_matrix(tmp_path, size, tag, planes):
    width, height = size
    samples = np.broadcast_to(np.uint8(planes)[:, None, None], (3, height, width)).copy()
    with av.open(tmp_path / "a.mkv", "w") as container:
        stream = container.add_stream("ffv1", 10, width=width, height=height, pix_fmt="yuv444p")
        frame = av.VideoFrame.from_ndarray(samples, "yuv444p")
        stream.codec_context.colorspace = frame.colorspace = tag
        container.mux([*stream.encode(frame), *stream.encode()])
    [frame] = VideoFile(tmp_path / "a.mkv").frames()
    for pixels in (frame.pixels, frame.resized(8, 8)):
        assert np.abs(pixels - np.array([30, 200, 60])).max() <= 4


def test_a_folder_from_a_time_and_by_number(tmp_path):
    for number in range(1, 6):
        Image.new("RGB", (8, 4), (number, 0, 0)).save(tmp_path / f"{number}.png")
    folder = FrameFolder(tmp_path, 2)
    assert [(f.number, f.seconds) for f in folder.frames(1.5)] == [(4, 1.5), (5, 2)]
    assert [f.pixels[0, 0, 0] for f in folder.numbered([5, 0, 2, 9])] == [2, 5]
    with pytest.raises(PasserbyError, match="fps is 0"):
        FrameFolder(tmp_path, 0)
