"""Label events in the player, review candidates, and see and export them."""

import pyarrow as pa
import streamlit as st

from octron_engine.behaviour.detect import forget, recipes
from octron_engine.behaviour.settings import BEHAVIOR
from octron_engine.behaviour.summary import PADDING_S, current_events
from octron_engine.behaviour.truth import labelled_behaviors
from octron_engine.core.palette import in_order
from octron_engine.formats.table import csv_bytes
from pages.widgets import figures, layout, player, seat, session
from pages.widgets.choices import kept
from pages.widgets.event_layer import EventLayer
from pages.widgets.text import next_step, plain
from storage import results, schemas

MOST_KEYS = 9


def label() -> None:
    known = labelled_behaviors(project, videos)
    names = in_order(results.read_tracks(project, video, ["individual"])["individual"].unique().to_pylist())
    left, middle, right = st.columns([2, 1, 1])
    # The choices outlast the labels that they make, which would otherwise reset the menu.
    offered = st.session_state.setdefault("behaviors_offered", known or [BEHAVIOR])
    behaviors = left.multiselect(
        "Behaviours",
        offered,
        offered[:MOST_KEYS],
        max_selections=MOST_KEYS,
        accept_new_options=True,
        help="Type a name to add one. They take the keys 1 to 9.",
    )
    subject, partner = (
        column.selectbox(role, names, None, accept_new_options=True, placeholder=empty, **kept(role, video.id))
        for column, role, empty in ((middle, "Subject", "Nobody in particular"), (right, "Partner", "None"))
    )
    if not behaviors:
        st.info("Type the name of a behaviour to label.")
        return
    options = {"behaviors": behaviors, "subject": subject, "partner": partner}
    focus = [name for name in (subject, partner) if name in names]
    player.show(
        EventLayer(project, video, behaviors=tuple(behaviors), author=seat.author(project)),
        around=270,
        events=options,
        focus=focus,
    )


def review() -> None:
    if not (found := {str(recipe): recipe for recipe in recipes(project, video)}):
        next_step("This video has no candidate bouts to review yet.", "interactions", "Find interactions")
        return
    left, middle, right = st.columns([3, 1, 1], vertical_alignment="bottom")
    recipe = found[left.selectbox("Candidates", list(found), **kept("candidates", video.id))]
    padding = middle.number_input("Padding (s)", 0.0, 60.0, PADDING_S, 0.5, **kept("padding"))
    remove = layout.explained()(forget)
    right.button("Remove candidates", on_click=remove, args=(project, video, recipe), help="Your labels stay.")
    for warning in current_events(project, [video])[1]:
        st.warning(plain(warning))
    subject, partner = recipe.measure.pair
    options = {"behaviors": [recipe.behavior], "subject": subject, "partner": partner, "review": True}
    options["padding"] = round(padding * video.fps)
    layer = EventLayer(project, video, f"reel {padding}", (recipe.behavior,), recipe, seat.author(project))
    player.show(layer, around=270, events=options, focus=[subject, partner])


def summarise() -> None:
    from octron_engine.exchange.events import boris_project
    from octron_engine.formats.boris import sheet_bytes

    events, _ = current_events(project, [video])
    if events.empty:
        st.info("This video has no events yet. Label some, import them from BORIS, or find interactions.")
        return
    present = sorted(set(events.source))
    with st.container(horizontal=True, vertical_alignment="bottom"):
        sources = st.multiselect("Export", present, ["labels"] if "labels" in present else present)
        table = pa.Table.from_pandas(events[events.source.isin(sources)], schemas.EVENTS, preserve_index=False)
        for text, name, make in (
            ("BORIS project", "events.boris", lambda: boris_project(project, [video], sources)),
            ("Sheet for BORIS", "events.xlsx", lambda: sheet_bytes(table)),
            ("CSV", "events.csv", lambda: csv_bytes(table)),
        ):
            st.download_button(text, make, name, on_click="ignore", disabled=not sources, icon=":material/download:")
    figures.show(project, "event_ethogram", video=video.name)
    left, right = st.columns(2, gap="large")
    figures.show(project, "time_budget", video=video.name, into=left)
    figures.show(project, "event_durations", videos=[video.name], into=right)
    st.dataframe(events.drop(columns="video"), hide_index=True)


VIEWS = {"Label": label, "Review": review, "Summary": summarise}
header, project = layout.begin("Events")
videos = session.need_videos(project)
with header:
    video = session.choose_video(videos, hide_label=True)
    view = layout.switch("View", VIEWS, "view of events", "Review" if recipes(project, video) else "Label")
if view != "Label":
    st.session_state.pop("behaviors_offered", None)
VIEWS[view]()
