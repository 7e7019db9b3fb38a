"""Who may ask: this machine or the holder of the token, and never another site's page."""

import base64
import hmac
import ipaddress
import re

from starlette.datastructures import Headers
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from fullfield.messages import FullfieldError

TOKEN_VARIABLE = "FULLFIELD_TOKEN"  # not an option, as any user can list a command line
SHORTEST_TOKEN = 16  # characters: beyond guessing over a network
_HOST = re.compile(r"(?:\[(?P<bracketed>[^\]]+)\]|(?P<plain>[^:]+))(?::\d+)?")
_HEADERS = [
    (b"content-security-policy", b"default-src 'self'; img-src data:; frame-ancestors 'none'"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"x-content-type-options", b"nosniff"),
    (b"cache-control", b"no-store"),
]


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def check_token(host: str, token: str) -> None:
    """Refuse to serve on `host` unless the token is good enough for it."""
    remedy = f"Set {TOKEN_VARIABLE} to a secret of at least {SHORTEST_TOKEN} letters and digits."
    if not token and not is_loopback(host):
        raise FullfieldError(
            f"--host {host} can be reached from other machines, so it needs a token. {remedy}"
        )
    if token and (len(token) < SHORTEST_TOKEN or not token.isascii()):
        raise FullfieldError(f"The token is too short, or is not plain ASCII. {remedy}")


class Guard:
    """ASGI middleware, before every route."""

    def __init__(self, app: ASGIApp, token: str) -> None:
        self.app, self.token = app, token.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_HEADERS]
            await send(message)

        refusal = self._refusal(scope) if scope["type"] == "http" else None
        await (refusal or self.app)(scope, receive, send_with_headers)

    def _refusal(self, scope: Scope) -> Response | None:
        headers = Headers(scope=scope)
        # Another site can point its own name at 127.0.0.1 (DNS rebinding), but cannot hide that name.
        if not self.token and not _names_loopback(headers.get("host", "")):
            cause = "The Host is not this machine. Ask for localhost, or serve with a token."
            return JSONResponse({"detail": cause}, 403)
        if _is_from_another_site(headers, scope):
            return JSONResponse({"detail": "Another site's page may neither read nor post."}, 403)
        if self.token and not hmac.compare_digest(_credential(headers), self.token):
            cause = "The token is absent or wrong. Send 'Authorization: Bearer TOKEN'."
            # A browser then asks for a password, so the token need never be in an address.
            return JSONResponse({"detail": cause}, 401, {"WWW-Authenticate": 'Basic realm="fullfield"'})
        return None


def _names_loopback(host: str) -> bool:
    found = _HOST.fullmatch(host)
    return bool(found and is_loopback(found["bracketed"] or found["plain"]))


def _is_from_another_site(headers: Headers, scope: Scope) -> bool:
    """Browsers state the origin of every post, and most state that of every request."""
    if "origin" in headers:
        return headers["origin"].partition("://")[2] != headers.get("host")
    follows_link = scope["path"] == "/" and headers.get("sec-fetch-dest") == "document"
    return headers.get("sec-fetch-site") in ("cross-site", "same-site") and not follows_link


def _credential(headers: Headers) -> bytes:
    """A bearer token, or the password of any user."""
    scheme, _, value = headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return value.strip().encode()
    try:
        return base64.b64decode(value).partition(b":")[2] if scheme.lower() == "basic" else b""
    except ValueError:
        return b""
