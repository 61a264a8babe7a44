"""Letting in only the browser that was given the address."""

import secrets

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_REQUEST_BYTES = 10**6
_REFUSED = (
    '<!doctype html><meta name="color-scheme" content="dark light"><title>VOCAL</title>'
    "<h1>This address does not open the page</h1><p>{}.</p><p>All answers that you gave are saved.</p>"
)
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class Guard:
    """The secret keeps out this machine's other users, Host a rebound name, and Origin other sites."""

    def __init__(self, app: ASGIApp, secret: str) -> None:
        self._app, self._secret = app, secret.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                for name, value in _HEADERS.items():
                    MutableHeaders(scope=message).setdefault(name, value)
            await send(message)

        if refusal := self._refusal(scope):
            status, cause = refusal
            if "text/html" in Headers(scope=scope).get("accept", ""):  # a tab that was reloaded
                reply: Response = HTMLResponse(_REFUSED.format(cause[0].upper() + cause[1:]), status)
            else:
                reply = JSONResponse({"error": cause}, status)
            await reply(scope, receive, with_headers)
        else:
            await self._app({**scope, "root_path": f"/{self._secret.decode()}"}, receive, with_headers)

    def _refusal(self, scope: Scope) -> tuple[int, str] | None:
        headers = Headers(scope=scope)
        host, length = headers.get("host", ""), headers.get("content-length", "0")
        if host.partition(":")[0] not in (
            "127.0.0.1",
            "localhost",
        ):  # any port, for the sake of an SSH tunnel
            return 403, "this server answers only at 127.0.0.1 and localhost"
        if headers.get("origin", f"http://{host}") != f"http://{host}":
            return 403, "this server answers only its own page"
        if not secrets.compare_digest(
            f"{scope['path']}/".split("/")[1].encode(errors="replace"), self._secret
        ):
            return 403, "open the whole address that `vocal teach` printed; it changes with each start"
        if "transfer-encoding" in headers:
            return 411, "a request must state its length"
        if not length.isdecimal() or int(length) > MAX_REQUEST_BYTES:
            return 413, f"a request has at most {MAX_REQUEST_BYTES // 10**6} MB"
        return None
