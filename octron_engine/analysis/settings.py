"""The settings of each analysis. Times are in seconds and lengths in body lengths, to suit any rate and size."""

from typing import Literal

from pydantic import Field

from octron_engine.settings import Device, Settings
from storage.tracked import Cleaning

Method = Literal["robust", "paper"]


class MovementSettings(Settings, Cleaning):
    method: Method = Field(
        "robust", description="robust: speed of the smoothed path. paper: smoothed speed of the raw one"
    )
    smoothing_s: float | None = Field(
        None,
        ge=0,
        le=60,
        title="Smoothing (s)",
        description="σ of one Gaussian; by default each track's noise decides",
    )
    immobile_speed: float = Field(0.05, gt=0, description="Slower than this, in body lengths a second, is immobile")
    immobile_mm_s: float | None = Field(
        None, gt=0, title="Immobile speed (mm/s)", description="... or than this, if given"
    )
    immobile_s: float = Field(1.0, ge=0, title="Immobile for (s)", description="... if it lasts this long")
    bin_s: float = Field(10.0, ge=0.01, title="Time bin (s)")
    min_rate: float = Field(
        6.0, ge=0, title="Least rate (1/s)", description="Skipping to fewer frames a second gives no distance or speed"
    )


class OccupancySettings(Settings):
    bins: int = Field(45, ge=2, le=400, description="Across the arena, or along the picture's longer side")


class PostureSettings(Settings):
    method: Method = Field("robust", description="robust: consistent over time and with travel. paper: thick end first")
    min_confidence: float = Field(0.35, ge=0, le=1, description="Paper's method: less sure frames are interpolated ...")
    max_gap_s: float = Field(10 / 7, ge=0, title="Longest gap (s)", description="... in gaps of up to this long")
    detrend_s: float = Field(5.0, gt=0, le=3600, title="Detrending (s)", description="Length of the running median")
    segment_s: float = Field(40.0, ge=2, le=3600, title="Welch segment (s)", description="Longer resolves finer")


class ShapeSettings(Settings):
    kind: str | None = Field(None, description="Which kind of animal; by default the first")
    frames: int = Field(2500, ge=10, description="The most frames of one animal that the components are fitted to")


class PatternSettings(Settings):
    kind: str | None = Field(None, description="Which kind of animal; by default the first")
    refit: bool = Field(False, description="Train a new model instead of applying the one that exists")
    method: Method = Field("robust", description="robust: bodies scaled to one size. paper: at their own size")
    every_s: float = Field(
        1 / 3, gt=0, title="Sample every (s)", description="More often if needed to reach 1,000 crops"
    )
    epochs: int = Field(50, ge=1, le=10_000)
    min_cluster_size: int = Field(20, ge=2)
    min_samples: int = Field(10, ge=1)
    device: Device = "auto"


SHAPE_PROPERTIES = (
    *("area_bbox", "area_convex", "area_filled", "axis_major_length", "axis_minor_length", "equivalent_diameter_area"),
    *("euler_number", "extent", "feret_diameter_max", "inertia_tensor", "inertia_tensor_eigvals", "moments_central"),
    *("moments_hu", "moments_normalized", "perimeter", "perimeter_crofton"),
)
INTENSITY_PROPERTIES = ("intensity_max", "intensity_mean", "intensity_min", "intensity_std")


class RegionSettings(Settings):
    properties: tuple[str, ...] = Field(
        ("axis_major_length", "axis_minor_length", "perimeter", "extent", "euler_number", "intensity_mean"),
        description="scikit-image's region properties, to add to those measured before",
    )
