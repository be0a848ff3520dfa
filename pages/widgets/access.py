"""Who may reach the dashboard: this computer only, or when it is shared, whoever has the token."""

import ipaddress
import os
import secrets
from urllib.parse import urlsplit

from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send


def share_token() -> str:
    """Set while the dashboard is shared, which also makes it read-only."""
    return os.environ.get("OCTRON_LAB_TOKEN", "")


class Gate:
    """In front of every route, the video's and the websocket's included."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answer = None if scope["type"] == "lifespan" else _instead(HTTPConnection(scope))
        if answer is None:
            await self._app(scope, receive, send)
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close", "code": 1008})
        else:
            await answer(scope, receive, send)


def _instead(request: HTTPConnection) -> Response | None:
    host, token = request.headers.get("host", ""), share_token().encode()
    # Streamlit would look up this computer's public address to judge a foreign origin.
    if "origin" in request.headers and urlsplit(request.headers["origin"]).netloc != host:
        return PlainTextResponse("Other sites may not use this dashboard.", 403)
    if not token:
        local = request.client and ipaddress.ip_address(request.client.host).is_loopback
        if local and host.rsplit(":", 1)[0] in ("localhost", "127.0.0.1"):
            return None
        return PlainTextResponse("This dashboard is for its own computer only. To share it, use --share.", 403)
    cookie = f"octron-lab-{request.scope['server'][1]}"
    if secrets.compare_digest(request.query_params.get("token", "").encode(), token):
        onwards = RedirectResponse("/", 303)  # Takes the token out of the address bar.
        onwards.set_cookie(cookie, token.decode(), httponly=True, samesite="lax")
        return onwards
    if secrets.compare_digest(request.cookies.get(cookie, "").encode(), token):
        return None
    return PlainTextResponse("This dashboard needs the full link that its owner was given, with the token.", 403)
