"""Speed, distance, immobility, neighbours and zones, frame by frame."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from octron_engine.analysis.derivations import Pooled
from octron_engine.analysis.immobility import in_place, stirring
from octron_engine.analysis.measures import UNMEASURED
from octron_engine.analysis.movement_measures import bout_columns, measure_tables
from octron_engine.analysis.settings import MovementSettings
from octron_engine.analysis.zones import zone_bits
from octron_engine.core.geometry import norms
from octron_engine.core.intervals import over_runs, run_starts
from octron_engine.core.progress import Progress
from octron_engine.trajectories import kinematics, smoothing
from octron_engine.trajectories.camera import camera_of
from octron_engine.trajectories.loader import Trajectories, check_body_point, view
from octron_engine.trajectories.noise import noise_of
from octron_engine.trajectories.stretches import AXES, with_gaps_filled
from storage.derived import Columns, Tables
from storage.project import Project
from storage.tracked import result_of
from storage.videos import Video

PAPER_SMOOTHING_S = 2 / 30
BORDER_NOISES, BORDER_LENGTHS = 2.0, 0.02  # A zone's border is crossed once past it by so many σ, or body lengths.
TURNING_SPEED = 0.2  # Body lengths a second. Any slower and the direction of travel is mostly noise.
MOST_LOSS = 0.05  # Of the path, that skipping frames may have cut off.
LENGTHS = {"step": "step{}", "speed": "speed{}_s", "acceleration": "acceleration{}_s2", "nearest": "nearest{}"}


def measure(project: Project, video: Video, progress: Progress, settings: MovementSettings) -> Tables:
    camera_of(project, video, progress)  # The one step that may take long.
    trial = Trajectories(project, video)
    rows = _with_stays(trial, _placeless(trial) if trial.camera.withheld else _kinematics(trial, settings))
    tables = measure_tables(trial, rows, settings.bin_s)
    return {"kinematics": _columns(trial, rows), "bouts": bout_columns(rows), **tables}


def _kinematics(trial: Trajectories, settings: MovementSettings) -> pd.DataFrame:
    """The trial's rows, smoothed, with what is measured of each in the tracks' own unit."""
    rows, who = trial.rows, trial.rows.individual.cat.codes.to_numpy()
    time, stretch, length, duration = (rows[name].to_numpy() for name in ("time_s", "stretch", "length", "duration_s"))
    place, seen = rows.filter(AXES).to_numpy(copy=True), (~rows.interpolated & rows.shared.isna()).to_numpy()
    sigma_s = None if settings.method == "paper" else settings.smoothing_s
    slow = settings.immobile_speed * length
    if settings.immobile_mm_s:
        slow = np.full(len(rows), settings.immobile_mm_s / trial.setup.scale if trial.setup.unit == "mm" else np.nan)
    noise, too_sparse = np.zeros(len(rows)), np.zeros(len(rows), bool)
    starts, for_immobility = run_starts(who), dict[int, np.ndarray]()
    for own in (animals := list(map(slice, starts, [*starts[1:], None]))):
        path = time[own], place[own], stretch[own]
        jitter = noise_of(*path, seen[own], length[own.start], trial.rate)
        noise[own] = jitter.sigma
        if sigma_s is None and settings.immobile_mm_s:
            # Rest is then what is slower than the threshold, so it does not matter whether the body has a length.
            scale = slow[own.start] / smoothing.REST_SPEED
            for_immobility[own.start] = smoothing.denoised(*path, jitter, scale, trial.rate)
        if sigma_s is None:
            place[own] = smoothing.denoised(*path, jitter, length[own.start], trial.rate)
        too_sparse[own] = trial.stride > 1 and (
            trial.rate < settings.min_rate or _loss(place[own], stretch[own]) > MOST_LOSS
        )
    if sigma_s is not None:
        place = kinematics.local_line(time, place, stretch, sigma_s * trial.rate)[0]
    velocity, speed = kinematics.slopes(time, place, stretch), kinematics.speeds(time, place, stretch)
    acceleration, level = kinematics.slopes(time, velocity, stretch), norms(velocity[:, :2])
    turning = (velocity[:, 0] * acceleration[:, 1] - velocity[:, 1] * acceleration[:, 0]) * length
    still = np.zeros(len(rows), bool)
    for own in animals:
        still[own] = _still(trial, own, for_immobility.get(own.start, place[own]), slow[own.start])
    still &= over_runs(np.add, duration, run_starts(still, stretch)) >= settings.immobile_s - 1e-9
    travel = {"step": kinematics.steps(place, stretch), "speed": speed, "acceleration": norms(acceleration)}
    if settings.method == "paper":
        travel["step"], travel["speed"] = _papers_speed(trial, settings.smoothing_s)
    found = {name: np.where(too_sparse, np.nan, values) for name, values in travel.items()} | {
        **dict(zip(AXES, place.T, strict=False)),
        "course_deg": np.where(level > 1e-6, kinematics.bearing(np.arctan2(velocity[:, 1], velocity[:, 0])), np.nan),
        "curvature": np.divide(turning, level**3, out=np.full(len(rows), np.nan), where=level > TURNING_SPEED * length),
        "immobile": np.where(np.isnan(slow + speed), np.nan, still),
    }
    margin = np.fmax(BORDER_NOISES * noise, BORDER_LENGTHS * length)
    return _table(rows, place, found, zone_bits(place[:, :2], who, margin, trial.setup.zones))


def _placeless(trial: Trajectories) -> pd.DataFrame:
    """Under a camera that cannot be followed, there is only what one frame shows."""
    rows = trial.relative_rows
    place, nothing = rows.filter(AXES), np.full(len(rows), np.nan)
    found = dict.fromkeys([*place, "step", "speed", "acceleration", "course_deg", "curvature", "immobile"], nothing)
    return _table(rows, place.to_numpy(), found, np.zeros(len(rows), np.int64))


def _table(rows: pd.DataFrame, place: np.ndarray, travel: dict[str, np.ndarray], zones: np.ndarray) -> pd.DataFrame:
    arena = rows.arena.cat.codes.to_numpy().astype(np.int64) + 1
    found = travel | {
        "nearest": kinematics.nearest_neighbour(place, rows.frame.to_numpy() * (arena.max(initial=0) + 1) + arena),
        "heading_deg": kinematics.bearing(rows.heading.to_numpy() + np.angle(view(rows))),
        "area": rows.area.to_numpy(float),
    }
    kept = {name: rows[name] for name in ("frame", "time_s", "individual", "stretch", "duration_s", "interpolated")}
    kept |= {"merged": rows.shared.notna(), "zone_bits": zones}
    return pd.DataFrame(kept | {name: values.astype(np.float32) for name, values in found.items()}, copy=False)


def _papers_speed(trial: Trajectories, sigma_s: float | None) -> tuple[np.ndarray, np.ndarray]:
    """Each row's step and speed as the OCTRON paper takes them: from the positions as they are, smoothing the speed."""
    time, stretch, place = (
        trial.rows.time_s.to_numpy(),
        trial.rows.stretch.to_numpy(),
        trial.rows.filter(AXES).to_numpy(),
    )
    speed, sigma = (
        kinematics.speeds(time, place, stretch),
        (PAPER_SMOOTHING_S if sigma_s is None else sigma_s) * trial.rate,
    )
    smooth = kinematics.local_line(time, np.nan_to_num(speed)[:, None], stretch, sigma)[0][:, 0]
    return kinematics.steps(place, stretch), np.where(np.isnan(speed), np.nan, smooth.clip(0))


def _still(trial: Trajectories, own: slice, place: np.ndarray, threshold: float) -> np.ndarray:
    """Where one animal stays in place and, if it has several keypoints, does not stir either."""
    time, stretch, frames = (trial.rows[name].to_numpy()[own] for name in ("time_s", "stretch", "frame"))
    still, pose = in_place(time, place, stretch, threshold), trial.cleaned.get(trial.rows.individual[own.start])
    if pose and len(pose.names) > 1 and threshold > 0 and len(at := np.flatnonzero(still)):
        points = pose.points[(frames[at] - trial.clock.frames.start) // trial.stride]
        still[at] = ~stirring(time[at], points, (stretch + np.cumsum(~still))[at], threshold, trial.rate)
    return still


def _loss(place: np.ndarray, stretch: np.ndarray) -> float:
    """About what share of a path is cut off between its rows: a third of what is lost again by taking every other."""
    whole, halved = (
        sum(np.nansum(kinematics.steps(place[first::every], stretch[first::every])) for first in range(every)) / every
        for every in (1, 2)
    )
    return float(whole - halved) / 3 / whole if whole else 0.0


def _with_stays(trial: Trajectories, rows: pd.DataFrame) -> pd.DataFrame:
    """An animal that vanishes in a zone and reappears there stayed in it. Its `inferred` rows have only their zones."""
    bits = rows.zone_bits.to_numpy()
    both = np.append(bits[:-1] & bits[1:] * (np.diff(rows.individual.cat.codes) == 0), 0)[: len(rows)]
    rows["stayed"] = both
    rows, added = with_gaps_filled(rows, both[:-1] != 0, trial.stride, trial.clock.times)
    rows["inferred"] = added
    if added.any():
        rows.loc[added, list(rows.select_dtypes(np.float32))] = np.nan
        rows.loc[added, ["interpolated", "merged"]] = False
        rows.loc[added, "zone_bits"] = rows.stayed[added]
        rows["duration_s"] = trial.clock.seconds[rows.frame.to_numpy() // trial.stride]
        rows["stretch"] += 2 * np.cumsum(np.diff(added, prepend=False))
    return rows


def _columns(trial: Trajectories, rows: pd.DataFrame) -> Columns:
    """Each length has a column for each unit, of which those that do not apply are NULL."""
    nothing, setup = np.full(len(rows), np.nan, np.float32), trial.setup
    columns = {
        "z": nothing,
        **rows,
        "immobile": pd.arrays.BooleanArray(rows.immobile.to_numpy() == 1, rows.immobile.isna().to_numpy()),
        "zone_bits": pd.arrays.IntegerArray(rows.zone_bits.to_numpy(), np.full(len(rows), trial.camera.withheld)),
    }
    for name, title in (LENGTHS | {axis: f"{axis}{{}}" for axis in AXES}).items():
        scaled = columns[name] * np.float32(setup.scale) if setup.unit == "mm" else nothing
        by_unit = {"px": nothing, "units": nothing, "mm": scaled, setup.own_unit: columns[name]}
        columns |= {title.format(f"_{unit}"): own for unit, own in by_unit.items()}
    return columns


def fit(project: Project, videos: Sequence[Video], settings: MovementSettings, progress: Progress) -> Pooled:
    """Refuse a body point that a video lacks before it becomes the project's, and say what cannot be measured."""
    sparse = []
    for video in videos:
        check_body_point(segmentation := result_of(project, video), settings.body_point)
        if segmentation.run.stride > 1 and video.fps / segmentation.run.stride < settings.min_rate:
            sparse.append(video.name)
    return Pooled([*videos], settings, f"{UNMEASURED['distance']} That is in {', '.join(sparse)}." if sparse else "")
