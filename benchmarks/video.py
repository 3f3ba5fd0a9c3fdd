"""The `index` command on footage: its speed at each size, and its memory over an hour."""

import re
import subprocess
import sys
import tempfile
import time
from fractions import Fraction
from pathlib import Path
from uuid import uuid4

import av

from benchmarks.common import command, side_by_side
from passerby.video.frames import FrameFolder, VideoFile

HOUR = 3600


def encode(frames: FrameFolder, fps: int, path: Path, height: int) -> Path:
    """As a recorder would: H.264 without B-frames, at 4 Mbit/s for 1080 rows."""
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", fps, options={"preset": "superfast", "bf": "0"})
        stream.height, stream.width = height, height * 16 // 9
        stream.bit_rate = int(4e6 * (height / 1080) ** 2)
        for frame in frames.frames():
            picture = av.VideoFrame.from_ndarray(frame.pixels)
            picture.pts, picture.time_base = frame.number, Fraction(1, fps)
            container.mux(stream.encode(picture))
        container.mux(stream.encode())
    return path


def repeat(video: Path, copy: Path, times: int) -> None:
    with av.open(copy, "w") as output:
        stream, position = None, 0
        for _ in range(times):
            with av.open(video) as source:
                stream = stream or output.add_stream_from_template(source.streams.video[0])
                for packet in source.demux(video=0):
                    if packet.size:
                        packet.pts = packet.dts = position
                        packet.stream, position = stream, position + 1
                        output.mux(packet)


def speed(video: Path, folder: Path) -> None:
    length, frames = VideoFile(video).duration, VideoFile(video).frames
    times = side_by_side(
        {
            "index": lambda: command("index", folder / f"{uuid4()}.gallery", video),
            "decode": lambda: sum(1 for _ in frames()),
        }
    )
    print(
        f"{video.name}, {length:.1f} s: {times['index']:.1f} s, {length / times['index']:.1f}x "
        f"real time; decoding alone takes {times['decode'] / times['index']:.0%} of that"
    )


def memory(video: Path, folder: Path) -> None:
    repeat(
        video, longer := folder / f"hour{video.suffix}", int(HOUR / VideoFile(video).duration) + 1
    )
    words = [sys.executable, "-m", "passerby", "index", folder / "hour.gallery", longer]
    started, megabytes = time.monotonic(), []
    with subprocess.Popen(words) as process:
        while process.poll() is None:
            status = Path(f"/proc/{process.pid}/status").read_text()
            megabytes += [int(kb) // 1000 for kb in re.findall(r"VmRSS:\s+(\d+)", status)]
            time.sleep(0.2)
    sixths = [
        max(megabytes[len(megabytes) * n // 6 : len(megabytes) * (n + 1) // 6]) for n in range(6)
    ]
    print(f"An hour in {time.monotonic() - started:.0f} s; the most MB in each sixth: {sixths}")


def main(video: Path, frames: Path | None = None, fps: int = 30, hour: bool = False) -> None:
    """`frames` is a folder of 16:9 frames, to time at 1080p and 4K. `hour` repeats the video."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        speed(video, folder)
        for height in (1080, 2160) if frames else ():
            speed(encode(FrameFolder(frames, fps), fps, folder / f"{height}p.mp4", height), folder)
        if hour:
            memory(video, folder)
