"""Drawing the dishes or wells of a video."""

from collections.abc import Sequence

import pandas as pd
import streamlit as st

from pages.widgets import drawing
from storage.arenas import Arena, read_arenas, save_arenas
from storage.project import Project
from storage.videos import Video


def edit_arenas(project: Project, video: Video, batch: Sequence[Video]) -> None:
    stored = read_arenas(project, video)
    st.caption("With several dishes or wells, draw around each. The number of animals is then for each one.")
    outlines, version = [arena.outline for arena in stored], f"{video.id}-{hash(stored)}"
    outlines += drawing.draw(project, video, drawing.choose_shape(), outlines, "arenas", (640, 440))
    if not outlines:
        return
    rows = [(arena.name, arena.animals) for arena in stored]
    rows += [(f"arena {n + 1}", None) for n in range(len(stored), len(outlines))]
    table = pd.DataFrame(rows, columns=["Arena", "Animals"]).astype({"Animals": "Int64"})
    columns = {
        "Arena": st.column_config.TextColumn(required=True, max_chars=200, validate=r"\S"),
        "Animals": st.column_config.NumberColumn("Animals, if different", min_value=1, max_value=1000),
    }
    table = st.data_editor(table, hide_index=True, column_config=columns, key=f"names-{version}-{len(rows)}")
    arenas = [
        Arena(name=name, outline=outline, animals=None if pd.isna(count) else int(count))
        for (name, count), outline in zip(table.itertuples(index=False), outlines, strict=True)
    ]
    alike = [other for other in batch if other != video and (other.width, other.height) == (video.width, video.height)]
    with st.container(horizontal=True, vertical_alignment="center"):
        also = alike and st.checkbox(f"Also for the {len(alike)} other chosen videos of this size")
        save, clear = st.button("Save arenas", type="primary"), st.button("Remove all")
    if save or clear:
        for target in [video, *alike] if also else [video]:
            save_arenas(project, target, arenas if save else [])
        st.rerun()
