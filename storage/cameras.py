"""Groups of views of one trial. Each belongs to the recording that holds its 3D result."""

from collections.abc import Sequence
from typing import Annotated, Literal, Self

from pydantic import ConfigDict, Field, FiniteFloat, JsonValue, PositiveInt, model_validator

from storage import history, results
from storage.clocks import group_path
from storage.damage import despite_damage
from storage.derived import Derivation, is_current
from storage.files import Record
from storage.project import Project
from storage.setups import Positive, read_setup
from storage.videos import Video, list_videos

MOST_VIEWS = 16
QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)

Triple = tuple[FiniteFloat, FiniteFloat, FiniteFloat]
Word = Annotated[str, Field(min_length=1, max_length=255)]
Crop = tuple[
    Annotated[FiniteFloat, Field(title="Left")],
    Annotated[FiniteFloat, Field(title="Top")],
    Annotated[FiniteFloat, Field(title="Right")],
    Annotated[FiniteFloat, Field(title="Bottom")],
]
Scale = Literal["auto", "setup", "crops", "axis"]


class Camera(Record):
    """In OpenCV's terms. `rotation` (Rodrigues) and `translation` go from the world to the camera."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    name: Word
    size: tuple[PositiveInt, PositiveInt]
    matrix: tuple[Triple, Triple, Triple]
    distortions: tuple[FiniteFloat, ...]
    rotation: Triple
    translation: Triple
    fisheye: bool = False

    @model_validator(mode="after")
    def _check(self) -> Self:
        counts = (4,) if self.fisheye else (4, 5, 8, 12, 14)
        if len(self.distortions) not in counts:
            raise ValueError(f"distortions needs {' or '.join(map(str, counts))} numbers")
        if min(self.matrix[0][0], self.matrix[1][1]) <= 0 or self.matrix[2] != (0, 0, 1):
            raise ValueError("matrix needs positive focal lengths, and 0, 0, 1 as its last row")
        return self


class View(Record):
    """`offset_s` is when this video shows a moment that all the views share. `keypoints` renames its own."""

    video: str
    offset_s: FiniteFloat = Field(0, title="Offset (s)")
    crop: Crop | None = None
    camera: str | None = None
    keypoints: dict[Word, Word] = {}  # noqa: RUF012

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.crop and not (self.crop[0] < self.crop[2] and self.crop[1] < self.crop[3]):
            raise ValueError("a crop is left, top, right, bottom, with left less than right and top less than bottom")
        return self


class CameraGroup(Record):
    """Without a calibration, the views are a top and a front one, in that order."""

    name: Word = Field(title="Name of the trial")
    views: Annotated[tuple[View, ...], Field(min_length=2, max_length=MOST_VIEWS, title="View")]
    calibration: tuple[Camera, ...] = ()
    scale: Scale = "auto"
    mm_per_unit: Positive | None = Field(None, title="Millimetres in a unit")
    min_confidence: Annotated[float, Field(ge=0, le=1, title="Least confidence")] = 0
    max_error_px: Positive | None = Field(None, title="Most median error (px)")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.calibration and len(self.views) > 2:
            raise ValueError("more than a top and a front view need a calibration")
        if len({(view.video, view.crop) for view in self.views}) < len(self.views):
            raise ValueError("a video is listed twice")
        return self

    @property
    def method(self) -> str:
        return "triangulation" if self.calibration else "orthogonal"


class ViewError(Record):
    """`px` has the `QUANTILES` of a view's errors, if it has any."""

    video: str
    camera: str | None
    used: bool
    points: int
    px: tuple[float, ...]

    @property
    def median_px(self) -> float | None:
        return self.px[QUANTILES.index(0.5)] if self.px else None


class Correspondence(Record):
    individual: str
    video: str
    name_there: str
    frames: int


class Reconstruction(Record):
    """How a 3D result came about. It is stored with the result's own settings, so the two change together."""

    stamp: str = ""
    made_from: str = ""  # In its place, up to release 0.2.
    points: int
    refused: int
    mm_per_unit: float | None
    errors: list[ViewError]
    matches: list[Correspondence]
    notes: list[str]
    omissions: list[str] = []  # noqa: RUF012

    @property
    def headline(self) -> str:
        refused = f"; {self.refused:,} more were left out because the views disagree" if self.refused else ""
        return f"{self.points:,} points in 3D{refused}."

    @property
    def warnings(self) -> list[str]:
        """A sentence for each camera, keypoint or animal that was left out."""
        lines = []
        for view in (view for view in self.errors if not view.used):
            cause = f"it is {view.median_px:.1f} px from the others (median)" if view.px else "it shares no point"
            lines.append(f"Camera {view.camera} is faulty and was left out: {cause}. Check its calibration and offset.")
        return lines + self.omissions

    def __str__(self) -> str:
        return "\n".join([self.headline, *self.warnings, *self.notes])


def save_group(project: Project, recording: Video, group: CameraGroup) -> None:
    if group != read_group(project, recording):
        with history.replacing(project, path := group_path(project, recording), "the grouping of views", recording):
            group.write(path)


def read_group(project: Project, recording: Video) -> CameraGroup | None:
    return CameraGroup.read(group_path(project, recording)) if group_path(project, recording).is_file() else None


@despite_damage
def groups(project: Project) -> dict[Video, CameraGroup]:
    return {video: group for video in list_videos(project) if (group := read_group(project, video))}


def derivation(group: CameraGroup, videos: Sequence[Video]) -> Derivation:
    """What a group's 3D is made from: the group itself, and the positions and scales of its views among `videos`."""
    views = [video for video in videos if any(view.video == video.name for view in group.views)]

    def inputs(project: Project) -> JsonValue:
        found: list[JsonValue] = [group.model_dump(mode="json", exclude_defaults=True)]
        for video in views:
            scale = None if group.calibration else read_setup(project, video).mm_per_px
            found.append([results.positions_version(project, video), scale])
        return found

    return Derivation("3D", version=1, pooled=inputs)


def last_report(project: Project, recording: Video) -> Reconstruction | None:
    """Of the recording's result, current or not."""
    segmentation = results.current_segmentation(project, recording)
    stored = segmentation.run.settings.get("cameras") if segmentation else None
    return Reconstruction.model_validate(stored) if stored else None


def is_withheld(project: Project, recording: Video, videos: Sequence[Video] = ()) -> bool:
    """Whether this is a 3D result whose views have changed. `videos` are the project's, if they are already read."""
    group = None if recording.location else read_group(project, recording)
    if not (group and (report := last_report(project, recording))):
        return False
    notes = {"stamp": report.stamp} if report.stamp else {"inputs": report.made_from}
    current = is_current(project, recording, derivation(group, videos or list_videos(project)), notes=notes)
    return not (current and results.tracks_version(project, recording))
