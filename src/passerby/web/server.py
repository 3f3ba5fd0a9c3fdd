"""Running the page on loopback."""

import os
import secrets
import socket
from urllib.parse import quote

import uvicorn
from PIL import Image

from passerby.core.errors import PasserbyError
from passerby.core.progress import log
from passerby.gallery.gallery import Gallery
from passerby.web.api import make_app

LOOPBACK = "127.0.0.1"


def run(gallery: Gallery, port: int, no_token: bool) -> None:
    token = None if no_token else os.environ.get("PASSERBY_TOKEN") or secrets.token_urlsafe(24)
    if token and not (token.isascii() and token.isprintable() and " " not in token):
        raise PasserbyError("PASSERBY_TOKEN must be ASCII with no spaces, to fit in a header.")
    with gallery.transactions.reading() as settings:
        gallery.transactions.check_model(settings)
    try:
        listener = socket.create_server((LOOPBACK, port))
    except OSError as error:
        raise PasserbyError(
            f"Cannot listen on port {port} ({os.strerror(error.errno or 0)}): give another --port."
        ) from error
    # Inherited by each connection. Without it, every small answer waits 40 ms for an ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    # Compile and import now, not during the first search.
    gallery.embedder.embed(Image.new("RGB", (1, 1)))
    gallery.link([], min_score=0)
    # After "#", the token stays in the browser: it reaches no log and no Referer.
    fragment = f"#token={quote(token, safe='')}" if token else ""
    print(f"http://{LOOPBACK}:{listener.getsockname()[1]}/{fragment}", flush=True)
    log.info("Open that address in a browser. Ctrl-C stops the server.")
    config = uvicorn.Config(
        make_app(gallery, token), log_level="warning", proxy_headers=False, server_header=False
    )
    uvicorn.Server(config).run([listener])
