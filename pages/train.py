"""Train a model, and see how good it is."""

from pathlib import Path

import streamlit as st

from octron_engine.models.families import FAMILIES
from octron_engine.plots import training as plots
from octron_engine.segment.plan import (
    TrainingPlan,
    estimate_seconds,
    interrupted_models,
    learnable_tasks,
    plan_training,
)
from octron_engine.settings import TrainSettings
from pages.widgets import jobs, layout, removing, session
from pages.widgets.model_report import compare_models, model_report
from pages.widgets.settings import field
from pages.widgets.text import duration, plain, stop_with
from storage.annotations import annotated_videos
from storage.evaluation import evaluation_frames
from storage.models import list_models, model_ids, usable_models
from storage.project import Project

TASKS = {"segment": "Masks", "pose": "Keypoints"}
COLUMNS = {"video": "Video", "train": "Training frames", "val": "Validation", "test": "Held out", "objects": "Objects"}


@st.cache_data(max_entries=8, show_spinner="Reading the annotations")
def planned(root: Path, settings: str, version: object) -> TrainingPlan:
    return plan_training(Project(root), TrainSettings.model_validate_json(settings))


def choose_settings() -> TrainSettings:
    default = TrainSettings().model
    titles = {name: family.title + " (recommended)" * (name == default) for name, family in FAMILIES.items()}
    model = st.selectbox("Model", titles, format_func=titles.__getitem__)
    task = st.radio("Learn", tasks, format_func=TASKS.__getitem__, horizontal=True)
    with st.expander("Advanced"):
        names = ["epochs", "prune", "watershed", *FAMILIES[model].settings]
        return TrainSettings(model=model, task=task, **{name: field(TrainSettings, name) for name in names})


@st.fragment(run_every=2)
def live() -> None:
    if (models := list_models(project)) and not models[-1].done and (curves := models[-1].curves()).epochs:
        st.plotly_chart(plots.learning(curves), config={"displaylogo": False}, key="live")


st.title("Train", anchor=False)
project = session.need_project()
logs, every = annotated_videos(project), model_ids(project)
if not (tasks := learnable_tasks(logs)):
    removing.form(project, "models", every)
    stop_with("There is nothing to train on yet. Box each animal once, and propagate.", "annotate", "Annotate a video")

left, right = st.columns([2, 3], gap="large")
with left:
    settings = choose_settings()
version = [annotations.version for annotations in logs], sorted(map(len, evaluation_frames(project).values()))
plan = planned(project.root, settings.model_dump_json(include={"model", "task", "prune", "watershed"}), version)
with right:
    st.dataframe(plan.videos, column_config=COLUMNS, hide_index=True, height=min(35 * len(plan.videos) + 38, 210))
    st.caption(plain(" ".join(plan.notes)))
with left, st.container(horizontal=True, vertical_alignment="center"):
    if st.button("Train", type="primary"):
        jobs.start(project, "train", f"Training {FAMILIES[settings.model].title}", settings=settings)
    seconds, measured = estimate_seconds(project, settings, int(plan.videos.train.sum()))
    st.caption(f"About {duration(seconds)}, going by {'the last training' if measured else 'the speed of this CPU'}.")

if jobs.cards(project, ["train", "resume"], quiet=True):
    live()
else:
    for model in interrupted_models(project)[-3:]:
        if st.button(f"Resume {model.id}, stopped after {len(model.curves().epochs)} epochs"):
            jobs.start(project, "resume", f"Training {model.id}", name=model.id)
    if models := usable_models(project):
        one, several = st.tabs(["Model", "Compare models"])
        with one, layout.explained():
            model_report(project, models)
        with several, layout.explained():
            compare_models(models)
removing.form(project, "models", every)
