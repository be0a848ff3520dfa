"""What has been changed in a form and not yet saved. It is kept with the tab's other choices."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, NoReturn, TypeVar

import streamlit as st

from pages.widgets import choices
from pages.widgets.text import plain
from storage.files import new_id
from storage.videos import Video

Value = TypeVar("Value")
LATE_S = 1


@dataclass
class Draft(Generic[Value]):
    """`base` is what was stored when the form was filled in, and `value` is what the form holds now."""

    name: str
    base: Value
    value: Value
    id: str = field(default_factory=new_id)

    @property
    def changed(self) -> bool:
        return self.value != self.base

    def key(self, *widget: object) -> str:
        """For one of the form's widgets. A new draft has new widgets."""
        return "-".join(map(str, (self.id, *widget)))

    def discard(self) -> None:
        choices.remember(None, "draft", self.name)

    def follow(self, stored: Value) -> None:
        """End the form with this. It offers to discard changes and, if there are none, shows what others saved."""
        if self.changed:
            st.button("Discard the changes", key=self.key("discard"), on_click=self.discard, type="tertiary")
        elif self.base != stored:
            self.discard()
            st.rerun()


def draft_of(name: str, stored: Value) -> Draft[Value]:
    return choices.held(Draft(name, stored, stored), "draft", name)


def unsaved(name: str) -> Draft[Any] | None:
    draft = choices.recall("draft", name)
    return draft if draft and draft.changed else None


def also_for(others: Sequence[Video], key: str, which: str = "of this size", hint: str = "") -> list[Video]:
    """The other videos, if the user ticks them. A tick belongs to one form, and goes when the form does."""
    label = f"Also for the {len(others)} other video{'s' * (len(others) > 1)} {which}"
    if others and st.checkbox(label, key=f"also {key}"):
        if hint:
            st.caption(hint)
        return list(others)
    return []


def is_ticked(key: str) -> bool:
    return bool(st.session_state.get(f"also {key}"))


def save_button(label: str, changed: bool, disabled: bool = False) -> bool:
    """Whether to save a form that has a table. A cell's edit may arrive just after the click, and is then saved too."""
    state, key = st.session_state, f"pressed {label}"
    pressed = st.button(
        label, type="primary", disabled=disabled, on_click=lambda: state.update({key: time.monotonic()})
    )
    return pressed or (changed and key in state and time.monotonic() - state[key] < LATE_S)


def saved(notes: Iterable[str] = ()) -> NoReturn:
    """Draw the page again from what is stored, and say that it is saved."""
    st.session_state.saved = " ".join(["Saved.", *notes])
    st.rerun()


def announce() -> None:
    if message := st.session_state.pop("saved", None):
        st.toast(plain(message), duration="short" if message == "Saved." else "infinite")
