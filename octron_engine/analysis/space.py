"""Where the animals were: paths to draw, and time spent in each place. DuckDB does the work on the rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from scipy.ndimage import gaussian_filter

from storage import results, sql
from storage.project import Project
from storage.videos import Video

BINS, SIGMA = 45, 2.0
MOST_POINTS = 20_000

# An animal is at its own mask; or, if it has only parts, midway between them in frames that show them all.
_POSITIONS = """
    with positions as (
        select individual, frame, any_value(time_s) as time_s, avg(x) as x, avg(y) as y
        from tracks join (select unnest($labels) as label, unnest($needed) as needed) using (label)
        where video = $video and time_s between $start and $stop and list_contains($individuals, individual)
        group by individual, frame having count(*) = max(needed)
    )
"""


@dataclass(frozen=True)
class Selection:
    """Some individuals of one tracked video, between two times."""

    project: Project
    video: Video
    individuals: Sequence[str]
    start_s: float = 0
    stop_s: float = float("inf")

    def query(self, select: str, **more: object) -> pa.Table:
        """Run a query that can use `positions` and `$stride`."""
        needed, stride = _body_labels(self.project, self.video)
        parameters = {"labels": list(needed), "needed": list(needed.values()), "video": self.video.name}
        parameters |= {"start": self.start_s, "stop": self.stop_s, "individuals": list(self.individuals)}
        return sql.query(self.project, _POSITIONS + select, parameters | {"stride": stride} | more)


def _body_labels(project: Project, video: Video) -> tuple[dict[str, int], int]:
    """The labels that place an animal, each with how many of them it takes; and the frame stride."""
    segmentation = results.current_segmentation(project, video)
    assert segmentation
    labels = segmentation.run.labels
    whole = {label.name: 1 for label in labels if label.role == "animal"}
    parts = [label for label in labels if label.role == "part" and label.kind not in whole]
    return whole | {
        part.name: sum(other.kind == part.kind for other in parts) for part in parts
    }, segmentation.run.stride


def individuals(project: Project, video: Video) -> list[str]:
    """The animals of a video, in natural order."""
    found = sql.query(
        project,
        "select distinct individual from tracks where video = ? and list_contains(?, label) "
        "order by length(individual), individual",
        [video.name, list(_body_labels(project, video)[0])],
    )
    return list(found["individual"].to_pylist())


def paths(selection: Selection) -> pa.Table:
    """individual, stretch, frame, time_s, x, y, thinned to what a browser can draw. A gap starts a new stretch."""
    return selection.query(
        """
        select individual, stretch, frame, time_s, x, y from (
            select *, frame // $stride - row_number() over (partition by individual order by frame) as stretch
            from positions
        )
        where frame // $stride % (select count(*) // $most + 1 from positions) = 0
        order by individual, frame
        """,
        most=MOST_POINTS,
    )


def summary(selection: Selection) -> pa.Table:
    """For each individual: frames in which it was seen, and their share of those that were looked at."""
    return selection.query(
        """
        select individual, count(*) as frames, min(time_s) as first_s, max(time_s) as last_s, count(*) / (
            select count(*) from frames where video = $video and frame % $stride = 0 and time_s between $start and $stop
        ) as coverage
        from positions group by individual order by length(individual), individual
        """
    )


@dataclass(frozen=True)
class Occupancy:
    """Seconds in each square bin of `side` pixels; NaN where no animal went."""

    seconds: np.ndarray
    side: float


def occupancy(selection: Selection, bins: int = BINS, sigma: float = SIGMA) -> Occupancy:
    video = selection.video
    side = max(video.width, video.height) / bins
    cells = selection.query(
        """
        select floor((y + 0.5) / $side)::int as row, floor((x + 0.5) / $side)::int as col, sum(seconds) as seconds
        from positions join (
            select frame, lead(time_s, 1, $end) over (order by frame) - time_s as seconds
            from frames where video = $video and frame % $stride = 0
        ) using (frame)
        group by all
        """,
        side=side,
        end=video.duration_s,
    )
    seconds = np.zeros((int(np.ceil(video.height / side - 1e-9)), int(np.ceil(video.width / side - 1e-9))))
    seconds[cells["row"].to_numpy(), cells["col"].to_numpy()] = cells["seconds"].to_numpy()
    visited = seconds > 0
    if sigma:  # Each bin's time is shared out among visited bins only, so the map still adds up to the time tracked.
        reach = gaussian_filter(visited.astype(float), sigma, mode="constant")
        seconds = gaussian_filter(
            np.divide(seconds, reach, out=np.zeros_like(seconds), where=visited), sigma, mode="constant"
        )
    return Occupancy(np.where(visited, seconds, np.nan), side)
