"""The editor of a video's named shapes: its zones, or its dishes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

import streamlit as st

from octron_engine.core.geometry import Outline
from pages.widgets import drafts, layout
from pages.widgets.drafts import Draft
from storage.arenas import Arena, read_arenas
from storage.errors import UserError
from storage.project import Project
from storage.revisions import Revision, revise_arenas, revise_zones, revised
from storage.setups import Zone, read_setup
from storage.videos import Video

ROWS_SHOWN = 7
COPIES = "They get what you change here, or all that is here if you change nothing. They keep their own."


@dataclass(frozen=True)
class Sketch:
    """A shape as the form holds it, which may not be fit to store."""

    name: str
    outline: Outline
    animals: int | None = None


Sketches = dict[int, Sketch]


@dataclass(frozen=True)
class Kind:
    noun: str
    record: type[Zone] | type[Arena]
    read: Callable[[Project, Video], Sequence[Any]]
    revise: Callable[[Project, Video, Sequence[Any], Sequence[Video]], list[str]]


ZONES = Kind("zone", Zone, lambda project, video: read_setup(project, video).zones, revise_zones)
ARENAS = Kind("arena", Arena, read_arenas, revise_arenas)


@dataclass(frozen=True)
class Shapes:
    """A video's shapes of one kind, with this tab's unsaved changes to them."""

    project: Project
    video: Video
    kind: Kind

    @property
    def name(self) -> str:
        return f"{self.kind.noun}s {self.video.id}"

    def _stored(self) -> Sketches:
        return {n: Sketch(**dict(shape)) for n, shape in enumerate(self.kind.read(self.project, self.video))}

    @property
    def draft(self) -> Draft[Sketches]:
        return drafts.draft_of(self.name, self._stored())

    @property
    def unsaved(self) -> bool:
        return drafts.unsaved(self.name) is not None

    def _record(self, sketch: Sketch | None) -> Any:
        if sketch and not sketch.name:
            raise UserError(f"Give each {self.kind.noun} a name.")
        return sketch and self.kind.record(**vars(sketch))

    def _revisions(self) -> list[Revision[Any]]:
        base, value = self.draft.base, self.draft.value
        changed = [number for number in base | value if base.get(number) != value.get(number)]
        return [Revision(self._record(base.get(number)), self._record(value.get(number))) for number in changed]

    def as_if_saved(self) -> list[Any]:
        return revised(self.kind.read(self.project, self.video), self._revisions() if self.unsaved else [])

    def save(self, others: Sequence[Video]) -> list[str]:
        """The changes; or, if there are none, see that the other videos have each of these shapes."""
        revisions = self._revisions() or [Revision(own, own) for own in self.kind.read(self.project, self.video)]
        notes = self.kind.revise(self.project, self.video, revisions, others)
        self.draft.discard()
        return notes

    @property
    def outlines(self) -> dict[int, Outline]:
        return {number: sketch.outline for number, sketch in self.draft.value.items()}

    def place(self, outlines: dict[int, Outline]) -> None:
        """Take the outlines as they are now drawn. One that is new gets the first name that is free."""
        draft, placed = self.draft, Sketches()
        known = draft.base | draft.value
        taken = {sketch.name for sketch in known.values()}
        names = (name for n in count(len(draft.value) + 1) if (name := f"{self.kind.noun} {n}") not in taken)
        for number, outline in outlines.items():
            placed[number] = replace(known.get(number) or Sketch(next(names), outline), outline=outline)
        draft.value = placed

    def _row(self, draft: Draft[Sketches], place: int, number: int, sketch: Sketch) -> Sketch:
        def remove() -> None:
            draft.value = {other: own for other, own in draft.value.items() if other != number}

        noun, hidden = self.kind.noun, dict[str, Any](label_visibility="collapsed")
        with st.container(horizontal=True, vertical_alignment="center", wrap=False, gap="xsmall"):
            st.markdown(f"**{place}**", width=24)
            label = f"Name of {noun} {place}" if number in draft.base else f"Name of the {noun}"
            name = st.text_input(label, sketch.name, 200, draft.key("name", number), **hidden).strip()
            animals = None
            if self.kind is ARENAS:
                st.session_state.setdefault(key := draft.key("animals", number), sketch.animals)
                hint = "Animals, if different"
                animals = st.number_input(
                    f"Animals in {noun} {place}", 1, 1000, None, key=key, placeholder=hint, **hidden
                )
            st.button(f"Remove {place}", draft.key("remove", number), on_click=remove, type="tertiary")
        return Sketch(name, sketch.outline, animals)

    def form(self, others: Sequence[Video], which: str = "of this size") -> None:
        """The shapes' names, and the button that saves them. `which` describes the `others`."""
        draft, noun = self.draft, self.kind.noun
        with st.container(height=330 if len(draft.value) > ROWS_SHOWN else "content", border=False, gap="xsmall"):
            rows = enumerate(draft.value.items(), 1)
            draft.value = {number: self._row(draft, place, number, sketch) for place, (number, sketch) in rows}
        with st.container():
            others = drafts.also_for(others, self.name, which, COPIES)
        adding = len(draft.value) == len(draft.base) + 1 and draft.base.items() <= draft.value.items()
        label = "Save arenas" if self.kind is ARENAS else f"Add the {noun}" if adding else f"Save the {noun}s"
        with st.container(horizontal=True, vertical_alignment="center"):
            wanted = st.button(label, f"save {self.name}", type="primary", disabled=not (draft.value or draft.base))
            if draft.value and st.button("Remove all", f"clear {self.name}"):
                draft.value = {}
                st.rerun()
            rest = st.container(width="content")
        if wanted:
            with layout.explained():
                drafts.saved(self.save(others))
        with rest:
            draft.follow(self._stored())
