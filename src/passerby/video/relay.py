"""The one connection to a live camera, lent to FFmpeg through a port on loopback.

FFmpeg follows an RTSP redirect to any host, and has no option against that. So it talks only to
this relay, which hangs up before a redirect reaches it. Hanging up is also the only way to end
one of PyAV's reads at once.
"""

import re
import selectors
import socket
import ssl
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from passerby.core.addresses import CameraAddress
from passerby.core.stopping import GLANCE

CHUNK = 65_536
LONGEST_HANDSHAKE = 65_536  # bytes
# FFmpeg drops every \r, and skips a binary packet (from a $) at the start of any line.
_REDIRECT = re.compile(rb"\n(?:\$.*)?location:", re.I | re.S)


class Relay:
    """Connects when it is made, and carries bytes until either side or `is_over` ends that."""

    def __init__(
        self, address: CameraAddress, timeout: float, verify: bool, is_over: Callable[[], bool]
    ) -> None:
        self.refusal: str | None = None
        self._timeout, self._is_over, self._closed = timeout, is_over, False
        self._camera = socket.create_connection((address.host, address.port), timeout)
        if address.encrypted:
            context = ssl.create_default_context()
            if not verify:
                context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
            self._camera = context.wrap_socket(self._camera, server_hostname=address.host)
        self.heard = time.monotonic()  # when the camera last sent anything
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port: int = self._listener.getsockname()[1]
        self._thread = threading.Thread(target=self._serve, name="relay", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closed = True
        self._thread.join()
        self._listener.close()

    def _serve(self) -> None:
        with self._camera, suppress(OSError):  # FFmpeg reports the lost connection
            self._listener.settimeout(self._timeout)
            with self._listener.accept()[0] as ffmpeg, selectors.DefaultSelector() as selector:
                ffmpeg.settimeout(self._timeout)
                self._camera.setblocking(False)  # TLS can be readable and yet have no data
                for side in (ffmpeg, self._camera):
                    selector.register(side, selectors.EVENT_READ)
                self._carry(ffmpeg, selector)

    def _carry(self, ffmpeg: socket.socket, selector: selectors.BaseSelector) -> None:
        replies, playing = b"", False
        while not (self._closed or self._is_over()):
            for key, _ in selector.select(GLANCE):
                is_request = key.fileobj is ffmpeg
                source, target = (ffmpeg, self._camera) if is_request else (self._camera, ffmpeg)
                try:
                    data = source.recv(CHUNK)
                except (BlockingIOError, ssl.SSLWantReadError):
                    continue
                if is_request:
                    playing |= data.startswith(b"PLAY ")  # from here on FFmpeg follows none
                elif not playing:
                    replies += data.replace(b"\r", b"")
                    if len(replies) > LONGEST_HANDSHAKE:
                        self.refusal = "it does not answer in RTSP. Check the port"
                    elif _REDIRECT.search(replies):
                        self.refusal = "it redirects to another address. Give that one instead"
                if self.refusal or not data:
                    return
                self.heard = self.heard if is_request else time.monotonic()
                target.sendall(data)
