"""Downloads of any size. A page offers one, and the browser fetches it piece by piece from a route of its own.

As with the player's routes, the address holds a secret that only an open page has been given.
"""

import html
import secrets
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from urllib.parse import quote

import streamlit as st
from starlette.requests import Request
from starlette.responses import FileResponse, PlainTextResponse, Response, StreamingResponse
from starlette.routing import BaseRoute, Route

from octron_engine.exchange.streams import zipped
from storage.errors import UserError

KEPT_OFFERS = 2000
_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
# Streamlit's own download button holds the whole file in memory. These look like it.
_STYLE = """<style>
.download { display: inline-flex; align-items: center; min-height: 2.5rem; padding: 0.25rem 0.75rem; font: inherit;
  border: 1px solid #d5dde2; border-radius: 0.4rem; background: #fff; color: inherit; text-decoration: none;
  font-size: 0.875rem; cursor: pointer; }
.download:hover, .download:focus-visible { background: #f1f4f6; }
</style>"""
_SAVE_PICTURE = """<script>
window.savePicture ??= (event) => {
  const { chart, format, name } = event.target.dataset ?? {};
  const plot = chart && document.querySelector(`[class*="st-key-${chart}"] .js-plotly-plot`);
  if (plot) window.Plotly.downloadImage(plot, { format, filename: name, scale: 2, width: null, height: null });
};
document.addEventListener("click", window.savePicture, true);
</script>"""


@dataclass(frozen=True)
class Offer:
    """A file as it lies on disk, or the pieces that `source(*arguments)` makes when they are asked for."""

    name: str
    source: Path | Callable[..., Iterator[bytes]]
    arguments: tuple[object, ...] = ()


_offers: OrderedDict[str, Offer] = OrderedDict()
_lock = threading.Lock()


def of_path(path: Path) -> Offer:
    """A file, or a folder as a zip file."""
    return Offer(f"{path.name}.zip", zipped, (path,)) if path.is_dir() else Offer(path.name, path)


def address(offer: Offer) -> str:
    """An equal offer keeps its address from one run of a page to the next."""
    with _lock:
        token = next((token for token, other in _offers.items() if other == offer), None) or secrets.token_urlsafe(24)
        _offers[token] = offer
        _offers.move_to_end(token)
        if len(_offers) > KEPT_OFFERS:
            _offers.popitem(last=False)
    return f"/download/{token}"


def button(label: str, offer: Offer, hint: str = "") -> None:
    attributes = f'href="{address(offer)}" download="{html.escape(offer.name)}" title="{html.escape(hint)}"'
    st.html(f'<a class="download" role="button" {attributes}>{html.escape(label)}</a>{_STYLE}', width="content")


def picture_button(chart_key: str, format: str, name: str) -> None:
    """The chart whose key starts with `chart_key`, saved by the browser as it is shown, zoom and all."""
    attributes = f'data-chart="{chart_key}" data-format="{format}" data-name="{html.escape(name)}"'
    markup = f'<button class="download" {attributes}>{format.upper()}</button>{_STYLE}{_SAVE_PICTURE}'
    st.html(markup, width="content", unsafe_allow_javascript=True)


def _download(request: Request) -> Response:
    offer = _offers.get(request.path_params["token"])
    if offer is None or (isinstance(offer.source, Path) and not offer.source.is_file()):
        return PlainTextResponse("This page is out of date. Reload it.", 404)
    if isinstance(offer.source, Path):
        return FileResponse(offer.source, filename=offer.name, headers=_HEADERS)
    try:
        first = next(pieces := offer.source(*offer.arguments), b"")
    except (UserError, OSError) as error:
        return PlainTextResponse(str(error), 400)
    # A later failure breaks the connection, so the browser does not take what it has for the whole.
    headers = _HEADERS | {"Content-Disposition": f"attachment; filename*=utf-8''{quote(offer.name, safe='')}"}
    return StreamingResponse(chain([first], pieces), headers=headers, media_type="application/octet-stream")


ROUTES: list[BaseRoute] = [Route("/download/{token}", _download)]
