"""From midlines that run head to tail, the tables of angles, bending and undulation."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from octron_engine.analysis import head_tail, undulation
from octron_engine.analysis.measures import MeasureRow, measure_columns
from octron_engine.analysis.settings import PostureSettings
from octron_engine.core.intervals import split_by
from octron_engine.trajectories import kinematics
from octron_engine.trajectories.loader import Trajectories, view
from storage.analysis_schemas import MIDLINE_POINTS
from storage.derived import Tables

KEPT = ["neck", "thicker_end", "confidence", "thickness_confidence", "coiled", "filled"]
_XY = np.array([1, 1j], np.complex64)


def along(points: np.ndarray, share: np.ndarray) -> np.ndarray:
    """(n, 2): the place on each of (n, 33, 2) midlines that is its `share` of the way from the head."""
    past, before = np.modf(share * (MIDLINE_POINTS - 1))
    each, at = np.arange(len(points)), before.astype(int)
    return (1 - past[:, None]) * points[each, at] + past[:, None] * points[each, at + 1]


def posture_tables(trial: Trajectories, rows: pd.DataFrame, points: np.ndarray, settings: PostureSettings) -> Tables:
    """From rows that have the columns `KEPT`, and their (n, 33, 2) midlines in pixels, NaN where there is none."""
    line, missing = points @ _XY, np.isnan(points[:, 0, 0])
    head, tail, length = line[:, 0], line[:, -1], head_tail.lengths(points)
    to_background = view(rows)
    true_length = length * np.abs(to_background)
    nose = head - along(points, rows.neck.to_numpy()) @ _XY
    beside = ((line[:, 1:-1] - tail[:, None]) * np.conj(head - tail)[:, None]).imag / np.maximum(length, 1)[:, None]
    offsets = pa.array(np.cumsum([0, *~missing]) * 2 * MIDLINE_POINTS, pa.int32())
    columns: dict[str, Any] = {name: rows[name] for name in ("frame", "time_s", "individual", "stretch", *KEPT)}
    columns |= {
        **{"label": rows.kind, "head_x": head.real, "head_y": head.imag, "tail_x": tail.real, "tail_y": tail.imag},
        **{"length_px": true_length, "length_mm": true_length * (trial.setup.mm_per_px or np.nan)},
        "heading_deg": kinematics.bearing(np.angle(nose * to_background)),
        "head_angle_deg": np.degrees(np.angle(nose * np.conj(head - tail))),
        "curvature": np.sign(np.round(beside, 2)).mean(axis=1),
        "straightness": np.abs(head - tail) / np.maximum(length, 1e-9),
        "midline": pa.ListArray.from_arrays(offsets, points[~missing].ravel(), mask=pa.array(missing)),
    }
    front, middle, back = (line[:, (MIDLINE_POINTS - 1) * quarter // 4] for quarter in (1, 2, 3))
    bend = np.angle((front - middle) * np.conj(middle - back), deg=True)
    series, spectra, measures = _rhythm(trial, rows, columns["heading_deg"], bend, settings)
    columns |= dict(zip(("swing_deg", "amplitude_deg", "frequency_hz"), series, strict=True))
    sizes = rows.assign(length=true_length * trial.setup.scale, straightness=columns["straightness"])
    for name, own in sizes.groupby("individual", observed=True):
        measures += [
            (name, "time coiled", None, own.duration_s[own.coiled].sum(), "s"),
            (name, "body length", None, own.length.dropna().median(), trial.setup.unit),
            (name, "straightness", None, own.straightness.dropna().median(), ""),
        ]
    return {"postures": columns, "spectra": dict(spectra), "posture_measures": measure_columns(trial, measures, rows)}


def _rhythm(
    trial: Trajectories, rows: pd.DataFrame, heading: np.ndarray, bend: np.ndarray, settings: PostureSettings
) -> tuple[np.ndarray, pd.DataFrame, list[MeasureRow]]:
    """Swing, amplitude and frequency as (3, rows); and each animal's spectrum and measures."""
    rate, time, known = trial.rate, rows.time_s.to_numpy(), np.flatnonzero(~np.isnan(heading))
    seen = rows[["frame", "stretch", "individual"]].iloc[known]
    steps = np.diff(seen.frame, prepend=0) / trial.stride
    lost = steps - 1 > max(undulation.LONGEST_GAP_S * rate, undulation.LONGEST_GAP_FRAMES)
    changed = (np.diff(seen.stretch, prepend=-1) != 0) | (np.diff(pd.factorize(seen.individual)[0], prepend=-1) != 0)
    swings: dict[str, list[tuple[np.ndarray, np.ndarray, np.ndarray]]] = {}
    for at in (known[own] for own in split_by(np.cumsum(changed | lost))):
        if time[at[-1]] - time[at[0]] >= undulation.SHORTEST_S and len(at) >= 8:
            even = np.arange(time[at[0]], time[at[-1]] + 0.5 / rate, 1 / rate)
            steady = np.interp(even, time[at], np.unwrap(heading[at], period=360))
            swings.setdefault(rows.individual.iloc[at[0]], []).append((at, even, steady))
    series, spectra, measures = np.full((3, len(rows)), np.nan), list[tuple[str, float, float]](), list[MeasureRow]()
    paper, lowest = settings.method == "paper", max(undulation.LOWEST_HZ, 1 / settings.detrend_s)
    for name, stretches in swings.items():
        swinging = [undulation.swing(steady, rate, settings.detrend_s) for _, _, steady in stretches]
        frequencies, power = undulation.spectrum(swinging, rate, settings.segment_s)
        spectra += zip([name] * len(power), frequencies, power, strict=True)
        # Where frames are skipped, any rhythm could be the alias of a faster one that the video shows.
        dense = [trial.stride == 1 and len(at) >= undulation.LEAST_SEEN * len(even) for at, even, _ in stretches]
        peak = wave = np.nan
        if sound := [own for own, enough in zip(stretches, dense, strict=True) if enough]:
            peak = undulation.wave_frequency([steady for _, _, steady in sound], rate, settings.segment_s, lowest)
            peak = undulation.fitted_frequency(frequencies, power, peak) if paper else peak
            bends = [np.interp(even, time[at], np.unwrap(bend[at], period=360)) for at, even, _ in sound]
            wave = undulation.wave_frequency(bends, rate, settings.segment_s)
        for (at, even, steady), swing, enough in zip(stretches, swinging, dense, strict=True):
            series[0, at] = np.interp(time[at], even, swing)
            if enough and (paper or not np.isnan(peak)):
                rhythm = swing if paper else undulation.around(steady, rate, peak)
                series[1:, at] = [np.interp(time[at], even, values) for values in undulation.envelope(rhythm, rate)]
        amplitude = pd.Series(series[1, rows.individual == name]).dropna().median()
        measures += [(name, "undulation peak", None, peak, "Hz"), (name, "undulation amplitude", None, amplitude, "°")]
        measures.append((name, "body wave peak", None, wave, "Hz"))
    return series, pd.DataFrame(spectra, columns=["individual", "frequency_hz", "power"]), measures
