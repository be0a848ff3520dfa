"""Figures of skin-pattern clusters."""

import cv2
import numpy as np
import pandas as pd
import plotly.graph_objects as go

from octron_engine.analysis.derivations import PATTERN, analysed_videos
from octron_engine.analysis.pattern.crops import SHAPE
from octron_engine.analysis.pattern.pattern import gallery
from octron_engine.analysis.selection import Selection, query_each
from octron_engine.core.palette import colour, in_order
from octron_engine.plots.charts import BARE, Chart, moments, named_ticks, styled, text
from octron_engine.plots.picture import jpeg_source
from octron_engine.plots.training import learning
from storage import derived
from storage.errors import UserError
from storage.patterns import PatternModel, current_pattern_model
from storage.project import Project
from storage.videos import Video

POINTS = 3000
GREY = "#c3cbd0"


def _model(project: Project) -> PatternModel:
    if not (analysed_videos(project, PATTERN) and (model := current_pattern_model(project))):
        raise derived.out_of_date(PATTERN)
    return model


def pattern_loss(project: Project) -> Chart:
    fit = _model(project).fit()
    table = pd.DataFrame({"training_loss": fit.training_loss, "validation_loss": fit.validation_loss})
    table.insert(0, "epoch", table.index + 1)
    figure = learning(table).update_layout(yaxis_title="Mean squared error")
    return Chart(figure, table)


def pattern_clusters(project: Project) -> Chart:
    classes, videos = _model(project).classes(), analysed_videos(project, PATTERN)
    select = f"""select video, individual, frame, pc1, pc2, cluster, noise, class from patterns
        using sample reservoir({POINTS // len(videos) + 1} rows) repeatable (0)"""
    rows = query_each(project, videos, select, "patterns")
    figure, listed = styled(go.Figure(), "PC1", "PC2", 330), set()
    for (cluster, video), own in rows.groupby(["cluster", "video"]):
        name = "noise" if cluster < 0 else text(f"{cluster} {classes.get(cluster, '')}")
        marker = {"size": 5, "opacity": 1 - 0.7 * own.noise, "color": GREY if cluster < 0 else colour(cluster)}
        legend = {"name": name, "legendgroup": name, "showlegend": cluster not in listed}
        points = moments(video, own.frame, own.individual)
        figure.add_scatter(x=own.pc1, y=own.pc2, mode="markers", marker=marker, **legend, **points)
        listed.add(cluster)
    return Chart(figure.update_layout(legend_tracegroupgap=0), rows, "Faint points are noise.")


def ethogram(project: Project, video: Video) -> Chart:
    """Bouts of each class; until classes are named, of each cluster."""
    classes = sorted(set(_model(project).classes().values()))
    shown = "class" if classes else "if(cluster < 0, null, 'cluster ' || cluster)"
    select = f"""
        select individual, any_value(skin) as skin, min(frame) as frame,
            min(time_s) as start_s, max(time_s + duration_s) as stop_s
        from (
            select *, sum(opens::int) over (partition by individual order by frame) as bout from (
                select *, {shown} as skin,
                    skin is distinct from lag(skin) over own
                    or time_s - lag(time_s + 1.5 * duration_s) over own > 0 as opens
                from patterns window own as (partition by individual order by frame)
            )
        )
        group by individual, bout order by individual, start_s"""
    bouts = Selection(project, video).query(select, "patterns").dropna(subset="skin")
    names = in_order(bouts.individual)
    figure = styled(go.Figure(), "Time (s)", height=max(180, 90 + 34 * len(names)))
    for skin, own in bouts.groupby("skin"):
        shade = colour(classes.index(skin) + 1 if classes else int(skin.split()[1]))
        style = {"orientation": "h", "width": 0.7, "name": text(skin), "marker": {"color": shade, "line_width": 0}}
        place = {"base": own.start_s, "x": own.stop_s - own.start_s, "y": own.individual.map(names.index)}
        figure.add_bar(**moments(video.name, own.frame, own.individual), **place, **style)
    figure.update_yaxes(**named_ticks(names), autorange="reversed")
    return Chart(figure.update_layout(barmode="overlay", showlegend=True), bouts, "Blank is unclassified or unseen.")


def pattern_examples(project: Project) -> Chart:
    """A row of crops for each cluster, with the clusters of one class together."""
    classes, strips = _model(project).classes(), gallery(project)
    if not strips:
        raise UserError("No clusters were found.")
    order = sorted(strips, key=lambda cluster: (cluster not in classes, classes.get(cluster), cluster))
    height, width = SHAPE[0], max(strip.shape[1] for strip in strips.values())
    rows = [np.pad(strips[n], ((0, 0), (0, width - strips[n].shape[1])), constant_values=255) for n in order]
    picture = go.Image(source=jpeg_source(cv2.imencode(".jpg", np.vstack(rows))[1].tobytes()), hoverinfo="skip")
    figure = styled(go.Figure(picture), height=40 + height * len(order)).update_xaxes(visible=False)
    names = [text(f"{classes.get(cluster, '')} {cluster}") for cluster in order]
    figure.update_yaxes(tickvals=(np.arange(len(order)) + 0.5) * height, ticktext=names, **BARE)
    return Chart(figure, pd.DataFrame({"cluster": order, "class": map(classes.get, order)}), "Lightness, head up.")
