import numpy as np
import pytest
from typer.testing import CliRunner

from octron_engine.analysis.registry import analyse
from octron_engine.analysis.selection import Selection, smoothed
from octron_engine.cli import app
from octron_engine.exchange.report import report_html
from octron_engine.plots.registry import FIGURES, draw
from storage import evaluation
from storage.annotations import Change
from storage.dashboards import Pin, pin
from storage.errors import UserError
from storage.labels import ObjectKey
from storage.masks import Mask, union
from storage.models import find_model
from storage.setups import update_setup
from storage.videos import list_videos
from tests.analysis.test_posture import tapered, track_masks


def test_every_figure_has_its_function():
    assert all(figure.draw.load().__name__ == name for name, figure in FIGURES.items())


def test_outlines_follow_the_masks_in_the_videos_unit(walkers, video):
    update_setup(walkers, video, mm_per_px=2)
    lines = draw(walkers, "outlines", video=video.name, individuals=["fish_1"], count=2).data.groupby("frame")
    assert lines.x_mm.agg(["min", "max"]).to_numpy().tolist() == [[-1, 19], [353, 373]]
    assert "Frame 30" in draw(walkers, "close_up", video=video.name, individual="fish_1", time_s=20 / 30).note


def test_a_close_up_turns_the_head_up_and_a_straight_body_has_no_bend(project, video):
    track_masks(project, video, lambda n: tapered(np.linspace((90 + 2 * n, 100), (20 + 2 * n, 100), 80)))
    analyse(project, "posture")
    chart = draw(project, "close_up", video=video.name, individual="eel_1", head_up=True)
    widths = chart.data.groupby(chart.data.y_px < 100).x_px.agg(np.ptp)
    assert np.ptp(chart.data.y_px) > 75 and widths[True] > widths[False] + 3
    assert "eel_1 heads" in draw(project, "midlines", video=video.name, time_s=0).note
    assert draw(project, "trajectories", video=video.name, colour_by="bend").data.bend.count() == 60


def test_smoothing_does_not_reach_across_a_gap(walkers, video):
    rows = smoothed(Selection(walkers, video, ["fish_1"]), "kinematics", "x + 1000 * (frame > 25)::int", 0.5)
    assert rows.value.to_numpy() == pytest.approx(3 * rows.frame + 4.5 + 1000 * (rows.frame > 25), abs=1e-3)


def test_model_figures_can_be_reported_and_the_overlap_is_the_iou(trained, pair):
    from octron_engine.segment import accuracy

    (video,), model = list_videos(trained), find_model(trained)
    accuracy.draw_evaluation_set(trained, [video], 1)
    (frame,) = evaluation.evaluation_frames(trained)[video.id]
    truth = union(pair.frame(frame)[1].values())
    for name, shift in (("A", 0), ("B", 2)):
        work = accuracy.paintings(trained, video, evaluation.add_annotator(trained, name))
        work.write(
            [Change(ObjectKey("squid", "squid"), frame, "mask", mask=Mask(truth.x0 + shift, truth.y0, truth.pixels))]
        )
    with pytest.raises(UserError, match="score the models"):
        draw(trained, "iou_by_model")
    accuracy.predict_evaluation_set(trained, model)
    place = {"video": video.name, "frame": frame, "label": "squid"}
    areas = draw(trained, "painted_overlap", model=model.id, **place).data.area_px2
    assert areas[2] / areas.sum() == pytest.approx(draw(trained, "iou_by_model").data.iou.iloc[-1])
    assert draw(trained, "painted_outlines", **place).data.area_px2.tolist() == [truth.area] * 2
    for name in ("training_curves", "precision_recall", "model_confusion", "iou_by_annotator"):
        pin(trained, "Model", Pin(figure=name, title=name, parameters={"model": model.id}))
    assert report_html(trained)[1] == []


@pytest.mark.parametrize(
    ("arguments", "message"), [(["postur"], "Choose from: movement"), (["shape", "--flip", "fish_1"], "posture")]
)
def test_a_mistaken_analyse_command_runs_nothing(walkers, arguments, message):
    with pytest.raises(UserError, match=message):
        CliRunner().invoke(app, ["analyse", str(walkers.root), *arguments], catch_exceptions=False)
