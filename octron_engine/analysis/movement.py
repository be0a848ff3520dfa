"""Speed, distance, immobility, neighbours and zones: frame by frame, in time bins, and over the whole trial."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from octron_engine.analysis.measures import measure_columns
from octron_engine.analysis.settings import MovementSettings
from octron_engine.core.geometry import inside, norms
from octron_engine.core.progress import Progress
from octron_engine.trajectories import kinematics
from octron_engine.trajectories.loader import Trajectories
from storage.derived import Tables
from storage.project import Project
from storage.videos import Video

USUAL_BINS = 10  # By default a trial has about this many time bins, of a round length.
ROUND_BINS_S = (0.1, 0.2, 0.5, 1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600)


def measure(project: Project, video: Video, progress: Progress, settings: MovementSettings) -> Tables:
    trial = Trajectories(project, video)
    columns, seconds = _kinematics(trial, settings), trial.stop_s - trial.start_s
    width = settings.bin_s or min(ROUND_BINS_S, key=lambda size: abs(np.log(USUAL_BINS * size / seconds)))
    time_bin = ((trial.rows.time_s.to_numpy() - trial.start_s) / width + 1e-9).astype(np.int64)
    binned = pd.DataFrame(
        _measures(trial, columns, time_bin), columns=["bin", "individual", "measure", "detail", "value", "unit"]
    )
    return {
        "kinematics": columns,
        "time_bins": {**binned, "start_s": trial.start_s + binned.bin * width, "coverage": 1 + 0 * binned.bin},
        "movement_measures": measure_columns(trial, [row[1:] for row in _measures(trial, columns, None)], trial.rows),
    }


def _kinematics(trial: Trajectories, settings: MovementSettings) -> dict[str, Any]:
    rows = trial.rows
    time, stretch, length, duration = (rows[name].to_numpy() for name in ("time_s", "stretch", "length", "duration_s"))
    sigma = (settings.smoothing_s or 2 / 30) * trial.rate
    axes = ["x", "y", "z"] if trial.setup.is_3d else ["x", "y"]
    place, velocity = kinematics.local_line(time, rows[axes].to_numpy(), stretch, sigma)
    _, acceleration = kinematics.local_line(time, np.nan_to_num(velocity), stretch, 0)
    speed, threshold = norms(velocity), settings.immobile_speed * length
    level = norms(velocity[:, :2])
    turning = (velocity[:, 0] * acceleration[:, 1] - velocity[:, 1] * acceleration[:, 0]) * length
    arena = rows.arena.cat.codes.to_numpy().astype(np.int64) + 1
    zone_bits = np.zeros(len(rows), np.int64)
    for number, zone in enumerate(trial.setup.zones):
        zone_bits[inside(place[:, :2], zone.outline)] |= 1 << number
    columns = {
        name: rows[name] for name in ("frame", "time_s", "individual", "stretch", "duration_s", "area", "interpolated")
    }
    columns |= {
        "heading_deg": kinematics.bearing(rows.heading.to_numpy()),
        "course_deg": np.where(
            level > 1e-6 * np.nan_to_num(length), kinematics.bearing(np.arctan2(velocity[:, 1], velocity[:, 0])), np.nan
        ),
        "curvature": np.divide(turning, level**3, out=np.full(len(rows), np.nan), where=level > threshold),
        "immobile": pd.arrays.BooleanArray(
            kinematics.lasting(speed < threshold, duration, stretch, settings.immobile_s), np.isnan(length)
        ),
        "zone_bits": zone_bits,
    }
    nothing, setup = np.full(len(rows), np.nan, np.float32), trial.setup

    def millimetres(values: np.ndarray) -> np.ndarray:
        return (values * setup.scale).astype(np.float32) if setup.unit == "mm" else nothing

    for axis, values in ({"z": nothing} | dict(zip(axes, place.T, strict=True))).items():
        columns[axis], columns[f"{axis}_mm"] = values.astype(np.float32), millimetres(values)
    lengths = {
        "step{}": kinematics.steps(place, stretch),
        "speed{}_s": speed,
        "acceleration{}_s2": norms(acceleration),
        "nearest{}": kinematics.nearest_neighbour(place, rows.frame.to_numpy() * (arena.max(initial=0) + 1) + arena),
    }
    for name, values in lengths.items():
        by_unit = {
            "px": nothing,
            "units": nothing,
            "mm": millimetres(values),
            setup.own_unit: values.astype(np.float32),
        }
        columns |= {name.format(f"_{unit}"): own for unit, own in by_unit.items()}
    return columns


def _measures(trial: Trajectories, columns: dict[str, Any], time_bin: np.ndarray | None) -> Iterator[tuple[Any, ...]]:
    """(bin, individual, measure, detail, value, unit). Means are weighted by time, over the time that has a value."""
    rows, unit, scale, own = trial.rows, trial.setup.unit, trial.setup.scale, trial.setup.own_unit
    who, duration = rows.individual.cat.codes.to_numpy(), rows.duration_s.to_numpy()
    new_animal = np.diff(who, prepend=-1) != 0
    opens = new_animal if time_bin is None else new_animal | (np.diff(time_bin, prepend=-1) != 0)
    group, first = np.cumsum(opens) - 1, np.flatnonzero(opens)

    def total(values: np.ndarray) -> np.ndarray:
        return np.bincount(group, np.nan_to_num(values), len(first))

    def mean(values: np.ndarray) -> np.ndarray:
        weight = total(duration * ~np.isnan(values))
        return np.divide(total(values * duration), weight, out=np.full(len(first), np.nan), where=weight > 0)

    immobile = columns["immobile"].to_numpy(float, na_value=np.nan)
    found: list[tuple[str, str | None, np.ndarray, str]] = [
        ("time tracked", None, total(duration), "s"),
        ("distance", None, total(columns[f"step_{own}"]) * scale, unit),
        ("mean speed", None, mean(columns[f"speed_{own}_s"]) * scale, f"{unit}/s"),
        ("mean acceleration", None, mean(columns[f"acceleration_{own}_s2"]) * scale, f"{unit}/s²"),
        ("time immobile", None, np.where(np.isnan(immobile[first]), np.nan, total(duration * immobile)), "s"),
        ("nearest neighbour", None, mean(columns[f"nearest_{own}"]) * scale, unit),
        ("mean area", None, mean(rows.area.to_numpy(float)) * scale**2, f"{unit}²"),
    ]
    for number, zone in enumerate(trial.setup.zones):
        within = (columns["zone_bits"] >> number & 1).astype(bool)
        # An animal that is in the zone on both sides of a gap has not entered it again.
        entering = within & (new_animal | ~np.roll(within, 1))
        found += [
            ("time in zone", zone.name, total(duration * within), "s"),
            ("zone entries", zone.name, total(entering), ""),
        ]
        if time_bin is None:
            latency = np.full(len(first), np.nan)
            np.fmin.at(latency, group[entering], rows.time_s.to_numpy()[entering] - trial.start_s)
            found.append(("zone latency", zone.name, latency, "s"))
    names = rows.individual.iloc[first].tolist()
    for title, detail, values, measure_unit in found:
        for row, name, value in zip(first, names, values.tolist(), strict=True):
            yield 0 if time_bin is None else time_bin[row], name, title, detail, value, measure_unit
