"""The JSON API. It takes ids and uploaded bytes, never a path."""

import io
import threading
from base64 import b64encode
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec
import numpy as np
from PIL import Image
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, JSONResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp

from passerby.core.boxes import cut_query
from passerby.core.errors import PasserbyError, StorageError
from passerby.core.images import Pixels, load_crop, open_picture
from passerby.gallery.gallery import Gallery
from passerby.web.guard import Guard

Body = TypeVar("Body")

MAX_REQUEST_BYTES = 32_000_000
STATIC = Path(__file__).with_name("static")
# Types are stated, as Python takes its guesses from the Windows registry, which often calls
# scripts text/plain. A browser then refuses to run them.
PAGES = {
    "/": ("index.html", "text/html"),
    "/page.js": ("page.js", "text/javascript"),
    "/picker.js": ("picker.js", "text/javascript"),
    "/page.css": ("page.css", "text/css"),
}
DECODING = threading.BoundedSemaphore(2)  # a picture at the pixel limit takes about 600 MB

Ids = Annotated[list[int], msgspec.Meta(max_length=1000)]


class Upload(msgspec.Struct, forbid_unknown_fields=True):
    data: bytes  # base64 in JSON
    box: tuple[float, float, float, float] | None = None


class Search(msgspec.Struct, forbid_unknown_fields=True):
    images: Annotated[list[Upload], msgspec.Meta(max_length=16)] = []
    sightings: Ids = []
    reject: Ids = []
    cameras: Annotated[list[str], msgspec.Meta(max_length=1000)] = []
    since: str | None = None
    until: str | None = None
    top: Annotated[int, msgspec.Meta(ge=1, le=200)] = 20


class Forget(msgspec.Struct, forbid_unknown_fields=True):
    sightings: Ids


def make_app(gallery: Gallery, token: str | None) -> ASGIApp:
    def describe(request: Request) -> Response:
        counts = gallery.cameras()
        cameras = [{"camera": name, "sightings": count} for name, count in counts.items()]
        return JSONResponse({"sightings": sum(counts.values()), "cameras": cameras})

    def crop(upload: Upload) -> Pixels:
        with DECODING:
            picture = np.asarray(open_picture(upload.data))
            chosen = cut_query(picture, upload.box) if upload.box else picture
            return load_crop(chosen, gallery.embedder.manifest.input_size)

    def search(query: Search) -> dict[str, Any]:
        matches = gallery.search(
            [*map(crop, query.images)],
            query.top,
            sighting=query.sightings,
            reject=query.reject,
            camera=query.cameras or None,
            since=query.since,
            until=query.until,
        )
        people = (
            gallery.link([match.id for match in matches])
            if gallery.embedder.manifest.calibration
            else []
        )
        person = {sighting.id: n for n, group in enumerate(people, start=1) for sighting in group}
        return {
            "matches": [
                match.as_dict()
                | {
                    "person": person.get(match.id),
                    "thumbnail": match.thumbnail and b64encode(match.thumbnail).decode(),
                }
                for match in matches
            ]
        }

    def forget(erasure: Forget) -> dict[str, Any]:
        return {"erased": gallery.forget(erasure.sightings)}

    def frame(request: Request) -> Response:
        encoded = io.BytesIO()
        with DECODING:
            Image.fromarray(gallery.frame(request.path_params["id"])).save(
                encoded, "JPEG", quality=92
            )
        return Response(encoded.getvalue(), media_type="image/jpeg")

    routes = [
        *(
            Route(path, FileResponse(STATIC / name, media_type=kind))
            for path, (name, kind) in PAGES.items()
        ),
        Route("/api/gallery", describe),
        Route("/api/search", _taking(Search, search), methods=["POST"]),
        Route("/api/forget", _taking(Forget, forget), methods=["POST"]),
        Route("/api/sightings/{id:int}/frame", frame),
    ]
    app = Starlette(
        routes=routes, exception_handlers={PasserbyError: _error, HTTPException: _error}
    )
    return Guard(app, token, public=set(PAGES))


def _taking(
    kind: type[Body], handle: Callable[[Body], dict[str, Any]]
) -> Callable[[Request], Awaitable[Response]]:
    async def endpoint(request: Request) -> Response:
        too_large = HTTPException(413, f"A request may have {MAX_REQUEST_BYTES:,} bytes at most.")
        if int(request.headers.get("content-length", 0)) > MAX_REQUEST_BYTES:
            raise too_large
        body = bytearray()
        async for chunk in request.stream():
            body += chunk
            if len(body) > MAX_REQUEST_BYTES:
                raise too_large
        try:
            parsed = msgspec.json.decode(body, type=kind)
        except (msgspec.MsgspecError, UnicodeError, RecursionError) as error:
            raise HTTPException(400, f"The request is not the JSON expected: {error}.") from error
        return JSONResponse(await run_in_threadpool(handle, parsed))

    return endpoint


def _error(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return JSONResponse({"error": error.detail}, error.status_code)
    return JSONResponse({"error": str(error)}, 503 if isinstance(error, StorageError) else 400)
