"""One value for each animal, as rows of the `measures` view."""

from collections.abc import Sequence

import pandas as pd

from octron_engine.trajectories.loader import Trajectories
from storage.derived import Columns

MeasureRow = tuple[str, str, str | None, float, str]  # individual, measure, detail, value, unit


def measure_columns(trajectories: Trajectories, measures: Sequence[MeasureRow]) -> Columns:
    table = pd.DataFrame(measures, columns=["individual", "measure", "detail", "value", "unit"])
    arenas = trajectories.rows.drop_duplicates("individual").set_index("individual").arena.astype(object)
    return {**table, "arena": table.individual.map(arenas.to_dict()).astype(object)}
