"""The routes behind the player. Each address holds a secret that only an open dashboard page has been given."""

import secrets
import threading
from collections import OrderedDict
from collections.abc import Callable
from pathlib import Path

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import FileResponse, JSONResponse, PlainTextResponse, Response
from starlette.routing import BaseRoute, Route

from octron_engine.video.proxy import playable_file
from octron_engine.video.reader import frame_times
from octron_engine.video.stills import stills_of
from pages.widgets.layers import Layer
from storage.errors import UserError
from storage.wording import for_the_screen

KEPT_LAYERS = 64
MOST_OVERLAY_FRAMES = 256

_layers: OrderedDict[str, Layer] = OrderedDict()
_lock = threading.Lock()


def publish(layer: Layer) -> str:
    """The address of a layer. An equal layer keeps its address, and its state, from one run of a page to the next."""
    with _lock:
        token = next((token for token, other in _layers.items() if other == layer), None) or secrets.token_urlsafe(24)
        _layers.setdefault(token, layer)
        _layers.move_to_end(token)
        if len(_layers) > KEPT_LAYERS:
            _layers.popitem(last=False)
    return f"/footage/{token}"


def _route(path: str, answer: Callable[[Layer, Request, bytes], Response], method: str = "GET") -> Route:
    async def endpoint(request: Request) -> Response:
        layer = _layers.get(request.path_params["token"])
        if layer is None:
            return PlainTextResponse("This page is out of date. Reload it.", 404)
        try:
            with for_the_screen():
                return await run_in_threadpool(answer, layer, request, await request.body())
        except (UserError, OSError) as error:
            return PlainTextResponse(str(error), 400)

    return Route(f"/footage/{{token}}/{path}", endpoint, methods=[method])


def _frame(layer: Layer, request: Request, _: bytes) -> Response:
    return Response(stills_of(layer.project, layer.video).jpeg(request.path_params["frame"]), media_type="image/jpeg")


def _times(layer: Layer, *_: object) -> Response:
    times = frame_times(layer.project, layer.video).astype("<f8")
    return Response(times.tobytes(), media_type="application/octet-stream")


def _video(layer: Layer, *_: object) -> Response:
    path = playable_file(layer.project, layer.video)
    return FileResponse(path, media_type="video/mp4") if path else PlainTextResponse("Not ready yet.", 404)


def _overlay(layer: Layer, request: Request, _: bytes) -> Response:
    first = request.path_params["first"]
    return JSONResponse(layer.overlay(first, min(request.path_params["last"], first + MOST_OVERLAY_FRAMES)))


async def _script(request: Request) -> Response:
    scripts = {path.name: path for path in (Path(__file__).parent / "player").glob("*.js")}
    if (path := scripts.get(request.path_params["name"])) is None:
        return Response(status_code=404)
    return FileResponse(path, media_type="text/javascript", headers={"Cache-Control": "no-cache"})


ROUTES: list[BaseRoute] = [
    _route("frame/{frame:int}", _frame),
    _route("times", _times),
    _route("video", _video),
    _route("overlay/{first:int}/{last:int}", _overlay),
    _route("state", lambda layer, *_: JSONResponse(layer.state())),
    _route("act", lambda layer, _, body: JSONResponse(layer.act(body)), "POST"),
    Route("/player/{name}", _script),
]
