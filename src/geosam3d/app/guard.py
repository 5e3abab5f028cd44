"""Who may talk to the server."""

import hashlib
import re
import secrets
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from geosam3d.app.errors import Refusal
from geosam3d.app.settings import Settings, is_loopback

MAX_MESSAGE_BYTES = 2_000_000
VISITOR_COOKIE = "geosam3d_visitor"
COOKIE_SECONDS = 30 * 24 * 3600  # from the last request. It outlasts the browser, as the scenes do
# Spark starts its workers from blobs, and holds its WebAssembly in data URLs.
_POLICY = (
    "default-src 'self'; script-src 'self' 'wasm-unsafe-eval'; worker-src blob:; connect-src 'self' data:; "
    "img-src 'self' data: blob:; base-uri 'none'; form-action 'none'; frame-ancestors "
)


class Guard:
    """Checks each request, and leaves in `request.state.visitor` whose scenes it may see: None for the owner's."""

    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app, self._settings = app, settings
        self._public = urlsplit(settings.public_url) if settings.public_url else None
        self._headers = {
            "content-security-policy": _POLICY + ("https://huggingface.co" if self._public else "'none'"),
            "x-content-type-options": "nosniff",
            "referrer-policy": "same-origin",
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        request = Request(scope)
        for_data = scope["path"].startswith("/api/")

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(self._headers)
                headers.setdefault("cache-control", "no-store" if for_data else "no-cache")
                secret = request.cookies.get(VISITOR_COOKIE, "")
                if self._public and not (secret or for_data):
                    headers.append("set-cookie", self._visitor_cookie(secrets.token_urlsafe(24)))
                elif self._public and headers["cache-control"] == "no-store" and re.fullmatch(r"[\w-]+", secret, re.A):
                    headers.append("set-cookie", self._visitor_cookie(secret))
            await send(message)

        answer: ASGIApp
        try:
            answer = self._check_token(request) or self._app
            # A hosting service probes the page under names of its own, and the page holds no data.
            if for_data or not self._public:
                self._check_host(request)
            if for_data:
                _check_origin(request)
                _check_size(request)
                request.state.visitor = _visitor(request) if self._public else None
        except Refusal as refusal:
            message, status = str(refusal), refusal.status
            answer = JSONResponse({"message": message}, status) if for_data else PlainTextResponse(message, status)
        return await answer(scope, receive, send_with_headers)

    def _check_host(self, request: Request) -> None:
        """Stops a site whose name was pointed at this machine. On a network any name may be ours: the token decides."""
        host = request.headers.get("host", "").lower()
        if self._public:
            known = host == self._public.netloc.lower()
        else:
            known = not is_loopback(self._settings.host) or is_loopback(re.sub(r":\d+$", "", host).strip("[]"))
        if not known:
            raise Refusal(403, "The app does not answer to this name. Open the address that it printed.")

    def _check_token(self, request: Request) -> Response | None:
        """Moves a token from the address into a cookie."""
        if not (token := self._settings.token):
            return None
        cookie = f"geosam3d_token_{hashlib.sha256(token.encode()).hexdigest()[:8]}"  # two servers share a cookie jar
        given = request.query_params.get("token") or request.cookies.get(cookie, "")
        if not secrets.compare_digest(given.encode(), token.encode()):
            raise Refusal(401, "This app needs its token. Open the whole address that it printed at its last start.")
        if "token" not in request.query_params:
            return None
        redirect = RedirectResponse("/", 303)
        redirect.set_cookie(cookie, token, httponly=True, samesite="lax")
        return redirect

    def _visitor_cookie(self, secret: str) -> str:
        # Hugging Face shows a Space in a frame of another site, where only partitioned cookies are kept.
        secure = self._public is not None and self._public.scheme == "https"
        reach = "SameSite=None; Secure; Partitioned" if secure else "SameSite=Lax"
        return f"{VISITOR_COOKIE}={secret}; Path=/; Max-Age={COOKIE_SECONDS}; HttpOnly; {reach}"


def _check_origin(request: Request) -> None:
    host, origin = request.headers.get("host"), request.headers.get("origin")
    from_here = request.headers.get("sec-fetch-site", "none") in ("same-origin", "none")
    if not from_here or origin not in (None, f"http://{host}", f"https://{host}"):
        raise Refusal(403, "This request came from another site, so it was refused. Use the app's own page.")


def _check_size(request: Request) -> None:
    if request.method == "PUT":  # an upload, which is counted as it streams
        return
    if "transfer-encoding" in request.headers or int(request.headers.get("content-length", 0)) > MAX_MESSAGE_BYTES:
        raise Refusal(413, f"A request may state and hold up to {MAX_MESSAGE_BYTES:,} bytes. Send a smaller one.")


def _visitor(request: Request) -> str:
    if not (secret := request.cookies.get(VISITOR_COOKIE)):
        raise Refusal(
            401, "Your browser blocks the cookie that keeps your scenes private. Open the app in its own tab."
        )
    return hashlib.sha256(secret.encode()).hexdigest()[:32]
