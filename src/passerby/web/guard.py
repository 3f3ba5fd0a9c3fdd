"""What every request must pass: Host, Origin and token."""

import asyncio
import re
import secrets
from contextlib import suppress

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

# Any port, so that an SSH tunnel works. Another name could be a stranger's, pointed at loopback.
LOCAL_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", re.IGNORECASE)
DISCARD_SECONDS = 5  # for the rest of a refused request's body
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src blob: data:; "
        "media-src blob:; connect-src 'self'; base-uri 'none'; form-action 'none'; "
        "frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",  # an erased person must not live on in the browser's cache
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Guard:
    def __init__(self, app: ASGIApp, token: str | None, public: set[str]) -> None:
        self.app, self.token, self.public = app, token, public

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope) if scope["type"] == "http" else Headers()
        unread = "content-length" in headers or "transfer-encoding" in headers

        async def receiving() -> Message:
            nonlocal unread
            message = await receive()
            unread = message.get("more_body", False)
            return message

        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(HEADERS)
                # Closing on a client that is still sending resets the connection, and the client
                # never sees the answer. One that waits for leave to send has sent nothing.
                if "expect" not in headers:
                    with suppress(TimeoutError):
                        async with asyncio.timeout(DISCARD_SECONDS):
                            while unread:
                                await receiving()
            await send(message)

        refusal = self._refusal(scope) if scope["type"] == "http" else None
        await (refusal or self.app)(scope, receiving, with_headers)

    def _refusal(self, scope: Scope) -> JSONResponse | None:
        headers = Headers(scope=scope)
        host = headers.get("host", "")
        if not LOCAL_HOST.fullmatch(host):
            return JSONResponse({"error": "Use the address 127.0.0.1 or localhost."}, 403)
        if headers.get("origin", f"http://{host}") != f"http://{host}":
            return JSONResponse({"error": "Requests from other sites are refused."}, 403)
        given = headers.get("authorization", "").encode()
        if (
            self.token
            and scope["path"] not in self.public
            and not secrets.compare_digest(given, f"Bearer {self.token}".encode())
        ):
            message = "The token is missing or wrong: open the whole address that `serve` printed."
            return JSONResponse({"error": message}, 401, {"WWW-Authenticate": "Bearer"})
        return None
