"""Values around the times of a stimulus."""

import pandas as pd

from octron_engine.analysis.selection import Selection
from storage.errors import UserError
from storage.setups import read_setup

MOST_BINS = 200


def aligned_to_stimuli(
    selection: Selection, table: str, column: str, stimulus: str, before_s: float, after_s: float
) -> pd.DataFrame:
    """individual, offset_s, value and repeats: each animal's mean over the repeats, in bins of at least a frame."""
    onsets = [each.time_s for each in read_setup(selection.project, selection.video).stimuli if each.name == stimulus]
    if not onsets:
        raise UserError(f"{selection.video.name} has no stimulus called {stimulus}.")
    return selection.query(
        f"""
        select individual, round((time_s - onset) / $width) * $width as offset_s, avg({column}) as value,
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
