"""The settings of each use case. Pages, commands and Python callers all take their defaults from here."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from storage.errors import UserError
from storage.wording import first_problem, worded

SamSize = Literal["tiny", "small", "base-plus", "large"]
Task = Literal["segment", "pose"]
Sample = Literal["simulated", "zebrafish"]
Method = Literal["auto", "model", "sam2"]
Direction = Literal["both", "forward", "backward"]
Device = Annotated[str, Field(pattern=r"^(auto|cpu|mps|cuda(:\d+)?)$")]
Count = Annotated[int, Field(ge=1)]
Fraction = Annotated[float, Field(ge=0, le=1)]

KEYPOINT_CUTOFF = 0.75  # Confidence. A higher one keeps fewer keypoints, with smaller errors.
_OPTIONS = {("sam", "size"): "sam", ("sam", "folder"): "sam_folder"}


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    def __init__(self, **values: Any) -> None:
        try:
            super().__init__(**values)
        except ValidationError as error:
            raise UserError(f"{worded('Setting ', '')}{first_problem(error, type(self))}.") from error

    @classmethod
    def of(cls, **flat: object) -> Self:
        """From keywords named as the command's options are. One that several parts have, as `device`, goes to all."""
        values, known = {name: flat[name] for name in cls.model_fields.keys() & flat.keys()}, [*cls.model_fields]
        for name, field in cls.model_fields.items():
            if isinstance(inner := field.default, Settings):
                names = {_OPTIONS.get((name, key), key): key for key in type(inner).model_fields}
                values[name] = type(inner)(**{key: flat[option] for option, key in names.items() if option in flat})
                known = [*(other for other in known if other != name), *names]
        if unknown := flat.keys() - known:
            raise UserError(f"There is no setting {min(unknown)}. Choose from: {', '.join(dict.fromkeys(known))}.")
        return cls(**values)


class SamSettings(Settings):
    size: SamSize = "tiny"
    folder: Path | None = Field(None, description="Read the weights from here instead of the model hub")
    device: Device = "auto"


class AnnotateSettings(Settings):
    sam: SamSettings = SamSettings()
    frames: Annotated[int, Field(ge=0)] | None = Field(None, description="Frames to visit; by default enough to train")
    stride: Count | None = Field(None, description="Visit every K-th frame; by default it follows the animals' speed")
    direction: Direction = "both"
    memory_since: str = Field("", description="Remind SAM 2 only of prompts made after this id; by default of all")


class TrainSettings(Settings):
    model: str = Field("compact", description="A name in `models.families.FAMILIES`")
    task: Task = Field("segment", description="What the model learns: masks (segment) or keypoints (pose)")
    epochs: Count | None = Field(None, description="By default the number that suits the model")
    max_frames: Count | None = Field(None, description="Train on a random subset of this many frames")
    second_round: bool = Field(True, description="Compact: add frames from across the videos, refined by SAM 2")
    image_size: Literal[640, 1024] = 640
    patience: Count = Field(100, description="YOLO: stop after this many epochs without improvement")
    save_period: Count = Field(10, description="YOLO: keep a checkpoint every this many epochs")
    weights: Path | None = Field(None, description="YOLO: start from this file instead of the pretrained weights")
    scratch: bool = Field(False, title="Train from scratch", description="YOLO: start from random weights")
    prune: bool = Field(False, description="Leave out frames in which an animal is not annotated")
    watershed: bool = Field(False, description="Split masks that hold several touching animals")
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0
    sam: SamSettings = SamSettings()
    device: Device = "auto"


class SegmentSettings(Settings):
    model: str | None = Field(None, description="Keep to this model of the project, or to the newest of this family")
    weights: Path | None = Field(None, description="An Ultralytics or OCTRON checkpoint to use instead")
    confidence: Fraction = Field(0.1, description="Masks below this are not stored")
    nms_iou: Fraction = Field(
        0.7, title="NMS IoU", description="Of two detections that overlap more than this, keep the surer"
    )
    opening: Annotated[int, Field(ge=0, le=100)] = Field(0, description="Radius of a morphological opening, in pixels")
    skip: Annotated[int, Field(ge=0)] = Field(0, description="Frames to skip after each one segmented")
    plain: bool = Field(False, description="Take no short cuts: whole frames, in PyTorch, at full precision")
    workers: Count | None = Field(
        None, description="Processes that share a long video; by default as the machine allows"
    )
    device: Device = "auto"


class LinkSettings(Settings):
    tracker: str = "auto"
    animals: Annotated[int, Field(ge=1, le=1000)] | dict[str, Annotated[int, Field(ge=1, le=1000)]] | None = Field(
        None, title="Number of animals", description="How many animals there are, or how many of each kind"
    )
    options: dict[str, bool | int | float | str] = Field({}, description="Settings of the chosen tracker")
    appearance: bool = Field(True, description="BoxMOT's appearance trackers use what is learnt from the recording")
    osnet: Path | None = Field(None, title="OSNet weights", description="Use these OSNet weights for them instead")
    device: Device = "auto"


class TrackSettings(Settings):
    segment: SegmentSettings = SegmentSettings()
    link: LinkSettings = LinkSettings()
    cluster: str | None = Field(None, description="The address of a Dask scheduler whose workers do the segmenting")
    method: Method = Field(
        "auto", description="auto: the cheapest that agrees with SAM 2; model: the model alone; sam2: SAM 2 throughout"
    )
    budget: Annotated[float, Field(ge=0, le=100_000)] | None = Field(
        None,
        title="Time budget (minutes)",
        description="For better masks of each video; by default 3, or 1.5 times a long video's length",
    )
    sam: SamSettings = SamSettings()

    @property
    def climbs(self) -> Method:
        """A model that is named is used alone, unless a budget is given too."""
        named = self.segment.model or self.segment.weights
        return "model" if self.method == "auto" and named and self.budget is None else self.method


class RenderSettings(Settings):
    start_s: float = Field(0, ge=0, title="Start (s)", description="Renders: where to begin")
    stop_s: float | None = Field(None, gt=0, title="Stop (s)", description="Renders: where to end")
    masks: bool = Field(True, description="Renders: draw masks and keypoints")
    names: bool = Field(True, description="Renders: write names")
    trail_s: float = Field(2, ge=0, title="Trails (s)", description="Renders: how long trails are; 0 for none")
    midlines: bool = Field(False, description="Renders: draw the midlines of the posture analysis")
