"""Models against people: the accuracy evaluation of the OCTRON paper."""

import pandas as pd
import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from octron_engine.formats.table import frame_csv
from octron_engine.segment import accuracy
from octron_engine.settings import TrainSettings
from pages.widgets import figures, jobs, layout, player, removing, seat, session
from pages.widgets.annotation_layer import AnnotationLayer
from pages.widgets.choices import kept
from pages.widgets.text import next_step, plain
from storage import evaluation
from storage.annotations import project_labels


def set_up() -> None:
    left, right = st.columns(2, gap="large")
    with left:
        st.write(f"**{sum(map(len, reserved.values()))} frames** are set aside. No model is ever trained on them.")
        chosen = st.multiselect("Videos", videos, [v for v in videos if v.id not in reserved], lambda video: video.name)
        count = st.number_input("Random frames from each", 1, 1000, accuracy.FRAMES_PER_VIDEO)
        if st.button("Set frames aside", disabled=not chosen):
            accuracy.draw_evaluation_set(project, chosen, count)
            st.rerun()
    with right, st.form("annotator", clear_on_submit=True, border=False):
        listed = plain(", ".join(people)) or "none yet. A consensus needs two or more; the paper had five."
        st.write(f"**Annotators:** {listed}")
        name = st.text_input("Annotator's name")
        if st.form_submit_button("Add annotator"):
            evaluation.add_annotator(project, name)
            st.rerun()
    with right:
        removing.form(project, "annotators", list(people))


def paint() -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        name = st.selectbox(
            "Annotator",
            list(people),
            None,
            placeholder="Who is painting?",
            label_visibility="collapsed",
            width=200,
            **kept("annotator at work"),
        )
        video = session.choose_video([video for video in videos if video.id in reserved], hide_label=True)
        st.caption("Paint every animal of each label. Press **]** for the next frame. Nobody sees another's work.")
    if name:
        person, frames = people[name], tuple(sorted(reserved[video.id]))
        work = accuracy.paintings(project, video, person)
        unpainted = next((frame for frame in frames if not work.at(frame)), frames[0])
        start = st.session_state.setdefault(f"paint-{name}-{video.id}", player.Go(unpainted))
        layer = AnnotationLayer(project, video, person.root.name, person.root, frames, author=seat.author(project))
        player.show(layer, "paint", start)


def scores(curve: TrainSettings) -> None:
    ready, busy = accuracy.scored_models(project), jobs.cards(project, ["accuracy", "curve"], quiet=True)
    waiting = accuracy.unscored_models(project)
    with st.container(horizontal=True, vertical_alignment="center"):
        if st.button("Score the models", type="primary", disabled=busy or not waiting):
            jobs.start(project, "accuracy", "Scoring models")
        hint = "Trains the newest model's kind again on several numbers of frames, so it takes several trainings' time."
        if st.button("Make a learning curve", help=hint, disabled=busy):
            jobs.start(project, "curve", "Learning curve", settings=curve)
        misses = not st.checkbox(
            "Leave out frames where the model found nothing, as the paper does", **kept("no misses")
        )
    table = accuracy.accuracy(project, ready, misses)
    if table.empty:
        st.info("Paint some frames, then score the models.")
        return
    curves = sorted({model.record.architecture for model in ready if model.record.for_curve})
    views = ["By annotator", "By model", "One frame", *["Learning curve"] * bool(curves)]
    row = st.container(horizontal=True, vertical_alignment="bottom")
    with row:
        view = layout.switch("Show", views, "view of scores")
    if view == "By model":
        figures.show(project, "iou_by_model", count_misses=misses)
    elif view == "Learning curve":
        figures.show(project, "learning_curve", architecture=row.selectbox("Of", curves), count_misses=misses)
    else:
        newest_first = sorted(ready, key=lambda model: (not model.record.for_curve, model.record.created), reverse=True)
        model = row.selectbox(
            "Model", [model.id for model in newest_first], width=220, **kept("scored model", len(ready))
        )
        if view == "By annotator":
            figures.show(project, "iou_by_annotator", model=model, count_misses=misses)
        else:
            one_frame(row, model, table[table.model == model])
    st.dataframe(accuracy.against_consensus(table).round(4), hide_index=True)
    st.caption("t and p are the paper's independent-samples t-test: consensus against single annotators.")
    st.download_button("Download every IoU", lambda: frame_csv(table), "accuracy.csv")


def one_frame(row: DeltaGenerator, model: str, table: pd.DataFrame) -> None:
    worst = accuracy.worst_first(table)
    name = "{video}, frame {frame}: {label}".format_map
    if chosen := row.selectbox("Frame, worst first", worst.to_dict("records"), format_func=name):
        left, right = st.columns(2, gap="large")
        figures.show(project, "painted_outlines", into=left, **chosen)
        figures.show(project, "painted_overlap", model=model, into=right, **chosen)


header, project = layout.begin("Accuracy")
videos = session.need_videos(project)
present = {video.id for video in videos}
reserved = {own: frames for own, frames in evaluation.evaluation_frames(project).items() if own in present}
people = {person.name: person for person in evaluation.annotators(project)}
with header:
    step = layout.switch("Step", ["1 Set up", "2 Paint", "3 Scores"], "step of accuracy")
if not project_labels(project):
    next_step(
        "This page compares models with masks painted by people. It needs labels first.", "annotate", "Annotate a video"
    )
elif step == "1 Set up":
    set_up()
elif not (reserved and people):
    st.info("First set some frames aside and add an annotator, under Set up.")
elif step == "2 Paint":
    paint()
elif curve := accuracy.curve_settings(project):
    scores(curve)
else:
    next_step("There is no model with masks to score yet.", "train", "Train a model")
