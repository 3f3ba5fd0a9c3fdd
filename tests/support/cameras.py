"""A live camera on loopback: a real mediamtx, and drawn footage published to it.

Import the fixture into a test module with `from cameras import rtsp_server  # noqa: F401`.
"""

import itertools
import json
import shutil
import socket
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from fractions import Fraction

import av
import footage
import pytest

USER, PASSWORD = "viewer", "s3c@r#et!word"
PATIENCE = 60  # seconds, for a busy machine


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)


class RtspServer:
    """Anyone may publish, and reading needs the password. Only RTSP over TCP listens."""

    def __init__(self, folder, **settings):
        if shutil.which("mediamtx") is None:
            pytest.skip("no mediamtx on the PATH: install it from conda-forge")
        with socket.socket() as plain, socket.socket() as secure:
            for probe in (plain, secure):
                probe.bind(("127.0.0.1", 0))
            self.port, self.tls_port = plain.getsockname()[1], secure.getsockname()[1]
        others = "api", "metrics", "pprof", "playback", "rtmp", "hls", "webrtc", "srt"
        configuration = dict.fromkeys(others, False) | {
            "rtspTransports": ["tcp"],
            "rtspAddress": f"127.0.0.1:{self.port}",
            "rtspsAddress": f"127.0.0.1:{self.tls_port}",
            "readTimeout": f"{PATIENCE}s",
            "authInternalUsers": [
                {"user": "any", "permissions": [{"action": "publish"}]},
                {"user": USER, "pass": PASSWORD, "permissions": [{"action": "read"}]},
            ],
            "paths": {"all_others": {}},
        }
        self.folder = folder
        (folder / "mediamtx.yml").write_text(json.dumps(configuration | settings))

    def __enter__(self):
        log = self.folder / "log"
        with log.open("w") as output:
            self.process = subprocess.Popen(
                ["mediamtx", "mediamtx.yml"], cwd=self.folder, stdout=output, stderr=output
            )
        wait_until(lambda: self.process.poll() is not None or self._is_listening())
        assert self.process.poll() is None, log.read_text()
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    def _is_listening(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def url(self, path="door", password=PASSWORD):
        return f"rtsp://{USER}:{password}@127.0.0.1:{self.port}/{path}"

    @contextmanager
    def publishing(self, path="door", picture=None, codec="libx264", b_frames=0):
        """Film `picture(number)` in real time, by default the drawn walks over and over."""
        publisher = Publisher(f"rtsp://127.0.0.1:{self.port}/{path}", picture, codec, b_frames)
        publisher.start()
        try:
            wait_until(lambda: publisher.is_live or not publisher.is_alive())
            assert publisher.is_live
            yield publisher
        finally:
            publisher.is_over = True
            publisher.join()


class Publisher(threading.Thread):
    """`filmed[n]` is the time of frame n. While `is_silent`, it stays connected but mute."""

    def __init__(self, url, picture, codec, b_frames):
        super().__init__(daemon=True)
        self.url, self.codec, self.b_frames = url, codec, b_frames
        self.picture = picture or (lambda number: footage.picture_at(number % 70 + 1))
        self.filmed, self.is_live, self.is_silent, self.is_over = [], False, False, False

    def run(self):
        options = {"rtsp_transport": "tcp"}
        with suppress(av.FFmpegError), av.open(self.url, "w", "rtsp", None, options) as container:
            stream = container.add_stream(self.codec, footage.FPS)
            encoder = stream.codec_context
            encoder.width, encoder.height = self.picture(0).size
            encoder.gop_size, encoder.max_b_frames, encoder.thread_count = 5, self.b_frames, 1
            encoder.bit_rate = 1_000_000
            if self.codec in ("libx264", "libx265"):
                encoder.options = {"preset": "ultrafast", "tune": "zerolatency"}
            container.start_encoding()
            self.is_live, began = True, time.time()
            for number in itertools.takewhile(lambda _: not self.is_over, itertools.count()):
                self.filmed.append(began + number / footage.FPS)
                time.sleep(max(self.filmed[-1] - time.time(), 0))
                if not self.is_silent:
                    frame = av.VideoFrame.from_image(self.picture(number))
                    frame.pts, frame.time_base = number, Fraction(1, footage.FPS)
                    container.mux(stream.encode(frame))


@pytest.fixture
def rtsp_server(tmp_path_factory):
    with RtspServer(tmp_path_factory.mktemp("mediamtx")) as server:
        yield server
