"""The video player. The page only names what to show; pictures, masks and edits travel by the routes in `media`."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any, Literal

import streamlit as st

from octron_engine.jobs.store import start_job
from octron_engine.video.proxy import playable_file
from pages.widgets import jobs, media
from pages.widgets.access import share_token
from pages.widgets.layers import Layer
from pages.widgets.player.fitted import fitted
from storage.errors import UserError
from storage.files import new_id
from storage.folders import Unwritable
from storage.videos import locate

FOLDER = Path(__file__).parent


@dataclass(frozen=True)
class Go:
    """A request to show a frame; with `last`, to loop; with `place` (x, y, side), to zoom. Done once for each `id`."""

    frame: int
    last: int | None = None
    place: tuple[float, float, float] | None = None
    speed: float | None = None
    id: str = field(default_factory=new_id)


@cache
def _component() -> Callable[..., Any]:
    js, css = ((FOLDER / name).read_text(encoding="utf-8") for name in ("mount.js", "player.css"))
    return st.components.v2.component("player", js=js, css=css)


def show(
    layer: Layer,
    mode: Literal["view", "annotate", "paint"] = "view",
    go: Go | None = None,
    around: int = 300,
    key: str = "player",
    **more: Any,
) -> int:
    """`around` is how many pixels of the window's height the rest of the page needs.

    With `report=True`, returns the frame at which the player was last paused. With `follow=True`, the page runs
    again whenever the layer's `version` is no longer the one given.
    """
    project, video = layer.project, layer.video
    try:
        if video.location:
            locate(project, video)
    except UserError:
        if share_token():  # The usual message names a folder.
            raise UserError("The video was not shared.") from None
        raise
    if video.location and playable_file(project, video) is None and not share_token():
        tried = jobs.matching(project, ["proxy"], video=video.name)
        if not any(job.status().active for job in tried) and not st.session_state.get(f"proxy-{video.id}"):
            with suppress(Unwritable):  # Single frames can still be shown.
                job = start_job(project, "proxy", "Preparing playback", video=video.name)
                st.session_state[f"proxy-{video.id}"] = job
    width, height, blank = float(video.width), float(video.height), video.location is None
    if moved := fitted(layer):
        layer, (width, height), blank = moved, moved.size, True
        if go and go.place:
            go = replace(go, place=(*moved.placed(*go.place[:2]), go.place[2] * moved.zoom))
    data = {
        "url": media.publish(layer),
        "memory": f"{project.root} {video.id} {layer.name}",
        **{"frames": video.frame_count, "width": width, "height": height, "stride": layer.stride},
        **{"mode": mode, "around": around, "trails": mode == "view", "chunk": 64 if mode == "view" else 8},
        "blank": blank,
        "go": asdict(go) if go else None,
    }
    reports = {"on_frame_change": lambda: None, "on_version_change": lambda: None}
    paused = _component()(data=data | more, key=key, **reports).get("frame")
    return min(int(paused), video.frame_count - 1) if paused is not None else go.frame if go else 0
