"""Try settings on a moment of one video, then track a batch."""

from functools import partial
from typing import Any

import streamlit as st

from octron_engine.settings import LinkSettings, SegmentSettings, TrackSettings
from octron_engine.track.individuals import annotated_counts
from octron_engine.track.link import animal_kinds
from octron_engine.track.preview import preview
from octron_engine.track.trackers import DEFAULT, TRACKERS, OptionValue
from pages.widgets import jobs, layout, player, session
from pages.widgets.arenas import edit_arenas
from pages.widgets.layers import PreviewLayer
from pages.widgets.settings import field
from pages.widgets.text import next_step, plain
from storage.arenas import read_arenas
from storage.files import new_id
from storage.labels import Label
from storage.models import usable_models
from storage.tracked import tracked_videos

LENGTHS = {0: "One frame", 2: "2 seconds", 5: "5 seconds"}


def count_inputs(labels: tuple[Label, ...] | None) -> Any:
    hint = "Knowing the number keeps identities together. Leave it empty if it varies."
    ask = partial(st.number_input, min_value=1, max_value=1000, value=None, help=hint)
    if labels is None:
        return ask("Number of animals", placeholder="Unknown")
    boxed, counts = annotated_counts(project), {}
    for kind in animal_kinds(labels):
        counts[kind] = ask(plain(f"Number of animals ({kind})"), placeholder=f"Unknown ({boxed[kind]} annotated)")
    return {kind: count for kind, count in counts.items() if count} or None


def tracker_options(name: str) -> dict[str, OptionValue]:
    chosen = {}
    for key, default in TRACKERS[name].options().items():
        ask: Any = {bool: st.checkbox, str: st.text_input}.get(type(default), st.number_input)
        if (value := ask(plain(key), value=default, key=f"{name}-{key}")) != default:
            chosen[key] = value
    return chosen


st.title("Track", anchor=False)
project = session.need_project()
videos, tracked = session.need_videos(project, with_files=True), tracked_videos(project)
models = {model.id: model for model in reversed(usable_models(project))}
left, right = st.columns([1, 2], gap="large")

with left:
    by_name = {video.name: video for video in videos}
    untracked = [video.name for video in videos if video not in tracked]
    batch = st.multiselect("Videos", list(by_name), untracked or list(by_name))
    model = st.selectbox("Model", list(models), placeholder="None trained yet")
    counts = st.container()
    tracker = st.selectbox("Tracker", list(TRACKERS), list(TRACKERS).index(DEFAULT), lambda name: TRACKERS[name].title)
    with st.expander("Advanced"):
        names = ["weights", "confidence", "nms_iou", "opening", "skip", "plain", "workers"]
        segment = SegmentSettings(model=model, **{name: field(SegmentSettings, name) for name in names})
        names = ["appearance", "osnet"] if TRACKERS[tracker].takes_embeddings else []
        appearance = {name: field(LinkSettings, name) for name in names}
        options, cluster = tracker_options(tracker), field(TrackSettings, "cluster")
    if not (model or segment.weights):
        with right:
            next_step(
                "There is no model yet. Train one, or give a weights file under Advanced.", "train", "Train a model"
            )
        st.stop()
    with counts:
        animals = count_inputs(None if segment.weights else models[model].record.labels)
    link = LinkSettings(tracker=tracker, animals=animals, options=options, **appearance)
    settings = TrackSettings(segment=segment, link=link, cluster=cluster)
    if st.button(f"Track {len(batch)} video{'s' * (len(batch) != 1)}", type="primary", disabled=not batch, key="start"):
        title = f"Tracking {batch[0]}" + (f" and {len(batch) - 1} more" if len(batch) > 1 else "")
        jobs.start(project, "track", title, videos=batch, settings=settings)
    if tracked:
        st.page_link("pages/review.py", label="Next: review →")

with right, layout.explained():
    jobs.cards(project, ["track"])
    with st.container(horizontal=True, vertical_alignment="bottom"):
        video = session.choose_video(videos, label="Preview on")
        first = st.number_input("From frame", 0, video.frame_count - 1, 0, width=130)
        seconds = st.selectbox("Length", LENGTHS, format_func=LENGTHS.__getitem__, width=130)
        wanted = st.button("Preview")
    if st.toggle(f"Dishes or wells ({len(read_arenas(project, video)) or 'none'} drawn)", key="arenas"):
        edit_arenas(project, video, [by_name[name] for name in batch])
    if wanted:
        with jobs.inline() as progress:
            excerpt, links = preview(project, video, first, seconds, settings, progress)
        st.session_state.preview = settings, PreviewLayer(project, video, new_id(), segmentation=excerpt, links=links)
    used, layer = st.session_state.get("preview", (None, None))
    if layer and layer.video == video and used == settings:
        frames = layer.segmentation.frames
        st.caption(f"{len(layer.links['individual'].unique())} individuals in frames {frames[0]} to {frames[-1]}.")
        player.show(layer, go=player.Go(frames[0], frames[-1] if len(frames) > 1 else None, id=layer.name), around=400)
    else:
        st.caption("A preview shows what these settings find, before you commit to whole videos.")
