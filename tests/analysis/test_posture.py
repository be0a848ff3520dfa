import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra.numpy import arrays

from octron_engine.analysis import undulation
from octron_engine.analysis.midline import midline
from octron_engine.analysis.posture import flip
from octron_engine.analysis.registry import analyse
from octron_engine.analysis.settings import PostureSettings
from octron_engine.analysis.shape import against_speed, read_basis
from octron_engine.models.protocol import Detection
from octron_engine.settings import LinkSettings
from octron_engine.track.link import link_video
from octron_engine.workflows.simulate.recording import Recording
from octron_engine.workflows.simulate.scene import Scene
from storage.labels import Label
from storage.masks import Mask
from storage.setups import update_setup
from tests.analysis.conftest import rows
from tests.helpers import omissions, simulated, store_detections


def swimmer(project, **scene):
    recording = Recording(Scene(**{"animals": 1, "size": 320, "parts": False, "patterns": False} | scene))
    link_video(simulated(project, recording)[0], LinkSettings(animals=1))
    return recording


def tapered(points, thick=7, thin=2):
    canvas = np.zeros((256, 256), np.uint8)
    for (x, y), radius in zip(points, np.linspace(thick, thin, len(points)), strict=True):
        cv2.circle(canvas, (round(16 * x), round(16 * y)), round(16 * radius), 1, -1, shift=4)
    return Mask.trimmed(canvas)


@given(arrays(bool, (9, 14)).filter(np.any))
def test_any_mask_has_a_midline_near_it(picture):
    points = midline(Mask.trimmed(picture)).points
    assert points.shape == (33, 2) and (points > -3).all() and (points < (17, 12)).all()


@pytest.mark.parametrize("radius", [30, 100])
def test_the_midline_of_an_arc(radius):
    turns = np.linspace(0, 4, 300)
    line = midline(tapered(128 + radius * np.stack([np.cos(turns), np.sin(turns)], axis=1), 5, 5))
    assert np.abs(np.hypot(*(line.points - 128).T) - radius).mean() < 0.6
    assert np.hypot(*np.diff(line.points, axis=0).T).sum() == pytest.approx(4 * radius + 10, rel=0.04)


@pytest.mark.parametrize("fps", [7, 30])
def test_a_two_hertz_head_scan_comes_back(project, fps):
    recording = swimmer(project, fps=fps, frames=20 * fps)
    analyse(project, "posture")
    assert rows(project, "select value from measures where measure = 'undulation peak'") == [
        (pytest.approx(2, abs=0.1),)
    ]
    assert rows(project, "select median(frequency_hz) from postures") == [(pytest.approx(2, abs=0.1),)]
    heading = np.radians([row[0] for row in rows(project, "select heading_deg from postures order by frame")])
    assert (np.cos(heading - recording.moves.heading[:, 0]) > 0.8).all()


def test_no_rhythm_gives_no_peak():
    wander = np.cumsum(np.random.default_rng(0).normal(0, 3, 1800))
    assert np.isnan(undulation.peak_frequency(*undulation.spectrum([undulation.swing(wander, 30, 5)], 30, 40)))


def track_masks(project, video, mask_at):
    link_video(
        store_detections(project, video, [Label(name="eel")], lambda n: [Detection("eel", mask_at(n), 0.9)]),
        LinkSettings(animals=1),
    )


def test_the_leading_end_is_the_head_even_if_thin_and_a_flip_lasts(project, video):
    track_masks(project, video, lambda n: tapered(np.linspace((20 + 2 * n, 100), (90 + 2 * n, 100), 80), 8, 1.5))
    query = "select distinct head_x > tail_x from postures"
    analyse(project, "posture", settings=PostureSettings(method="paper"))
    assert rows(project, query) == [(False,)]
    analyse(project, "posture", settings=PostureSettings(method="robust"))
    assert rows(project, query) == [(True,)]
    flip(project, video, "eel_1")
    assert rows(project, query) == [(False,)]
    update_setup(project, video, start_s=1)
    assert rows(project, query) == [] and "out of date" in omissions(project, query)[0]
    analyse(project, "posture", settings=PostureSettings(method="robust"))
    assert rows(project, query) == [(False,)]


def test_a_coil_is_flagged_and_the_head_is_the_same_end_after_it(project, video):
    def body(frame):
        along = np.linspace(0, 1, 120)
        if 25 <= frame < 35:
            return tapered(128 + 17 * np.stack([np.cos(7 * along), np.sin(7 * along)], axis=1))
        return tapered(
            128 + np.stack([110 * (along - 0.5) * (1 if frame < 25 else -1), 6 * np.sin(6 * along + frame)], axis=1)
        )

    track_masks(project, video, body)
    analyse(project, "posture")
    query = "select min(frame), max(frame), coiled, head_x < 128 from postures group by coiled, head_x < 128 order by 1"
    assert rows(project, query) == [(0, 24, False, True), (25, 34, True, None), (35, 59, False, False)]


def test_the_papers_method_fills_only_short_unsure_runs(project, video):
    def even(frame):
        return 10 <= frame < 13 or 30 <= frame < 45

    track_masks(project, video, lambda n: tapered(np.linspace((60, 100), (160, 100), 80), 8, 8 if even(n) else 1.5))
    analyse(project, "posture", settings=PostureSettings(method="paper", max_gap_s=0.3))
    assert rows(project, "select list(frame) filter (filled), count(*) - count(head_x) from postures") == [
        ([10, 11, 12], 15)
    ]


@pytest.mark.parametrize("parts", [True, False])
def test_elongation_with_speed_is_a_leading_shape_component(project, parts):
    swimmer(project, frames=360, parts=parts)
    analyse(project, "shape")
    component = max((1, 2), key=lambda number: abs(against_speed(project, number).r))
    fit, basis = against_speed(project, component), read_basis(project)
    fast, slow = (basis.highest, basis.lowest) if fit.r > 0 else (basis.lowest, basis.highest)
    assert abs(fit.r) > 0.8
    assert (fast[component - 1] > 0.5).any(axis=1).sum() > (slow[component - 1] > 0.5).any(axis=1).sum()


def test_a_slow_body_wave_is_found_in_broken_stretches_and_noise_is_not():
    rng = np.random.default_rng(1)
    noise = [rng.normal(0, 10, count) for count in (50, 200, 450, 80)]
    waves = [40 * np.sin(2 * np.pi * 0.35 * np.arange(len(own)) / 15) + own for own in noise]
    assert undulation.wave_frequency(waves, 15, 40) == pytest.approx(0.35, abs=0.03)
    assert np.isnan(undulation.wave_frequency([np.cumsum(own) for own in noise], 15, 40))
