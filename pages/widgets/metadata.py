"""A table of what the user records about videos or animals. Only the cells that were typed in are saved."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import pandas as pd
import streamlit as st

from pages.widgets import choices, drafts, layout
from storage.files import new_id

Cells = dict[str, dict[str, str]]  # By row, then by column.


@dataclass
class _Typed:
    """The cells and columns that are not saved yet, and the `rows` that the table last showed."""

    cells: dict[tuple[str, str], str] = field(default_factory=dict)
    columns: list[str] = field(default_factory=list)
    rows: list[str] = field(default_factory=list)
    key: str = field(default_factory=new_id)
    _reported: dict[tuple[str, str], str] = field(default_factory=dict)

    def read_table(self) -> None:
        """Take in each edit once, though the table may go on reporting it after it has been saved."""
        edited = st.session_state.get(self.key, {}).get("edited_rows", {})
        reported = {
            (self.rows[int(row)], column): (text or "").strip()
            for row, edits in edited.items()
            for column, text in edits.items()
        }
        self.cells |= dict(reported.items() - self._reported.items())
        self._reported = reported

    def add_column(self, box: str) -> None:
        self.columns += filter(None, [st.session_state[box].strip()])
        st.session_state[box] = ""


def edit_metadata(
    title: str, stored: Mapping[str, Mapping[str, str]], save: Callable[[Cells], object], label: str, *usual: str
) -> None:
    """`title` heads the rows' names, `label` is the button's, and the `usual` columns are offered even when empty."""
    typed, box = choices.held(_Typed(), "metadata", title), f"new column {title}"
    typed.read_table()
    st.text_input(
        "Add a column", placeholder="treatment, sex, …", width=260, key=box, on_change=typed.add_column, args=(box,)
    )
    spelling = {title: title}  # Columns that differ only in case are one, here as in SQL.
    for column in (*(column for own in stored.values() for column in own), *usual, *typed.columns):
        spelling.setdefault(column.lower(), column)
    before = {(row, spelling[column.lower()]): text for row, own in stored.items() for column, text in own.items()}
    cells = {(row, spelling.setdefault(column.lower(), column)): text for (row, column), text in typed.cells.items()}
    typed.cells = {cell: text for cell, text in cells.items() if cell[0] in stored and text != before.get(cell, "")}
    typed.rows, shown, columns = list(stored), before | typed.cells, list(spelling.values())
    rows = [[row, *(shown.get((row, column), "") for column in columns[1:])] for row in stored]
    table = pd.DataFrame(rows, typed.rows, columns, dtype="string")
    st.data_editor(table, hide_index=True, disabled=[title], key=typed.key)
    row = st.container(horizontal=True, vertical_alignment="center")
    with row:
        wanted = drafts.save_button(label, bool(typed.cells), not stored)
    if wanted:
        changes = Cells()
        for (name, column), text in typed.cells.items():
            changes.setdefault(name, {})[column] = text
        with layout.explained():
            save(changes)
            typed.cells = {}
            drafts.saved()
    if typed.cells:
        row.button("Discard the changes", type="tertiary", on_click=choices.remember, args=(None, "metadata", title))
