"""One value for each animal, as rows of the `measures` view."""

from collections.abc import Sequence

import pandas as pd

from octron_engine.trajectories.loader import Trajectories
from storage.derived import Columns

MeasureRow = tuple[str, str, str | None, float, str]  # individual, measure, detail, value, unit
# Measures that grow with the time for which an animal was seen, and the one that may never come about.
TOTALS = {"distance", "time immobile", "time in zone", "time in zone, inferred", "zone entries", "time coiled"}
TOTALS |= {"time tracked", "time bridged", "time merged"}
LATENCY = "zone latency"
UNMEASURED = {  # Why these may have no coverage at all.
    "distance": "Distance and speed are NULL where skipping frames may have cut the path short: track with less skip.",
    "time immobile": "Immobility is NULL for an animal that is one point, without a scale and a threshold in mm/s.",
}


def measure_columns(trial: Trajectories, measures: Sequence[MeasureRow], used: pd.DataFrame) -> Columns:
    """`used` has the `individual` and `duration_s` of each row that was measured, and so gives the coverage."""
    table = pd.DataFrame(measures, columns=["individual", "measure", "detail", "value", "unit"])
    seconds = used.groupby("individual", observed=True).duration_s.sum().to_dict()
    table["coverage"] = (table.individual.map(seconds).astype(float).fillna(0) / (trial.stop_s - trial.start_s)).clip(
        0, 1
    )
    return with_animals(trial, table.assign(value=table.value.where(table.coverage >= trial.cleaning.min_coverage)))


def with_animals(trial: Trajectories, table: pd.DataFrame) -> Columns:
    """A table's columns, and the `arena` and `kind` of each row's `individual`."""
    animals = trial.relative_rows.drop_duplicates("individual").set_index("individual")
    about = {name: animals[name].astype(object).to_dict() for name in ("arena", "kind")}
    return {**table, **{name: table.individual.astype(object).map(own).astype(object) for name, own in about.items()}}
