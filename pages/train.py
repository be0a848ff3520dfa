"""Train a model, and see how good it is."""

from pathlib import Path
from typing import Any, get_args

import streamlit as st

from octron_engine.jobs.store import start_job
from octron_engine.plots import training as plots
from octron_engine.segment.dataset import Dataset, build_dataset
from octron_engine.segment.estimate import estimate_seconds
from octron_engine.settings import ModelName, TrainSettings
from pages.widgets import jobs, session
from pages.widgets.model_report import compare_models, model_report
from pages.widgets.settings import field
from pages.widgets.text import chart, duration, next_step, plain
from storage.annotations import annotated_videos
from storage.evaluation import evaluation_frames
from storage.models import list_models, usable_models
from storage.project import Project

TITLES = {"compact": "Compact (recommended)"} | {f"yolo11{size}": f"YOLO11{size}" for size in "nsml"}
TASKS = {"segment": "Masks", "pose": "Keypoints"}


@st.cache_data(max_entries=8, show_spinner="Reading the annotations")
def contents(
    root: Path, settings: dict[str, Any], version: object
) -> tuple[list[dict[str, Any]], dict[str, int], list[str]]:
    dataset: Dataset = build_dataset(Project(root), TrainSettings(**settings))
    rows: dict[str, dict[str, Any]] = {}
    for part, samples in dataset.parts.items():
        for sample in samples:
            row = rows.setdefault(
                sample.video.name, {"Video": sample.video.name, "train": 0, "val": 0, "test": 0, "Objects": 0}
            )
            row[part], row["Objects"] = row[part] + 1, row["Objects"] + len(sample.instances)
    notes = [f"Split by {'video' if dataset.by_video else 'blocks of time'}.", *dataset.poses.notes]
    if partial := sum(dataset.lacks_animals(sample) for samples in dataset.parts.values() for sample in samples):
        notes.append(f"{partial} frames lack an animal; wherever it may be is ignored.")
    return list(rows.values()), dict(dataset.left_out), notes


def choose_settings() -> TrainSettings:
    values: dict[str, Any] = {"model": st.selectbox("Model", get_args(ModelName), format_func=TITLES.__getitem__)}
    values["task"] = st.radio("Learn", tasks, format_func=TASKS.__getitem__, horizontal=True)
    with st.expander("Advanced"):
        names = ["epochs", "prune", "watershed"]
        names += (
            ["second_round"]
            if values["model"] == "compact"
            else ["image_size", "patience", "save_period", "scratch", "weights"]
        )
        values |= {name: field(TrainSettings, name) for name in names}
    return TrainSettings(**values)


def live() -> None:
    @st.fragment(run_every=2)
    def curves() -> None:
        if (models := list_models(project)) and not models[-1].done and models[-1].curves().epochs:
            chart(plots.learning(models[-1].curves()), key="live")

    curves()


st.title("Train", anchor=False)
project = session.need_project()
logs = annotated_videos(project)
tasks = ["pose"] * any(annotations.points(frame) for annotations in logs for frame in annotations.frames())
tasks += ["segment"] * any(entry.mask for annotations in logs for entry in annotations.entries())
if not tasks:
    next_step("There is nothing to train on yet. Box each animal once, and propagate.", "annotate", "Annotate a video")
    st.stop()

left, right = st.columns([2, 3], gap="large")
with left:
    settings = choose_settings()
version = [annotations.version for annotations in logs], sorted(map(len, evaluation_frames(project).values()))
rows, left_out, notes = contents(
    project.root, settings.model_dump(include={"model", "task", "prune", "watershed"}), version
)
with right:
    names = {"train": "Training frames", "val": "Validation", "test": "Held out"}
    st.dataframe(rows, column_config=names, height=min(35 * len(rows) + 38, 210))
    st.caption(
        plain(" ".join(notes + [f"Left out: {count} frames, because {why}." for why, count in left_out.items()]))
    )
with left, st.container(horizontal=True, vertical_alignment="center"):
    if st.button("Train", type="primary"):
        start_job(
            project, "train", f"Training {TITLES[settings.model].split()[0]}", settings=settings.model_dump(mode="json")
        )
        st.rerun()
    seconds, measured = estimate_seconds(project, settings, sum(row["train"] for row in rows))
    st.caption(f"About {duration(seconds)}, going by {'the last training' if measured else 'the speed of this CPU'}.")

if jobs.cards(project, ["train", "resume"], quiet=True):
    live()
else:
    for model in [model for model in list_models(project) if not model.done and not model.record.for_curve][-3:]:
        if st.button(f"Resume {model.id}, stopped after {len(model.curves().epochs)} epochs"):
            start_job(project, "resume", f"Training {model.id}", model=model.id)
            st.rerun()
    if models := usable_models(project):
        one, several = st.tabs(["Model", "Compare models"])
        with one:
            model_report(project, models)
        with several:
            compare_models(models)
