"""Who may come in. These are patients' slides, so every request passes here first."""

import hmac
import re
import secrets

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_REQUEST_BYTES = 4 * 2**20
# Any port, since a tunnel may end on another. It is the name that DNS rebinding cannot fake.
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(?::(\d{1,5}))?", re.IGNORECASE)
# The hash is that of an empty <style>, which keeps OpenSeadragon from adding its own.
_POLICY = (
    "default-src 'none'; script-src 'self'; connect-src 'self'; img-src 'self' blob:; "
    "style-src 'self' 'sha256-47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU='; worker-src blob:; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
_HEADERS = {
    "content-security-policy": _POLICY,
    "referrer-policy": "no-referrer",
    "x-content-type-options": "nosniff",
    "cross-origin-resource-policy": "same-origin",
    "cross-origin-opener-policy": "same-origin",
    "cache-control": "no-store",  # no slide is left in the browser's cache on disk
}


class Guard:
    """Wraps an application. The token comes in the link, and after that in a cookie."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self.token = secrets.token_urlsafe(32)
        self._ticket: str | None = None

    def ticket(self) -> str:
        """A token that works once, for a browser's command line, which other users can read."""
        self._ticket = secrets.token_urlsafe(32)
        return self._ticket

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, cookie, received = Request(scope), None, 0

        async def limited() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > MAX_REQUEST_BYTES:
                raise _too_large()
            return message

        async def labeled(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS | ({"set-cookie": cookie} if cookie else {}))
            await send(message)

        app = self._app
        try:
            cookie = self._admit(request)
        except HTTPException as refusal:
            if scope["path"].startswith("/api/"):
                app = JSONResponse({"detail": refusal.detail}, refusal.status_code)
            else:  # a person reads it
                app = PlainTextResponse(f"hemalum: {refusal.detail}", refusal.status_code)
        await app(scope, limited, labeled)

    def _admit(self, request: Request) -> str | None:
        """Raise unless a request may come in. Returns the cookie to set, if it came by the link."""
        headers = request.headers
        if not (host := _LOOPBACK.fullmatch(headers.get("host", ""))):
            raise HTTPException(403, "this page is served only as 127.0.0.1 or localhost")
        if headers.get("origin") not in (None, f"http://{host[0]}"):
            raise HTTPException(403, "requests from other pages are refused")
        name, given = f"hemalum-{host[2] or 80}", request.query_params.get("token", "")
        if once := _same(given, self._ticket):
            self._ticket = None
        linked = once or _same(given, self.token)
        # Browsers send a cookie for pages on other ports of this machine too.
        ours = headers.get("sec-fetch-site", "none") in ("none", "same-origin")
        if not linked and not (ours and _same(request.cookies.get(name, ""), self.token)):
            raise HTTPException(401, "open the link that hemalum annotate printed")
        if int(headers.get("content-length", 0)) > MAX_REQUEST_BYTES:
            raise _too_large()
        return f"{name}={self.token}; Path=/; HttpOnly; SameSite=Strict" if linked else None


def _same(given: str, secret: str | None) -> bool:
    return secret is not None and hmac.compare_digest(given.encode(), secret.encode())


def _too_large() -> HTTPException:
    return HTTPException(413, f"the request is over the limit of {MAX_REQUEST_BYTES >> 20} MB")
