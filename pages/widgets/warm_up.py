"""Loading slow things in the background, before a person asks for them."""

import threading
from contextlib import suppress
from functools import cache, lru_cache
from importlib import import_module

from octron_engine.settings import SamSettings
from storage.errors import UserError

_MODULES = (
    "zarr",
    "plotly.graph_objects",
    "octron_engine.tables.sql",
    "octron_engine.segment.plan",
    "octron_engine.plots.training",
    "octron_engine.track.preview",
    "octron_engine.plots.space",
    "octron_engine.tables.compare",
)


@cache
def pages() -> None:
    threading.Thread(target=lambda: [import_module(name) for name in _MODULES], daemon=True).start()


@lru_cache(maxsize=1)
def sam(settings: SamSettings) -> None:
    def load() -> None:
        from octron_engine.models.sam.sam import load_sam

        with suppress(UserError):  # The first click will meet the same problem, and show it.
            load_sam(settings)

    threading.Thread(target=load, daemon=True).start()
