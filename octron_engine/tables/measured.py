"""One measure of every recording that has it, worked out again where it is out of date."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import pandas as pd

from octron_engine.analysis.derivations import SHAPE
from octron_engine.analysis.registry import ANALYSES, analyse
from octron_engine.core.progress import Progress, silent
from storage import derived, lake
from storage.damage import despite_damage
from storage.errors import UserError
from storage.project import Project
from storage.results import has_masks
from storage.setups import read_setup
from storage.tracked import tracked_videos
from storage.videos import Video

TABLES = {name: t for name, each in ANALYSES.items() for t in each.derivation.tables if t.endswith("_measures")}


@dataclass(frozen=True)
class NamedMeasure:
    """`detail` is its zone or class, if it has one."""

    analysis: str
    title: str
    detail: str | None

    def rows(self, project: Project, videos: Sequence[Video], table: str = "") -> pd.DataFrame:
        """Its rows as stored for these videos, in its analysis's table of measures or in another of that form."""
        parts = []
        for video in videos:
            rows = lake.read(lake.part(project, table or TABLES[self.analysis], video)).to_pandas()
            parts.append(rows[(rows.measure == self.title) & (rows.detail.fillna("") == (self.detail or ""))])
        return pd.concat([part for part in parts if len(part)] or parts, ignore_index=True)


@despite_damage
def measures_of(project: Project, progress: Progress = silent) -> dict[str, NamedMeasure]:
    """By name, the measures of movement and of each analysis that has been run, even if it is now out of date."""
    found, videos = {}, tracked_videos(project)
    bring_up_to_date(project, "movement", videos, progress)
    for analysis, table in TABLES.items():
        sound = (video for video in videos if not derived.damage_in(project, video, ANALYSES[analysis].derivation))
        for path in filter(lake.exists, (lake.part(project, table, video) for video in sound)):
            for title, detail in dict.fromkeys(
                zip(*lake.read(path, ["measure", "detail"]).to_pydict().values(), strict=True)
            ):
                found[f"{title}: {detail}" if detail else title] = NamedMeasure(analysis, title, detail)
    return found


def _stale(project: Project, analysis: str, videos: Sequence[Video]) -> list[Video]:
    derivation = ANALYSES[analysis].derivation
    current = set(derived.current_videos(project, videos, derivation))
    return [video for video in videos if video not in current or derived.is_superseded(project, video, derivation)]


def bring_up_to_date(
    project: Project, analysis: str, videos: Sequence[Video], progress: Progress = silent, slow: bool = True
) -> dict[str, str]:
    """Run an analysis where it is out of date, and give the reason for each video where it still is.

    Without `slow`, only a quick analysis is run.
    """
    stale, quick = _stale(project, analysis, videos), ANALYSES[analysis].quick
    reasons = {v.name: f"the {analysis} analysis needs masks" for v in stale if not (quick or has_masks(project, v))}
    if stale and ANALYSES[analysis].derivation is SHAPE:
        # The components are in one unit, and a video in another would replace them.
        unit = read_setup(project, min(videos, key=lambda video: video in stale)).unit
        reasons |= {
            v.name: f"shapes are in {unit}, and it is not" for v in stale if read_setup(project, v).unit != unit
        }
    if (wanted := [video for video in stale if video.name not in reasons]) and (quick or slow):
        with suppress(UserError, OSError):  # Those that fail are found one by one, so that they do not stop the rest.
            analyse(project, analysis, wanted, progress=progress, hold=True)
        for video in _stale(project, analysis, wanted):
            try:
                analyse(project, analysis, [video], progress=progress, hold=True)
            except (UserError, OSError) as error:
                cause = error.strerror if isinstance(error, OSError) else str(error).rstrip(".")
                reasons[video.name] = f"its {analysis} analysis could not be run: {cause}"
    lacking = _stale(project, analysis, videos) if stale else []
    return {v.name: reasons.get(v.name, f"its {analysis} analysis is missing or out of date") for v in lacking}
