# ruff: noqa: F811
import logging
import re
import shutil
import signal
import socket
import subprocess
import threading
import time
import traceback
from contextlib import contextmanager, suppress
from itertools import islice, pairwise

import av
import numpy as np
import pytest
from cameras import PASSWORD, PATIENCE, RtspServer, rtsp_server, wait_until  # noqa: F401
from PIL import Image

from passerby.core.errors import PasserbyError
from passerby.core.stopping import Stop, stop_on_signals
from passerby.video import streams
from passerby.video.streams import LiveCamera


def counter(number):
    """A picture that shows its number in binary stripes."""
    bits = np.array([255 * (number >> bit & 1) for bit in range(10)], np.uint8)
    return Image.fromarray(np.tile(bits.repeat(16), (64, 1))).convert("RGB")


def shown(frame):
    return sum(int(frame.pixels[32, 16 * bit + 8, 0] > 127) << bit for bit in range(10))


@pytest.fixture
def stop():
    """Ends a test that would otherwise wait for frames for ever."""
    stop = Stop()
    timer = threading.Timer(PATIENCE, stop.request)
    timer.start()
    yield stop
    timer.cancel()


def failure(url, **options):
    with pytest.raises(PasserbyError) as raised, LiveCamera(url, **options):
        pass
    assert raised.value.__context__ is None
    assert "s3c" not in "".join(traceback.format_exception(raised.value, limit=0))
    return str(raised.value)


@contextmanager
def answering(reply):
    """A server on loopback that gives `reply(method)` to each request, and counts its callers."""
    callers = []

    def serve():
        with suppress(OSError):
            while True:
                callers.append(listener.accept()[0])
                while request := callers[-1].recv(4096).decode():
                    sequence = re.search(r"CSeq: \d+", request)[0]
                    if answer := reply(request.split()[0]):
                        callers[-1].sendall(
                            answer.replace("\r\n", f"\r\n{sequence}\r\n", 1).encode()
                        )

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield f"127.0.0.1:{listener.getsockname()[1]}", callers
        listener.shutdown(socket.SHUT_RDWR)
    for caller in callers:
        caller.close()


@pytest.mark.parametrize(("codec", "b_frames"), [("libx264", 0), ("libx264", 2), ("mpeg4", 0)])
def test_frames_come_in_order_with_the_times_of_their_filming(rtsp_server, stop, codec, b_frames):
    with (
        rtsp_server.publishing("door", counter, codec, b_frames) as publisher,
        LiveCamera(rtsp_server.url(), stop) as camera,
    ):
        frames = list(islice(camera.frames(), 15))
    assert camera.name == f"rtsp://127.0.0.1:{rtsp_server.port}/door"
    assert len(frames) == 15
    assert all(a.seconds < b.seconds and a.number < b.number for a, b in pairwise(frames))
    for frame in frames[5:]:  # any before the first key frame are grey
        assert camera.start + frame.seconds == pytest.approx(publisher.filmed[shown(frame)], abs=1)


@pytest.mark.slow
def test_it_goes_on_after_the_server_restarts(tmp_path, stop, caplog):
    server = RtspServer(tmp_path)
    camera = LiveCamera(server.url(), stop)
    try:
        with server, server.publishing(picture=counter):
            frames = camera.__enter__().frames()
            before = next(frames)
        time.sleep(2)
        with server, server.publishing(picture=lambda n: counter(n + 512)) as publisher:
            after = next(frame for frame in frames if shown(frame) >= 512)
    finally:
        camera.__exit__()
    assert after.seconds > before.seconds + 2
    assert camera.start + after.seconds == pytest.approx(
        publisher.filmed[shown(after) - 512], abs=1
    )
    assert camera.reconnections == 1
    assert "Lost rtsp://127.0.0.1" in caplog.text
    assert "s3c" not in caplog.text


def test_a_silent_camera_is_called_again(rtsp_server, stop, caplog):
    with (
        rtsp_server.publishing(picture=counter) as publisher,
        LiveCamera(rtsp_server.url(), stop, timeout=3) as camera,
    ):
        publisher.is_silent = True
        wait_until(lambda: "it sent nothing for 3 s" in caplog.text)
        publisher.is_silent, resumed = False, len(publisher.filmed)
        assert any(shown(frame) > resumed for frame in camera.frames())
        assert camera.reconnections


def test_a_slow_reader_gets_recent_frames(rtsp_server, stop, monkeypatch):
    monkeypatch.setattr(streams, "LAG", 0.3)
    with rtsp_server.publishing(picture=counter), LiveCamera(rtsp_server.url(), stop) as camera:
        frames = camera.frames()
        first = next(frames)
        time.sleep(2)
        later = next(frames)
    assert later.seconds - first.seconds > 1
    assert camera.dropped >= later.number - first.number - 1 > 5


def test_ctrl_c_ends_the_frames_and_leaves_no_thread(rtsp_server):
    with (
        rtsp_server.publishing(picture=counter) as publisher,
        stop_on_signals() as stop,
        LiveCamera(rtsp_server.url(), stop, timeout=3600) as camera,
    ):
        publisher.is_silent = True
        threading.Timer(0.5, signal.raise_signal, [signal.SIGINT]).start()
        assert list(camera.frames())
        wait_until(lambda: not {"camera", "relay"} & {t.name for t in threading.enumerate()})


def test_a_first_connection_that_fails_is_explained_without_the_password(
    rtsp_server, caplog, capfd
):
    caplog.set_level(1)
    av.logging.set_level(av.logging.TRACE)
    try:
        assert "no stream at that path" in failure(rtsp_server.url("yard?password=s3c"))
        assert "user name or password" in failure(rtsp_server.url(password="s3c/wrong"))
    finally:
        av.logging.set_level(None)
    assert "s3c" not in caplog.text + "".join(capfd.readouterr())
    assert not [r for r in caplog.records if r.levelno > logging.INFO]


def test_a_closed_port_and_a_mute_one():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"rtsp://u:{PASSWORD}@127.0.0.1:{closed.getsockname()[1]}/door"
        assert "refused the connection" in failure(url)
    with answering(lambda method: None) as (mute, _):
        assert "sent nothing for 0.3 s" in failure(f"rtsp://u:s3c@{mute}/door", timeout=0.3)


@pytest.mark.parametrize("step", ["OPTIONS", "DESCRIBE", "SETUP", "PLAY"])
def test_a_redirect_is_never_followed(step):
    sdp = "v=0\r\nm=video 0 RTP/AVP 96\r\na=rtpmap:96 H264/90000\r\na=control:track\r\n"
    usual = {
        "DESCRIBE": f"Content-Length: {len(sdp)}\r\n\r\n{sdp}",
        "SETUP": "Session: 1\r\nTransport: RTP/AVP/TCP;unicast;interleaved=0-1\r\n\r\n",
    }
    asked = []

    def reply(method):
        asked.append(method)
        if method == step:
            return f"RTSP/1.0 302 Moved\r\nLOCATION: rtsp://{elsewhere}/door\r\n\r\n"
        return "RTSP/1.0 200 OK\r\n" + usual.get(method, "\r\n")

    with answering(lambda method: None) as (elsewhere, callers), answering(reply) as (named, _):
        message = failure(f"rtsp://u:s3c@{named}/door")
    assert step in asked
    assert not callers
    assert "redirects" in message or step == "PLAY"


def test_tls_and_digest(tmp_path, stop, monkeypatch):
    if shutil.which("openssl") is None:
        pytest.skip("no openssl to make a certificate")
    make = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=door "
        "-addext subjectAltName=IP:127.0.0.1 -keyout server.key -out server.crt"
    )
    subprocess.run(make.split(), cwd=tmp_path, check=True, capture_output=True)
    server = RtspServer(tmp_path, rtspEncryption="optional", rtspAuthMethods=["digest"])
    url = server.url().replace("rtsp:", "rtsps:").replace(f":{server.port}", f":{server.tls_port}")
    with server, server.publishing(picture=counter):
        assert "certificate is not trusted" in failure(url)
        with LiveCamera(url, stop, verify=False) as camera:
            assert next(camera.frames()).size == (64, 160)
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "server.crt"))
        with LiveCamera(url, stop) as camera:
            assert next(camera.frames()).size == (64, 160)
