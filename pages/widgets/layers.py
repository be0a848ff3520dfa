"""What the player draws over a video, in the form that its JavaScript reads."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from octron_engine.core.intervals import unbroken
from octron_engine.core.palette import video_colours
from octron_engine.track.observations import CONFIDENT, current_result
from octron_engine.track.review.queue import review_queue
from octron_engine.video.proxy import playable_file
from storage import results
from storage.detections import Segmentation
from storage.edits import in_force
from storage.errors import UserError
from storage.project import Project
from storage.tracked import result_of
from storage.videos import Video

Json = dict[str, Any]
Overlay = dict[int, list[Json]]
UNTRACKED = "not tracked"


def spans(frames: Iterable[int]) -> list[list[int]]:
    """Frames as [first, last] runs."""
    ordered = np.unique(list(frames))
    return [ordered[at[[0, -1]]].tolist() for at in unbroken(ordered)]


@dataclass
class Layer:
    """The bare video."""

    project: Project
    video: Video
    name: str = "video"

    @property
    def stride(self) -> int:
        return 1

    def overlay(self, first: int, last: int) -> Overlay:
        return {}

    def state(self) -> Json:
        """A new `version` makes the player fetch its overlays again."""
        return {"version": "0", "marks": {}, "playable": playable_file(self.project, self.video) is not None}

    def act(self, request: bytes) -> Json:
        raise UserError("This view cannot be edited.")


def _drawn(segmentation: Segmentation, links: pa.Table, colours: dict[str, str], first: int, last: int) -> Overlay:
    names = dict(zip(links["detection"].to_pylist(), links["individual"].to_pylist(), strict=True))
    rows = segmentation.between(first, last).filter(pc.field("detection").isin(links["detection"].combine_chunks()))
    # One trail an animal: that of its largest label.
    sizes = rows.group_by("label").aggregate([("area", "mean")]).to_pydict()
    size_of = dict(zip(sizes["label"], sizes["area_mean"], strict=True))
    bodies = sorted((x for x in segmentation.run.labels if x.role != "scenery"), key=lambda x: size_of.get(x.name) or 0)
    trailed = {label.kind: label.name for label in bodies}.values()
    overlay: Overlay = {}
    for row in rows.to_pylist():
        name = names[row["detection"]]
        shape = {"individual": name, "colour": colours.get(name, "#888888"), "trail": row["label"] in trailed}
        box = [row[key] for key in ("x0", "y0", "x1", "y1")]
        shape |= {"x": round(row["x"], 1), "y": round(row["y"], 1), "box": box}
        if row["mask"]:
            shape["runs"] = np.frombuffer(row["mask"], "<u4").tolist()
        if points := row.get("points"):
            shape["points"] = [[x, y] for x, y in zip(points[::4], points[1::4], strict=True) if not math.isnan(x)]
        overlay.setdefault(row["frame"], []).append(shape)
    return overlay


@dataclass
class TrackLayer(Layer):
    """The video's current tracks. With `untracked`, also the sure detections that no track has."""

    name: str = "tracks"
    untracked: bool = False
    _colours: dict[str, dict[str, str]] = field(default_factory=dict, compare=False)

    @property
    def version(self) -> str:
        """Unlike the tracks' own, it never returns to what it was: the player may have read the ones in between."""
        project, video = self.project, self.video
        if not (run := results.current_run(project, video)) or not (own := results.tracks_version(project, video)):
            return ""
        return f"{own}-{len(results.edit_log(project, video, run))}"

    @property
    def stride(self) -> int:
        return result_of(self.project, self.video).run.stride

    def colours(self) -> dict[str, str]:
        if (version := results.tracks_version(self.project, self.video) or "") not in self._colours:
            names = results.read_tracks(self.project, self.video, ["individual"])["individual"].unique().to_pylist()
            self._colours = {version: video_colours(self.project, self.video, names)}
        return self._colours[version]

    def overlay(self, first: int, last: int) -> Overlay:
        rows = results.read_tracks(self.project, self.video, frames=(first, last))
        segmentation = result_of(self.project, self.video)
        overlay = _drawn(segmentation, rows.filter(~pc.field("interpolated")), self.colours(), first, last)
        for row in rows.filter(pc.field("interpolated")).to_pylist():  # A filled gap has a name but no mask.
            shape = {"individual": row["individual"], "colour": self.colours()[row["individual"]], "x": row["x"]}
            overlay.setdefault(row["frame"], []).append(shape | {"y": row["y"], "box": [row["x"], row["y"]]})
        for frame, shapes in self._untracked(segmentation, first, last).items() if self.untracked else ():
            overlay.setdefault(frame, []).extend(shape | {"trail": False} for shape in shapes)
        return overlay

    def _untracked(self, segmentation: Segmentation, first: int, last: int) -> Overlay:
        run, _ = current_result(self.project, self.video)
        dropped = [
            number for edit in in_force(results.edit_log(self.project, self.video, run)) for number in edit.dropped
        ]
        found = segmentation.between(first, last).filter(pc.coalesce(pc.field("confidence"), 1.0) >= CONFIDENT)
        linked = results.read_links(self.project, self.video, run)["detection"].to_numpy()
        numbers = found["detection"].to_numpy()
        spare = numbers[~np.isin(numbers, linked) & ~np.isin(numbers, dropped)]
        links = pa.table({"detection": spare, "individual": pa.repeat(UNTRACKED, len(spare))})
        return _drawn(segmentation, links, {UNTRACKED: "#e03131"}, first, last)

    def state(self) -> Json:
        queue = review_queue(self.project, self.video)
        doubtful = [[moment.start_frame, moment.stop_frame] for moment in queue if moment.doubtful]
        return super().state() | {"version": self.version, "marks": {"flagged": doubtful}}


@dataclass
class PreviewLayer(Layer):
    """Tracks that were never stored."""

    segmentation: Segmentation = field(kw_only=True, compare=False)
    links: pa.Table = field(kw_only=True, compare=False)

    @property
    def stride(self) -> int:
        return self.segmentation.run.stride

    def overlay(self, first: int, last: int) -> Overlay:
        colours = video_colours(self.project, self.video, self.links["individual"].to_pylist())
        return _drawn(self.segmentation, self.links, colours, first, last)
