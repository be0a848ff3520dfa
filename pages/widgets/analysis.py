"""What the analysis pages share: choosing rows, and running an analysis that is missing or out of date."""

from collections.abc import Sequence
from typing import Any

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from octron_engine.analysis.registry import ANALYSES, analyse
from octron_engine.analysis.selection import animals
from octron_engine.track.review.queue import mask_warnings
from pages.widgets import choices, jobs, layout, session
from pages.widgets.choices import kept
from pages.widgets.settings import field
from pages.widgets.text import plain, stop_with
from storage import derived
from storage.cameras import groups, is_withheld
from storage.project import Project
from storage.results import has_masks
from storage.setups import read_setup
from storage.videos import Video


def open_page(title: str, name: str, about: str = "") -> tuple[Project, Video, list[Video]]:
    """The project, the chosen video and all tracked ones. Stops the page until the analysis is fresh for that video."""
    header, project = layout.begin(title)
    videos, analysis = session.need_tracks(project), ANALYSES[name]
    with header:
        video = session.choose_video(videos, hide_label=True)
        with st.popover("Settings"), st.form(name, border=False):
            last = derived.settings_of(project, analysis.derivation)
            kind, settings, everything = type(last), last, False
            values = {key: field(kind, key, last) for key in kind.model_fields if key != "device"}
            submitted = st.form_submit_button("Analyse all videos with these", type="primary")
            with layout.explained():
                settings, everything = kind(**values), submitted
    for warning in mask_warnings(project, [video]):
        st.warning(plain(warning))
    if analysis.quick:
        with jobs.inline() as progress:
            if everything:
                analyse(project, name, videos, settings, progress)
            analysis.ensure(project, video, progress)
        if withheld := ", ".join(trial.name for trial in groups(project) if is_withheld(project, trial)):
            st.warning(plain(f"Not shown, as their views have changed: {withheld}. Make them again under Cameras."))
        return project, video, videos
    if not has_masks(project, video):
        stop_with(f"{plain(video.name)} has tracks without masks, and this page needs masks.")
    videos = [other for other in videos if has_masks(project, other)]
    busy = jobs.cards(project, ["analyse"], quiet=True, name=name)
    fresh = derived.is_current(project, video, analysis.derivation)
    if old := fresh and not busy and derived.is_superseded(project, video, analysis.derivation):
        st.warning("An earlier release worked this out, by a method that has since been corrected. Analyse it again.")
    if not (fresh or busy):
        before = derived.last_notes(project, video, analysis.derivation)
        changed = f"The tracks, set-up or settings of {plain(video.name)} have changed since this was worked out."
        st.info(changed if before else about)
    if everything or (not busy and (old or not fresh) and st.button("Analyse", type="primary")):
        jobs.start(project, "analyse", f"Analysing {name}", name=name, settings=settings)
    if not fresh:
        st.stop()
    return project, video, videos


def choose_rows(project: Project, video: Video, one: bool = False) -> dict[str, Any]:
    """Figure parameters for some individuals and a time range. The whole trial is left unsaid, so pins follow it."""
    names, (start, stop) = animals(project, video), read_setup(project, video).window(video)
    if not names:
        stop_with("No animal was tracked within this video's trial window.")
    left, right = st.columns([2, 3], gap="large")
    with left:
        if one:
            chosen: list[str] | None = [st.selectbox("Individual", names, **kept("individual", video.id))]
        else:
            chosen = choices.several("Individuals", names, "individuals", video.id)
    whole, step = (float(start), stop), min(0.1, (stop - start) / 10)
    first, last = right.slider("Time (s)", *whole, whole, step, **kept("time", video.id, *whole))
    if chosen == []:
        stop_with("Choose some individuals, or All.")
    rows: dict[str, Any] = {"individuals": chosen or []}
    return rows | ({"start_s": first} if first > start else {}) | ({"stop_s": last} if last < stop - 0.05 else {})


def choose_videos(videos: Sequence[Video], video: Video) -> list[str]:
    """The chosen video first, and any to pool with it."""
    others = [other.name for other in videos if other != video]
    if not others:
        return [video.name]
    own = kept("pool", video.id, choices.page())
    return [video.name, *st.multiselect("Pool with", others, placeholder="No other video", **own)]


def choose_moment(place: DeltaGenerator, project: Project, video: Video, rows: dict[str, Any]) -> float:
    """A time within the range that `choose_rows` gave."""
    start, stop = read_setup(project, video).window(video)
    start, stop = float(rows.get("start_s", start)), float(rows.get("stop_s", stop)) - 1 / video.fps
    if stop <= start:
        return start
    return place.slider(
        "Moment (s)", start, stop, start, 1 / video.fps, "%.2f", **kept("moment", video.id, start, stop)
    )
