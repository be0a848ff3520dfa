"""What a dashboard holds."""

from octron_engine.plots.charts import FIGURES
from storage import derived, results
from storage.dashboards import Pin, read_saved
from storage.errors import UserError
from storage.project import Project

OVERVIEW = "Overview"
MOST_VIDEOS = 8


def dashboard_names(project: Project) -> list[str]:
    return list(dict.fromkeys([*read_saved(project).dashboards, OVERVIEW]))


def pins_of(project: Project, name: str | None = None) -> list[Pin]:
    """A saved dashboard, by default the first; or an overview of whatever has been analysed."""
    saved = read_saved(project).dashboards
    if (name := name or dashboard_names(project)[0]) in saved:
        return list(saved[name])
    if name != OVERVIEW:
        raise UserError(f"There is no dashboard {name}. Choose from: {', '.join(dashboard_names(project))}.")
    if not (videos := results.tracked_videos(project)):
        raise UserError("No video has been tracked yet.")
    pins = [Pin(figure="query", title="Tracking quality", parameters={"sql": "select * from quality order by video"})]

    def add(figure: str, suffix: str = "", **parameters: object) -> None:
        pins.append(
            Pin(figure=figure, title=FIGURES[figure][1] + (f": {suffix}" if suffix else ""), parameters=parameters)
        )

    for video in videos[:MOST_VIDEOS]:
        add("trajectories", video.name, video=video.name)
        add("occupancy", video.name, videos=[video.name])
        add("measures", video.name, video=video.name)
    if derived.fresh_videos(project, "posture"):
        add("spectra", (first := derived.fresh_videos(project, "posture")[0].name), video=first)
        add("peaks")
    if derived.fresh_videos(project, "shape"):
        add("shape_extremes", "PC1", component=1)
        add("shape_and_speed", "PC1", component=1)
    if patterned := derived.fresh_videos(project, "pattern"):
        add("pattern_clusters")
        add("ethogram", patterned[0].name, video=patterned[0].name)
    return pins
