"""Movement in sum: over the whole trial, in time bins, and as bouts. Rows are by individual and then time."""

import numpy as np
import pandas as pd

from octron_engine.analysis.measures import LATENCY, with_animals
from octron_engine.core.intervals import run_ends, run_starts
from octron_engine.trajectories.loader import Trajectories
from storage.derived import Columns, Tables


def measure_tables(trial: Trajectories, rows: pd.DataFrame, bin_s: float) -> Tables:
    whole = _measures(trial, rows, trial.stop_s - trial.start_s)
    binned = _measures(trial, rows, bin_s)
    return {"movement_measures": with_animals(trial, whole), "time_bins": dict(binned[binned.measure != LATENCY])}


def _measures(trial: Trajectories, rows: pd.DataFrame, bin_s: float) -> pd.DataFrame:
    """A row for each animal, bin and measure. Means are weighted by time; every value is of the time that has one."""
    unit, scale, time = trial.setup.unit, trial.setup.scale, rows.time_s.to_numpy()
    who, duration = rows.individual.cat.codes.to_numpy(), rows.duration_s.to_numpy()
    frames = trial.clock.frames
    begins = trial.clock.times[frames.start : frames.stop : frames.step]
    time_bin, of_frame = (((own - trial.start_s) / bin_s + 1e-9).astype(np.int64) for own in (time, begins))
    first = run_starts(who, time_bin)
    start_s = trial.start_s + time_bin[first] * bin_s
    # The time of the frames that begin in a bin, which is not quite the bin's own length.
    lasts = np.bincount(of_frame, np.diff(begins, append=trial.stop_s))[time_bin[first]]
    found = []

    def total(values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, first, dtype=float)

    def add(
        measure: str, detail: str | None, value: np.ndarray, seconds: np.ndarray, unit: str, least: bool = True
    ) -> None:
        coverage = np.minimum(seconds / lasts, 1)
        enough = (coverage >= trial.cleaning.min_coverage) & (seconds > 0) | (not least)
        about = {"individual": rows.individual.array[first], "start_s": start_s, "measure": measure, "detail": detail}
        found.append(
            pd.DataFrame(about | {"value": np.where(enough, value, np.nan), "unit": unit, "coverage": coverage})
        )

    def known(name: str) -> tuple[np.ndarray, np.ndarray]:
        """The sum over time of a column, and the time for which it has a value."""
        values = rows[name].to_numpy()
        return total(np.nan_to_num(values) * duration), total(duration * ~np.isnan(values))

    def add_mean(measure: str, name: str, factor: float, unit: str) -> None:
        value, seconds = known(name)
        add(measure, None, factor * value / np.maximum(seconds, 1e-12), seconds, unit)

    inferred, bridged = rows.inferred.to_numpy(), rows.interpolated.to_numpy()
    anywhere, placed = total(duration), total(duration * ~inferred)
    add("time tracked", None, total(duration * (~inferred & ~bridged)), lasts, "s", least=False)
    add("time bridged", None, total(duration * bridged), placed, "s")
    add("time merged", None, total(duration * rows.merged.to_numpy()), placed, "s")
    add("distance", None, total(np.nan_to_num(rows.step.to_numpy())) * scale, known("speed")[1], unit)
    add_mean("mean speed", "speed", scale, f"{unit}/s")
    add_mean("mean acceleration", "acceleration", scale, f"{unit}/s²")
    add("time immobile", None, *known("immobile"), "s")
    add_mean("nearest neighbour", "nearest", scale, unit)
    add_mean("mean area", "area", scale**2, f"{unit}²")
    watched = anywhere * (not trial.camera.withheld)
    for number, zone in enumerate(trial.setup.zones):
        within = (rows.zone_bits.to_numpy() >> number & 1).astype(bool)
        entering = within & ((np.diff(who, prepend=-1) != 0) | ~np.roll(within, 1))
        latency = np.fmin.reduceat(np.where(entering, time - trial.start_s, np.nan), first)
        add("time in zone", zone.name, total(duration * within), watched, "s")
        add("time in zone, inferred", zone.name, total(duration * (within & inferred)), watched, "s")
        add("zone entries", zone.name, total(entering), watched, "")
        add(LATENCY, zone.name, latency, watched, "s")
    return pd.concat(found, ignore_index=True).astype({"individual": object})


def bout_columns(rows: pd.DataFrame) -> Columns:
    """The runs of immobile and of moving rows. Time in which the state is not known belongs to neither."""
    state = rows.immobile.fillna(-1).to_numpy()
    first = run_starts(state, rows.stretch.to_numpy())
    last = run_ends(first, len(rows))
    start, stop = rows.take(first[state[first] >= 0]), rows.take(last[state[first] >= 0])
    return {
        **{"individual": start.individual, "state": np.where(start.immobile == 1, "immobile", "moving")},
        **{"start_frame": start.frame, "stop_frame": stop.frame, "start_s": start.time_s, "stop_s": stop.time_s},
        "duration_s": stop.time_s.to_numpy() + stop.duration_s.to_numpy() - start.time_s.to_numpy(),
    }
