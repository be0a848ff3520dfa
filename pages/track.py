"""Try settings on a moment of one video, then track a batch."""

from contextlib import suppress
from functools import partial
from typing import Any

import streamlit as st

from octron_engine.settings import LinkSettings, SegmentSettings, TrackSettings
from octron_engine.track.individuals import annotated_counts
from octron_engine.track.link import animal_kinds
from octron_engine.track.preview import preview
from octron_engine.track.track import ask_before_tracking
from octron_engine.track.trackers import DEFAULT, TRACKERS, OptionValue
from pages.widgets import drafts, drawing, jobs, layout, player, session
from pages.widgets.choices import kept
from pages.widgets.layers import PreviewLayer
from pages.widgets.settings import field
from pages.widgets.shapes import ARENAS, Shapes
from pages.widgets.text import next_step, plain
from storage import results
from storage.arenas import read_arenas
from storage.errors import Unconfirmed, UserError
from storage.files import new_id
from storage.labels import Label
from storage.models import find_model, usable_models
from storage.tracked import tracked_videos
from storage.videos import Video

AUTOMATIC = "Automatic"
LADDER = (
    "Automatic takes the newest model where SAM 2 agrees with it, and a finer one or SAM 2 itself where it does not."
)
LENGTHS = {0: "One frame", 2: "2 seconds", 5: "5 seconds"}


def was_counted(video: Video) -> bool:
    with suppress(UserError):  # Damaged tracks are mended by tracking again.
        return bool((run := results.current_run(project, video)) and run.settings.get("animals"))
    return False


def count_inputs(labels: tuple[Label, ...] | None) -> Any:
    """None lets each video keep the count that it was last tracked with, and {} says that there is none."""
    counted, boxes = any(was_counted(by_name[name]) for name in batch), st.container()
    varies = counted and st.checkbox("Track without a count", key="varies")
    empty = "As each video was last tracked" if counted and not varies else "Unknown"
    hint = "Knowing the number keeps identities together. Give none if it varies."
    ask = partial(boxes.number_input, min_value=1, max_value=1000, value=None, help=hint, disabled=varies)
    if labels is None:
        given: Any = ask("Number of animals", placeholder=empty, key="animals")
    else:
        boxed, counts = annotated_counts(project), {}
        for kind in animal_kinds(labels):
            label = plain(f"Number of animals ({kind})")
            counts[kind] = ask(label, placeholder=f"{empty} ({boxed[kind]} annotated)", key=f"animals-{kind}")
        given = {kind: count for kind, count in counts.items() if count} or None
    return {} if varies else given


def tracker_options(name: str) -> dict[str, OptionValue]:
    chosen = {}
    for key, default in TRACKERS[name].options().items():
        ask: Any = {bool: st.checkbox, str: st.text_input}.get(type(default), st.number_input)
        if (value := ask(plain(key), value=default, key=f"{name}-{key}")) != default:
            chosen[key] = value
    return chosen


def alike(video: Video) -> list[Video]:
    others = [by_name[name] for name in batch if name != video.name]
    return [other for other in others if (other.width, other.height) == (video.width, video.height)]


st.title("Track", anchor=False)
project = session.need_project()
videos, tracked = session.need_videos(project, with_files=True), tracked_videos(project)
models = {model.id: model for model in reversed(usable_models(project))}
left, right = st.columns([1, 2], gap="large")

with left:
    by_name = {video.name: video for video in videos}
    untracked = [video.name for video in videos if video not in tracked]
    batch = st.multiselect("Videos", list(by_name), untracked or list(by_name), **kept("batch", *by_name))
    model = st.selectbox(
        "Model",
        [AUTOMATIC, *models] if models else [],
        placeholder="None trained yet",
        help=LADDER,
        **kept("model to track with", bool(models)),
    )
    counts = st.container()
    titles = {name: TRACKERS[name].title for name in TRACKERS}
    tracker = st.selectbox("Tracker", titles, list(titles).index(DEFAULT), titles.__getitem__, **kept("tracker"))
    budget = field(TrackSettings, "budget", placeholder="3, or 1.5 × a long video") if model == AUTOMATIC else None
    with st.expander("Advanced"):
        names = ["weights", "confidence", "nms_iou", "opening", "skip", "plain", "workers"]
        segment = SegmentSettings(
            model=model if model in models else None, **{name: field(SegmentSettings, name) for name in names}
        )
        names = ["appearance", "osnet"] if TRACKERS[tracker].takes_embeddings else []
        appearance = {name: field(LinkSettings, name) for name in names}
        options, more = tracker_options(tracker), {name: field(TrackSettings, name) for name in ("method", "cluster")}
    if not (model or segment.weights):
        with right:
            next_step(
                "There is no model yet. Train one, or give a weights file under Advanced.", "train", "Train a model"
            )
        st.stop()
    with counts:
        animals = count_inputs(None if segment.weights else find_model(project, segment.model).record.labels)
    link = LinkSettings(tracker=tracker, animals=animals, options=options, **appearance)
    settings = TrackSettings(segment=segment, link=link, budget=budget, **more)
    begin = st.button(f"Track {len(batch)} video{'s' * (len(batch) != 1)}", "start", type="primary", disabled=not batch)
    beneath = st.container()
    if tracked:
        st.page_link("pages/review.py", label="Next: review →")

with right, layout.explained():
    jobs.cards(project, ["track"])
    with st.container(horizontal=True, vertical_alignment="bottom"):
        video = session.choose_video(videos, label="Preview on")
        first = st.number_input("From frame", 0, video.frame_count - 1, 0, width=130)
        seconds = st.selectbox("Length", LENGTHS, format_func=LENGTHS.__getitem__, width=130)
        wanted = st.button("Preview")
    dishes, editor = Shapes(project, video, ARENAS), st.container()
    count = len(read_arenas(project, video))
    if editor.toggle("Dishes or wells" + f" ({count} drawn)" * bool(count), **kept("dishes shown")):
        with editor:
            st.caption("With several dishes or wells, draw around each. The number of animals is then for each one.")
            dishes.place(drawing.edit(project, video, dishes.outlines, dishes.name, (640, 440)))
            dishes.form(alike(video), "of this size in the list")
    asked = settings, dishes.as_if_saved()
    if wanted:
        with jobs.inline() as progress:
            excerpt, links = preview(project, video, first, seconds, settings, progress, asked[1])
        st.session_state.preview = asked, PreviewLayer(project, video, new_id(), segmentation=excerpt, links=links)
    used, layer = st.session_state.get("preview", (None, None))
    if layer and layer.video == video and used == asked:
        frames = layer.segmentation.frames
        st.caption(f"{len(layer.links['individual'].unique())} individuals in frames {frames[0]} to {frames[-1]}.")
        player.show(layer, go=player.Go(frames[0], frames[-1] if len(frames) > 1 else None, id=layer.name), around=400)
    else:
        st.caption(
            "A preview shows what the model finds by itself. Tracking then checks it against SAM 2, and mends it."
        )

with beneath, layout.explained():
    unsaved = [own for name in batch if (own := Shapes(project, by_name[name], ARENAS)).unsaved]
    if unsaved:
        st.caption("Tracking first saves the dishes as they are drawn.")
    if begin or st.session_state.get("asked_about") == batch:
        st.session_state.asked_about, replace = None, False
        try:
            ask_before_tracking(project, [by_name[name] for name in batch])
        except Unconfirmed as question:
            st.session_state.asked_about = batch
            st.warning(plain(question))
            with st.container(horizontal=True):
                begin = replace = st.button("Replace the tracks", type="primary")
                st.button("Keep them", on_click=st.session_state.pop, args=("asked_about",))
    if begin:
        st.session_state.asked_about = None
        for own in unsaved:
            own.save(alike(own.video) if drafts.is_ticked(own.name) else [])
        title = f"Tracking {batch[0]}" + (f" and {len(batch) - 1} more" if len(batch) > 1 else "")
        jobs.start(project, "track", title, videos=batch, settings=settings, replace=replace)
