"""The page's files and the API's operations, as HTTP routes."""

import re
from collections.abc import AsyncIterator, Generator
from pathlib import Path
from typing import Any, get_type_hints

import msgspec
from starlette.applications import Starlette
from starlette.concurrency import iterate_in_threadpool, run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, JSONResponse, Response, StreamingResponse
from starlette.routing import Route

from passerby.core.errors import PasserbyError, StorageError
from passerby.gallery.gallery import Gallery
from passerby.gallery.marking import UnknownPersonError
from passerby.web.guard import Guard
from passerby.web.openapi import GALLERY_HEADER, JSON, describe
from passerby.web.operations import Operation, Operations

MAX_REQUEST_BYTES = 32_000_000
STATIC = Path(__file__).with_name("static")
# Types are stated, as Python takes its guesses from the Windows registry, which often calls
# scripts text/plain. A browser then refuses to run them.
TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css"}
STATUSES: dict[type, int] = {StorageError: 503, UnknownPersonError: 404}


def make_app(gallery: Gallery, token: str | None) -> Guard:
    operations = Operations(gallery)
    files = {
        f"/{f.name}".removesuffix("index.html"): f for f in STATIC.iterdir() if f.suffix in TYPES
    }
    routes = [
        *(Route(path, FileResponse(f, media_type=TYPES[f.suffix])) for path, f in files.items()),
        Route("/openapi.json", JSONResponse(describe(operations.table()))),
        *(_route(operation, operations.gallery_id) for operation in operations.table()),
    ]
    app = Starlette(
        routes=routes, exception_handlers={PasserbyError: _error, HTTPException: _error}
    )
    return Guard(app, token, public={*files, "/openapi.json"})


def _route(operation: Operation, gallery_id: str) -> Route:
    kind = get_type_hints(operation.handler).get("body")

    async def endpoint(request: Request) -> Response:
        if request.headers.get(GALLERY_HEADER, gallery_id) != gallery_id:
            raise HTTPException(
                409, "Another gallery is served here now, so nothing was done. Reload the page."
            )
        body = {"body": await _body(request, kind)} if kind else {}
        answer = await run_in_threadpool(operation.handler, **request.path_params, **body)
        if isinstance(answer, Generator):
            # Made before the status is sent, so that a source that is gone gets its error.
            first = await run_in_threadpool(next, answer)
            return StreamingResponse(_streamed(first, answer), media_type=operation.media_type)
        content = msgspec.json.encode(answer) if operation.media_type == JSON else answer
        return Response(content, media_type=operation.media_type)

    return Route(operation.path.replace("{id}", "{id:int}"), endpoint, methods=[operation.method])


async def _streamed(first: bytes, rest: Generator[bytes, None, None]) -> AsyncIterator[bytes]:
    try:
        yield first
        async for part in iterate_in_threadpool(rest):
            yield part
    finally:  # a viewer who leaves must not keep the source open
        rest.close()


async def _body(request: Request, kind: Any) -> Any:
    too_large = HTTPException(413, f"A request may have {MAX_REQUEST_BYTES:,} bytes at most.")
    if int(request.headers.get("content-length", 0)) > MAX_REQUEST_BYTES:
        raise too_large
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_REQUEST_BYTES:
            raise too_large
    try:
        return msgspec.json.decode(body, type=kind)
    except msgspec.ValidationError as error:
        cause = re.sub(r"(.*) - at `\$\.?(.*)`", r"\2 is wrong. \1", str(error)).replace("`", "")
        raise HTTPException(400, f"{cause}. /openapi.json says what to send.") from error
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise HTTPException(400, "The request is not JSON: send one JSON object.") from error


def _error(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return JSONResponse({"error": error.detail}, error.status_code)
    return JSONResponse({"error": str(error)}, STATUSES.get(type(error), 400))
