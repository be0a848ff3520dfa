"""How far to trust a video's keypoints, by the thresholds of the cleaning study."""

from collections.abc import Sequence

import pandas as pd

from octron_engine.tables import sql
from storage import lake
from storage.errors import UserError
from storage.project import Project
from storage.tracked import tracked_videos
from storage.videos import Video

KEYPOINT_LIKELIHOOD, VIDEO_LIKELIHOOD = 0.90, 0.95
ALL = "(all)"

_MEANS = f"""
select video, coalesce(label, '{ALL}') as label, coalesce(keypoint, '{ALL}') as keypoint,
    count(*) filter (not filled) as seen, count(*) filter (filled) as filled, avg(confidence) as mean_likelihood,
    case when keypoint is null and avg(confidence) < {VIDEO_LIKELIHOOD} then 'below {VIDEO_LIKELIHOOD:.2f}'
        when avg(confidence) < {KEYPOINT_LIKELIHOOD} then 'below {KEYPOINT_LIKELIHOOD:.2f}' else '' end as flag
from keypoints where list_contains(?, video)
group by grouping sets ((video), (video, label, keypoint)) order by video, grouping(keypoint) desc, label, keypoint
"""


def has_keypoints(project: Project, video: Video) -> bool:
    return lake.part(project, "keypoints", video).is_file()


def posed_videos(project: Project, chosen: Sequence[Video] = ()) -> list[Video]:
    """The chosen videos, or else all that have keypoints."""
    posed = [video for video in tracked_videos(project) if has_keypoints(project, video)]
    if lacking := [video.name for video in chosen if video not in posed]:
        raise UserError(f"{lacking[0]} has no keypoints.")
    if not posed:
        raise UserError("No video has keypoints yet. Import some, or track with a pose model.")
    return list(chosen or posed)


def likelihoods(project: Project, videos: Sequence[Video]) -> pd.DataFrame:
    """A row for each video, followed by one for each of its keypoints."""
    return sql.query(project, _MEANS, [[video.name for video in videos]]).to_pandas()
