"""Figures of how sure the keypoints are."""

import plotly.graph_objects as go

from octron_engine.plots.charts import Chart
from octron_engine.plots.style import styled, text
from octron_engine.tables.likelihoods import ALL, KEYPOINT_LIKELIHOOD, VIDEO_LIKELIHOOD, likelihoods, posed_videos
from storage.project import Project
from storage.videos import Video


def keypoint_likelihood(project: Project, video: Video) -> Chart:
    rows = likelihoods(project, posed_videos(project, [video]))
    if rows.mean_likelihood.isna().all():
        return Chart(None, rows.drop(columns=["mean_likelihood", "flag"]), "These keypoints came with no likelihoods.")
    whole, each = rows.iloc[0], rows[rows.keypoint != ALL]
    names = each.keypoint if each.keypoint.is_unique else each.label + ": " + each.keypoint
    colours = ["#e03131" if flag else "#0b7285" for flag in each.flag]
    figure = go.Figure(go.Bar(y=each.mean_likelihood, marker_color=colours, hovertemplate="%{y:.3f}<extra></extra>"))
    figure.add_hline(KEYPOINT_LIKELIHOOD, line={"dash": "dot", "width": 1})
    figure.update_xaxes(tickvals=list(range(len(each))), ticktext=list(map(text, names)))
    note = f"The video's mean is {whole.mean_likelihood:.3f}"
    note += f", below {VIDEO_LIKELIHOOD}: check its tracks." if whole.flag else "."
    note += f" Red keypoints are below {KEYPOINT_LIKELIHOOD:.2f}." if each.flag.any() else ""
    return Chart(styled(figure, y="Mean likelihood"), rows, note)
