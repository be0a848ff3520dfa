from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import signal, stats

from octron_engine.analysis import undulation
from octron_engine.analysis.angles import means
from octron_engine.analysis.posture_tables import _rhythm
from octron_engine.analysis.registry import analyse
from octron_engine.analysis.selection import Selection, smoothed
from octron_engine.analysis.settings import PostureSettings
from octron_engine.plots.registry import draw
from storage.setups import update_setup
from tests.analysis.test_posture import tapered, track_masks

SHAPES = [np.sin, lambda phase: signal.sawtooth(phase, 0.5), signal.square, signal.sawtooth]


def measured(hertz, frames, stride=1, unknown=(), stretch=0, **settings):
    """Of a head and a body that swing 20° about 0°, at 30 frames a second, in rows for just these frames."""
    rows = pd.DataFrame({"frame": frames, "time_s": frames / 30, "individual": "eel", "stretch": stretch})
    angle = np.where(np.isin(frames, unknown), np.nan, 20 * np.sin(2 * np.pi * hertz * frames / 30))
    trial = SimpleNamespace(rate=30 / stride, stride=stride)
    series, _, measures = _rhythm(trial, rows, angle % 360, angle, PostureSettings(**settings))
    found = {row[1]: row[3] for row in measures}
    return [found.get(name, np.nan) for name in ("undulation peak", "body wave peak", "undulation amplitude")], series


@pytest.mark.parametrize("method", ["robust", "paper"])
@pytest.mark.parametrize("hertz", [0.3, 0.4, 8])
def test_a_slow_swing_gives_its_own_frequency_and_not_a_harmonic(hertz, method):
    (peak, wave, amplitude), _ = measured(hertz, np.arange(1800), method=method)
    assert [peak, wave] == pytest.approx([hertz] * 2, abs=0.02)
    assert method == "paper" or amplitude == pytest.approx(20, rel=0.02)


@pytest.mark.parametrize("method", ["robust", "paper"])
@pytest.mark.parametrize(("hertz", "stride"), [(8, 3), (2, 3), (8, 1)])
def test_after_skipping_frames_there_is_no_peak_even_if_nothing_says_that_they_were(hertz, stride, method):
    found, series = measured(hertz, np.arange(0, 1800, 3), stride, method=method)
    assert np.isnan(found).all() and np.isnan(series[1:]).all() and not np.isnan(series[0]).any()


def test_a_run_survives_short_gaps_but_not_long_ones_or_a_new_stretch():
    frames = np.arange(1800)
    lost = frames[np.random.default_rng(0).random(1800) < 0.1]
    for found, _ in (measured(2, np.setdiff1d(frames, lost)), measured(2, frames, unknown=lost)):
        assert found[:2] == pytest.approx([2, 2], abs=0.02) and found[2] == pytest.approx(20, rel=0.05)
    for _, series in (measured(2, frames[frames % 70 < 50]), measured(2, frames, stretch=frames // 50)):
        assert np.isnan(series).all(), "no piece lasts two seconds"


def test_a_peak_is_right_or_absent_and_ordinary_rhythms_have_one():
    rng, ordinary = np.random.default_rng(0), 0
    for _ in range(400):
        rate, seconds = rng.choice([7, 15, 30, 60, 200]), rng.choice([3, 6, 10, 20, 60])
        time, hertz = np.arange(seconds * rate) / rate, np.exp(rng.uniform(np.log(0.05), np.log(rate / 2)))
        shape, amplitude = rng.integers(4), rng.choice([0, 20, 20, 60])
        angle = amplitude * SHAPES[shape](2 * np.pi * hertz * time + rng.uniform(0, 7)) + rng.uniform(-20, 20) * time
        angle += rng.normal(0, rng.choice([0, 1, 4]), len(time))
        angle += np.cumsum(rng.normal(0, rng.choice([0, 5]) / np.sqrt(rate), len(time)))
        peak, case = undulation.wave_frequency([angle], rate, 40, 0.2), (rate, seconds, hertz, shape, amplitude)
        assert np.isnan(peak) or (amplitude and abs(peak - hertz) < max(0.03 * hertz, 0.02, 0.5 / seconds)), case
        if amplitude and shape < 2 and max(0.3, 10 / seconds) <= hertz <= rate / 3:
            ordinary += 1
            assert not np.isnan(peak), case
    assert ordinary > 40


@pytest.mark.parametrize("weaving_hz", [0.1, 0.37, 0.5])
def test_a_head_scan_is_found_on_a_wider_and_less_regular_weaving(weaving_hz):
    time, rng = np.arange(1800) / 30, np.random.default_rng(0)
    weaving = 40 * np.sin(2 * np.pi * weaving_hz * time + np.cumsum(rng.normal(0, 0.1, 1800)))
    angle = 15 * np.sin(2 * np.pi * 2 * time) + weaving + rng.normal(0, 1, 1800)
    assert undulation.wave_frequency([angle], 30, 40, 0.2) == pytest.approx(2, abs=0.02)


def test_angles_are_averaged_and_smoothed_as_angles(project, video):
    def body(frame):
        turn = np.radians(10 if frame % 2 else -10)
        return tapered(128 + np.linspace(50, -50, 80)[:, None] * (np.cos(turn), np.sin(turn)), 8, 1.5)

    def off(degrees):
        return np.abs((np.asarray(degrees, float) + 180) % 360 - 180).max()

    track_masks(project, video, body)
    update_setup(project, video, stimuli=[{"name": "tap", "time_s": frame / video.fps} for frame in (20, 31)])
    analyse(project, "posture", settings=PostureSettings(method="paper"))
    chart = draw(
        project, "around_stimuli", video=video.name, stimulus="tap", series="Heading", before_s=0.3, after_s=0.3
    )
    assert off(chart.data.value[chart.data.repeats == 2]) < 3 and off(chart.figure.data[-1].y) < 15
    assert off(smoothed(Selection(project, video), "postures", "heading_deg", 0.2).value[10:-10]) < 3


@pytest.mark.parametrize(
    ("column", "low", "high"),
    [("heading_deg", 0, 360), ("course_deg", 0, 360), ("head_angle_deg", -180, 180), ("orientation_deg", 0, 180)],
)
def test_the_mean_of_animals_is_scipys_circular_mean(column, low, high):
    values, groups = pd.Series(np.random.default_rng(0).uniform(low, high, 60)), pd.Series(np.arange(60) // 3)
    assert means(column, values, groups).to_numpy() == pytest.approx(
        stats.circmean(values.to_numpy().reshape(-1, 3), high, low, axis=1), abs=1e-4
    )
    pairs = means(column, pd.Series([low + 10, high - 10, low, (low + high) / 2]), pd.Series([0, 0, 1, 1]))
    assert pairs[0] == low and np.isnan(pairs[1])
