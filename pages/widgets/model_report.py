"""How good trained models are."""

from collections.abc import Sequence

import streamlit as st

from octron_engine.settings import KEYPOINT_CUTOFF
from pages.widgets import figures
from pages.widgets.text import duration, plain
from storage.models import SCORE_NAMES, Model, worst_pictures
from storage.project import Project


def model_report(project: Project, models: Sequence[Model]) -> None:
    by_id = {model.id: model for model in reversed(models)}
    with st.container(horizontal=True, vertical_alignment="center"):
        key = f"model-{len(models)}"  # A newly trained model becomes the chosen one.
        model = by_id[st.selectbox("Trained model", list(by_id), label_visibility="collapsed", width=200, key=key)]
        report = model.report()
        st.caption(f"Trained on {len(model.record.split['train'])} frames in {duration(report.seconds)}.")
        st.page_link("pages/track.py", label="Next: track →")
    for column, (name, title) in zip(st.columns(len(SCORE_NAMES)), model.score_names.items(), strict=False):
        column.metric(title, "–" if (value := getattr(report.overall, name)) is None else f"{value:.3f}")
    st.info(plain(" ".join(report.notes)))
    if report.keypoints:
        cutoff = st.number_input("Confidence cut-off", 0.0, 1.0, KEYPOINT_CUTOFF, 0.05, width=160)
        if chart := figures.show(project, "keypoint_errors", model=model.id, cutoff=cutoff):
            st.dataframe(chart.data.round(2), hide_index=True)
    shown = {
        "training_curves": True,
        "precision_recall": report.precision_at_recall,
        "model_confusion": report.held_out_frames,
    }
    for column, figure in zip(st.columns(3), filter(shown.get, shown), strict=False):
        figures.show(project, figure, model=model.id, into=column)
    if worst := worst_pictures(project, model):
        st.subheader("Worst held-out predictions", anchor=False)
        st.caption("The annotation is on the left and the prediction on the right, enlarged where they differ most.")
        for column, (path, (video, score)) in zip(st.columns(3), worst.items(), strict=False):
            column.image(path.read_bytes(), plain(f"{video.name}, frame {score.frame}: IoU {score.iou:.2f}"))
    with st.expander("TensorBoard and settings"):
        st.caption("The TensorBoard logs of every model are in the project's models folder:")
        st.code("tensorboard --logdir models", "bash")
        st.json(model.record.settings, expanded=False)


def compare_models(models: Sequence[Model]) -> None:
    rows = [
        {"Model": model.id, "Training frames": len(model.record.split["train"]), "Held out": report.held_out_frames}
        | {title: getattr(report.overall, name) for name, title in SCORE_NAMES.items()}
        | {"Epochs": len(model.curves().epochs), "Time": duration(report.seconds)}
        for model in reversed(models)
        for report in [model.report()]
    ]
    formats = {title: st.column_config.NumberColumn(format="%.3f") for title in SCORE_NAMES.values()}
    st.dataframe(rows, column_config=formats)
    if len({model.record.split["test"] for model in models}) > 1:
        st.caption(
            "These models were scored on different held-out frames. The Accuracy page compares them on the same ones."
        )
