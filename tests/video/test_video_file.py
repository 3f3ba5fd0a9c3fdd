"""One clock for every container, and starting anywhere in a video."""

import av
import footage
import numpy as np
import pytest
from PIL import Image

from passerby import PasserbyError
from passerby.video import container, video_file
from passerby.video.clock import Clock
from passerby.video.frames import VideoFile

PICTURES = [footage.picture_at(frame).resize((96, 64)) for frame in range(1, 71)]
X264 = "libx264", {"g": "10", "x264-params": "b-adapt=0:scenecut=0:threads=1"}
NO_B = "libx264", {"g": "10", "bf": "0", "threads": "1"}
OPEN_GOP = "libx264", {"g": "10", "x264-params": "b-adapt=0:scenecut=0:open-gop=1:threads=1"}
X265_PARAMS = "keyint=10:log-level=0:pools=none"
X265 = "libx265", {"preset": "ultrafast", "x265-params": X265_PARAMS}
MPEG4, MPEG2 = ("mpeg4", {"bf": "2"}), ("mpeg2video", {"bf": "2"})
SUFFIXES = ["mp4", "mkv", "avi", "asf", "ts", "flv"]
PAUSED = [*range(30), *range(60, 100)]


def write(path, encoder=X264, pictures=PICTURES, **more):
    return footage.write_video(path, pictures, encoder[0], options=encoder[1], **more)


def described(frames):
    return [(frame.number, frame.seconds, hash(frame.pixels.tobytes())) for frame in frames]


def assert_starts_anywhere(video):
    whole = described(video.frames())
    for _, seconds, pixels in whole[::-17]:
        assert described(video.frames(seconds)) == [f for f in whole if f[1] >= seconds]
        assert hash(video.frame_at(seconds).tobytes()) == pixels
    assert described(video.numbered([45, 2, 999, 0, 44, len(whole)])) == [
        whole[index] for index in (1, 43, 44, -1)
    ]


@pytest.mark.parametrize(
    ("suffix", "encoder"),
    [
        *((suffix, X264) for suffix in SUFFIXES),
        *[("avi", NO_B), ("mkv", OPEN_GOP), ("mp4", X265), ("avi", MPEG4), ("asf", MPEG4)],
        *[("mpg", MPEG2), ("wmv", ("wmv2", {}))],
    ],
)
def test_times_follow_a_pause_from_wherever_reading_starts(tmp_path, suffix, encoder):
    video = VideoFile(write(tmp_path / f"a.{suffix}", encoder, times=PAUSED), fps=50)
    assert [frame.seconds * 10 for frame in video.frames()] == pytest.approx(PAUSED, abs=0.01)
    assert (video.duration, video.damage) == (pytest.approx(10, abs=0.11), None)
    assert_starts_anywhere(video)


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize(("first", "sound"), [(0, 12), (300, 0), (30, 15)])
def test_longer_sound_and_a_late_start_are_not_damage(tmp_path, suffix, first, sound):
    video = VideoFile(write(tmp_path / f"a.{suffix}", times=range(first, first + 70), sound=sound))
    assert [frame.seconds * 10 for frame in video.frames()] == pytest.approx(range(70), abs=0.01)
    assert video.damage is None
    if suffix != "avi" or not first:  # its muxer pads a late start with empty frames
        assert video.duration == pytest.approx(7, abs=0.11)


@pytest.mark.parametrize(("suffix", "first"), [("mkv", 300), ("avi", 300), ("flv", 0)])
def test_a_cut_is_damage_despite_a_late_start(tmp_path, suffix, first):
    path = write(tmp_path / f"a.{suffix}", times=range(first, first + 70))
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    video = VideoFile(path)
    assert 0 < len(list(video.frames())) < 60
    assert "cut off" in video.damage


@pytest.mark.parametrize(
    ("suffix", "encoder"), [("h264", X264), ("h264", NO_B), ("hevc", X265), ("m2v", MPEG2)]
)
def test_a_raw_stream_has_the_rate_that_it_declares_or_is_given(tmp_path, suffix, encoder):
    path = write(tmp_path / f"a.{suffix}", encoder)
    for fps, rate in ((None, 10), (4, 4)):
        video = VideoFile(path, fps)
        assert [frame.seconds * rate for frame in video.frames()] == pytest.approx(range(70))
        assert video.start == pytest.approx(path.stat().st_mtime - 70 / rate, abs=0.01)
    assert_starts_anywhere(video)


@pytest.mark.parametrize("suffix", ["hevc", "mjpeg"])
def test_a_raw_stream_without_a_rate_is_not_guessed(tmp_path, suffix):
    options = {"preset": "ultrafast", "x265-params": f"{X265_PARAMS}:vui-timing-info=0"}
    path = tmp_path / f"a.{suffix}"
    if suffix == "hevc":
        write(path, ("libx265", options), PICTURES[:5])
    else:
        write(path, ("mjpeg", {}), PICTURES[:5], pixels="yuvj420p")
    with pytest.raises(PasserbyError, match="--fps"):
        list(VideoFile(path).frames())
    assert [frame.number for frame in VideoFile(path).numbered([3])] == [3]
    assert [frame.seconds for frame in VideoFile(path, 2).frames()] == [0, 0.5, 1, 1.5, 2]


def test_a_copy_from_avi_keeps_its_times(tmp_path):
    with av.open(write(tmp_path / "a.avi")) as source, av.open(tmp_path / "a.mkv", "w") as copy:
        stream = copy.add_stream_from_template(source.streams.video[0])
        for packet in filter(lambda packet: packet.size, source.demux()):
            packet.pts, packet.stream = packet.dts, stream
            copy.mux(packet)
    times = [frame.seconds * 10 for frame in VideoFile(tmp_path / "a.mkv").frames()]
    assert times == pytest.approx(range(70), abs=0.01)


def test_a_clock_reset_and_a_start_between_key_frames(tmp_path):
    content = write(tmp_path / "a.ts", NO_B).read_bytes()
    (tmp_path / "b.ts").write_bytes(content[188 * 12 :] + content)
    video = VideoFile(tmp_path / "b.ts")
    assert [frame.seconds * 10 for frame in video.frames()] == pytest.approx(range(130))
    assert_starts_anywhere(video)


def test_repeated_timestamps_do_not_add_up():
    clock = Clock(rate=10)
    times = [clock.tick(stamp) for stamp in (5, 5, 5.2, 5.2, 5.4, None, 1e6, 1e6 + 2)]
    assert times == pytest.approx([0, 0.03, 0.2, 0.23, 0.4, 0.5, 0.6, 2.6])


@pytest.mark.parametrize(("damaged", "most"), [(False, 11), (True, 70)])
def test_frames_before_the_key_frame_are_not_decoded(tmp_path, monkeypatch, damaged, most):
    made, make = [], VideoFile._frame
    monkeypatch.setattr(VideoFile, "_frame", lambda *given: made.append(1) or make(*given))
    video = VideoFile(write(tmp_path / "a.mp4", NO_B), damaged=damaged)
    for frames in (lambda: video.frames(6.9), lambda: video.numbered([70])):
        made.clear()
        assert [frame.number for frame in frames()] == [70]
        assert most - 11 < len(made) <= most


@pytest.mark.parametrize("suffix", ["mp4", "avi"])
def test_numbers_hold_after_a_frame_that_does_not_decode(tmp_path, suffix):
    path = write(tmp_path / f"a.{suffix}", NO_B)
    with av.open(path) as source:
        lost = bytes(list(source.demux())[25])
    path.write_bytes(path.read_bytes().replace(lost, b"\xff" * len(lost)))
    video = VideoFile(path)
    assert (len(list(video.frames())), video.damage) == (69, "some of its frames cannot be decoded")
    assert_starts_anywhere(video)


def test_numbers_hold_after_packets_are_lost_from_an_avi(tmp_path):
    path = write(tmp_path / "a.avi", NO_B)
    with av.open(path) as source:
        key = list(source.demux())[20].pos - 8  # its chunk's header
    content = path.read_bytes()
    path.write_bytes(content[:key] + bytes(8) + content[key + 8 :])
    assert len(list(VideoFile(path).frames())) < 70
    assert_starts_anywhere(VideoFile(path))


def test_the_pixel_limit_holds_when_the_size_changes(tmp_path, monkeypatch):
    monkeypatch.setattr(video_file, "MAX_PIXELS", 100_000)
    monkeypatch.setitem(container.PIXEL_LIMIT, "max_pixels", "100000")
    parts = [[Image.new("RGB", (side, side))] * 30 for side in (64, 128, 640)]
    content = b"".join(write(tmp_path / "a.h264", NO_B, part).read_bytes() for part in parts)
    (tmp_path / "a.h264").write_bytes(content)
    video = VideoFile(tmp_path / "a.h264")
    assert np.unique([frame.size for frame in video.frames()]).tolist() == [64, 128]
    assert "pixels" in video.damage
