"""Some of the rows of an analysis's table, worked on by DuckDB so that only what is drawn reaches Python."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import duckdb
import numpy as np
import pandas as pd

from octron_engine.analysis import movement
from octron_engine.analysis.angles import DIALS
from octron_engine.analysis.derivations import MOVEMENT, OWNERS
from octron_engine.core.palette import in_order
from octron_engine.core.progress import silent
from octron_engine.trajectories.kinematics import local_line
from storage import derived, lake
from storage.derived import Derivation
from storage.errors import UserError
from storage.project import Project
from storage.setups import read_setup
from storage.tracked import result_of
from storage.videos import Video

MOST_BINS = 200


@dataclass(frozen=True)
class Selection:
    """No `individuals` means all."""

    project: Project
    video: Video
    individuals: Sequence[str] = ()
    start_s: float | None = None
    stop_s: float | None = None
    owners: Mapping[str, Derivation] = field(default_factory=lambda: OWNERS)

    @property
    def stride(self) -> int:
        return result_of(self.project, self.video).run.stride

    def query(self, sql: str, *tables: str, **parameters: Any) -> pd.DataFrame:
        """Run our own SQL, in which each of `tables` holds just the selected rows."""
        conditions = ["true"]
        for end, time, test in (("start", self.start_s, ">= $start - 1e-9"), ("stop", self.stop_s, "<= $stop + 1e-9")):
            if time is not None:
                conditions.append(f"time_s {test}")
                parameters[end] = time
        if self.individuals:
            names = {f"individual{number}": name for number, name in enumerate(self.individuals)}
            conditions.append(f"individual in ({', '.join(f'${key}' for key in names)})")
            parameters |= names
        sources, paths = [], {}
        for table in tables:
            if (derivation := self.owners[table]).name == MOVEMENT.name:
                derived.ensure(
                    self.project, self.video, MOVEMENT, partial(movement.measure, self.project, self.video, silent)
                )
            paths[table] = derived.path_of(self.project, self.video, derivation, table)
            sources.append(f"{table} as not materialized (from stored_{table} where {' and '.join(conditions)})")
        with _DATABASE.cursor() as cursor, lake.scanning(list(paths.values())):
            for table, path in paths.items():
                cursor.register(f"stored_{table}", lake.dataset([path]))
            return cursor.execute(f"with {', '.join(sources)} {sql}", parameters).df()


_DATABASE = duckdb.connect(config={"autoinstall_known_extensions": False, "temp_directory": ""})


def query_each(project: Project, videos: Sequence[Video], sql: str, *tables: str) -> pd.DataFrame:
    """The rows of one `Selection.query` of each video, one after another."""
    owners = {table: OWNERS[table].for_many() for table in tables}
    return pd.concat(Selection(project, video, owners=owners).query(sql, *tables) for video in videos)


def animals(project: Project, video: Video) -> list[str]:
    """The individuals that are tracked within the trial window."""
    return in_order(Selection(project, video).query("from movement_measures", "movement_measures").individual)


def thinned(selection: Selection, table: str, columns: str, most: int) -> tuple[pd.DataFrame, str]:
    """individual, frame, time_s and `columns` of about `most` rows, evenly spaced; and a note if any were left out."""
    every = int(selection.query(f"select count(*) as n from {table}", table).n[0]) // most + 1
    select = (
        f"select individual, frame, time_s, {columns} from {table} where frame % $step = 0 order by individual, frame"
    )
    note = f"One frame in {every} is shown; choose a shorter time for all." if every > 1 else ""
    return selection.query(select, table, step=every * selection.stride), note


def smoothed(selection: Selection, table: str, column: str, sigma_s: float) -> pd.DataFrame:
    """individual, frame, time_s, stretch and the column's `value`, with Gaussian weights that never cross a gap."""
    select = f"select individual, frame, time_s, stretch, ({column})::double as value from {table} order by all"
    rows = selection.query(select, table)
    values, stride = rows.value.to_numpy(float, copy=True, na_value=np.nan), selection.stride
    known = np.flatnonzero(~np.isnan(values))
    frames, stretch = rows.frame.to_numpy()[known], rows.stretch.to_numpy()[known]
    unbroken = np.cumsum((np.diff(frames, prepend=0) != stride) | (np.diff(stretch, prepend=-1) != 0))
    dial = DIALS.get(column)
    steady = np.unwrap(values[known], period=dial.period) if dial else values[known]
    sigma = sigma_s * selection.video.fps / stride
    values[known] = local_line(rows.time_s.to_numpy()[known], steady[:, None], unbroken, sigma)[0][:, 0]
    return rows.assign(value=dial.wrapped(values) if dial else values)


def aligned_to_stimuli(
    selection: Selection, table: str, column: str, stimulus: str, before_s: float, after_s: float
) -> pd.DataFrame:
    """individual, offset_s, value and repeats: each animal's mean over the repeats, in bins of at least a frame."""
    onsets = [each.time_s for each in read_setup(selection.project, selection.video).stimuli if each.name == stimulus]
    if not onsets:
        raise UserError(f"{selection.video.name} has no stimulus called {stimulus}.")
    dial, mean = DIALS.get(column), f"avg({column}) as value"
    if dial:
        turn = f"{column}::double * 2 * pi() / {dial.period}"
        mean = f"avg(cos({turn})) as value, avg(sin({turn})) as sine"
    rows = selection.query(
        f"""
        select individual, round((time_s - onset) / $width) * $width as offset_s, {mean},
            count(distinct onset) as repeats
        from {table} join (select unnest($onsets) as onset) on time_s between onset - $before and onset + $after
        group by all order by all
        """,
        table,
        onsets=onsets,
        before=before_s,
        after=after_s,
        width=max(1 / selection.video.fps, (before_s + after_s) / MOST_BINS),
    )
    return rows.assign(value=dial.direction(rows.value, rows.sine)).drop(columns="sine") if dial else rows
