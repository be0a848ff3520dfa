"""Reference tracks: `frame,individual,x,y`, with a `bodypart` column if there are several points an animal."""

from pathlib import Path

import pandas as pd

from octron_engine.formats.table import read_table
from storage.errors import UserError


def read_reference(path: str | Path, bodypart: str | None = None) -> pd.DataFrame:
    """Rows without a position are left out."""
    rows = read_table(Path(path), ("frame", "individual", "x", "y"))
    parts = list(dict.fromkeys(row.cells.get("bodypart", "") for row in rows))
    if bodypart not in parts and (bodypart or len(parts) > 1):
        raise UserError(f"Choose one of the body parts in {Path(path).name} (--bodypart): {', '.join(parts[:20])}.")
    found: dict[tuple[int, str], tuple[float, float]] = {}
    for row in rows:
        if row.has("x", "y") and bodypart in (None, row.cells.get("bodypart")):
            if (key := (row.integer("frame"), row.text("individual"))) in found:
                raise row.error(f"{key[1]} already has a position in frame {key[0]}")
            found[key] = row.number("x"), row.number("y")
    if not found:
        raise UserError(f"{Path(path).name} holds no positions.")
    return pd.DataFrame([(*key, *place) for key, place in found.items()], columns=["frame", "individual", "x", "y"])
