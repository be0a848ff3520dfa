"""Find the bouts in which two animals interact, by a rule or a classifier, and score them against labels."""

from functools import partial
from typing import Any, get_args

import numpy as np
import pandas as pd
import streamlit as st

from octron_engine.behaviour.bouts import apply_rule
from octron_engine.behaviour.classifier import read_classifier
from octron_engine.behaviour.detect import detect, recipes
from octron_engine.behaviour.distances import animals_of
from octron_engine.behaviour.settings import BEHAVIOR, MARGINS, MIN_FRAMES, Grid, Recipe, Rule
from octron_engine.behaviour.summary import footage_left
from octron_engine.behaviour.sweep import margin_tests
from octron_engine.behaviour.train import rivals_of
from octron_engine.behaviour.truth import labelled_behaviors
from octron_engine.plots.interactions import Metric
from pages.widgets import analysis, figures, jobs, layout, session
from pages.widgets.choices import kept, remember
from pages.widgets.pairs import choose_measure
from pages.widgets.text import next_step, plain, stop_with
from storage import history


def show_scores(table: pd.DataFrame) -> None:
    for column, (by, own) in zip(st.columns(2), table.groupby(table.by != "frame"), strict=True):
        column.markdown("**By event, and footage left to watch**" if by else "**By frame**")
        column.dataframe(own.drop(columns="by").round(3), hide_index=True)


def to_review(message: str) -> None:
    remember("Review", "view of events")
    st.success(plain(message))
    st.page_link("pages/events.py", label="**Review them →**")


def by_rule() -> None:
    distance, columns = animals.distance(measure), st.columns(5, vertical_alignment="bottom")
    if np.isnan(distance).all():
        st.info("These two are never tracked in the same frame of the trial, with these keypoints and this confidence.")
        return
    usual = float(f"{np.nanquantile(distance, 0.2):.2g}") or 1.0
    start = last.rule if last and last.rule else Rule(max_distance=usual, min_frames=MIN_FRAMES[0])
    own = partial(kept, "rule", video.id)
    nearer = columns[0].number_input(
        f"Nearer than ({unit})", 0.0, value=start.max_distance, step=5.0, format="%g", **own("distance", unit)
    )
    least = columns[1].number_input("For at least (frames)", 1, value=start.min_frames, **own("least"))
    margin = columns[2].number_input("Merge within (frames)", 0, value=start.margin, **own("margin"))
    name = columns[3].text_input("Call them", last.behavior if last else (*labels, BEHAVIOR)[0], **own("name"))
    keep = columns[4].button("Keep as events", type="primary", width="stretch")
    rule = Rule(max_distance=nearer, min_frames=least, margin=margin)
    recipe = Recipe(behavior=name.strip(), measure=measure, rule=rule)
    st.caption(
        f"{footage_left(project, video, apply_rule(distance, rule))} At {video.fps:.4g} frames a second, "
        f"the least length is {rule.min_frames / video.fps:.2f} s and the margin {rule.margin / video.fps:.2f} s."
    )
    if keep:
        with history.step():
            bouts = sum(len(detect(project, each, recipe)) for each in pooled)
        to_review(f"Kept {bouts} bouts.")
    chosen: dict[str, Any] = {"measure": measure.model_dump(), "rule": rule.model_dump()}
    figures.show(project, "distance_series", video=video.name, **chosen)
    figures.show(project, "distance_distribution", videos=names, measures=described, labels=labels)
    if labels:
        chart = figures.show(project, "event_confusion", "Against the labels", videos=names, labels=labels, **chosen)
        if chart and chart.figure:
            show_scores(chart.data)


def by_sweep() -> None:
    columns = st.columns(4)
    distances = columns[0].text_input(
        f"Distances ({unit})", placeholder="Automatic", help="Such as: 100 150", **kept("sweep", unit)
    )
    least = columns[1].text_input("Least frames", " ".join(map(str, MIN_FRAMES)), **kept("sweep", "least"))
    margins = columns[2].text_input("Margins", " ".join(map(str, MARGINS)), **kept("sweep", "margins"))
    metric = columns[3].selectbox("Score", get_args(Metric), **kept("sweep", "score"))
    grid = Grid(distances=distances.split(), min_frames=least.split(), margins=margins.split())
    chosen: dict[str, Any] = {"measures": described, "grid": grid.model_dump(), "metric": metric}
    if chart := figures.show(project, "rule_sweep", videos=names, labels=labels, **chosen):
        st.markdown("**Does the margin matter?**")
        st.dataframe(margin_tests(chart.data).round(3), hide_index=True)
        st.caption("The paper's four tests. They treat as independent two sets of bouts from the same footage.")
        st.dataframe(chart.data.round(3), hide_index=True)


def by_classifier() -> None:
    if st.button("Train and test", type="primary"):
        measures = strategies or rivals_of(measure)
        jobs.start(project, "classifier", f"Learning {labels[0]}", videos=names, measures=measures, behaviors=labels)
    if jobs.cards(project, ["classifier"], quiet=True):
        return
    for recipe in recipes(project, video):
        if recipe.classifier and (recipe.behavior, recipe.measure.pair) == (labels[0], measure.pair):
            classifier = read_classifier(project, recipe.classifier)
            to_review("The classifier's bouts are kept as events.")
            show_scores(classifier.table())
            st.caption(plain(classifier))
            return
    st.info("Learns the labelled behaviour from distances, headings and speeds, and tests it beside the best rule.")


VIEWS = {"Rule": by_rule, "Sweep": by_sweep, "Classifier": by_classifier}
header, project = layout.begin("Interactions")
videos = session.need_tracks(project)
with header:
    video = session.choose_video(videos, hide_label=True)
    view = layout.switch("View", VIEWS, "view of interactions")
animals = animals_of(project, video)
unit = animals.setup.own_unit
if len(animals.individuals) < 2:
    stop_with("An interaction needs two tracked animals, and this video has fewer.")
last = next((recipe for recipe in recipes(project, video) if recipe.rule), None)
measure, strategies = choose_measure(video, animals, last.measure if last else None)
described = {name: own.model_dump() for name, own in (strategies or {measure.partner_point: measure}).items()}
left, right = st.columns(2)
known = labelled_behaviors(project, videos)
only = known if len(known) == 1 else []
labels = left.multiselect(
    "Labels to compare with", known, only, placeholder="None", **kept("compared labels", bool(known))
)
with right:
    names = analysis.choose_videos(videos, video)
pooled = [own for own in videos if own.name in names]
if labels or view == "Rule":
    VIEWS[view]()
else:
    next_step("This needs labelled events. Choose some above, or import them from BORIS.", "events", "Label events")
