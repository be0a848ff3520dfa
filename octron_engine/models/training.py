"""What a model family is handed when it trains: annotated frames, and where in them the truth is unknown."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import TYPE_CHECKING

import cv2
import numpy as np

from octron_engine.core import shapes
from octron_engine.core.progress import Progress
from octron_engine.settings import TrainSettings
from octron_engine.video.container import Image
from octron_engine.video.reader import VideoReader, evenly_spaced
from storage.labels import Label, ObjectKey
from storage.masks import Mask
from storage.models import FrameRef, Model, Part
from storage.project import Project
from storage.videos import Video

if TYPE_CHECKING:
    import torch

NEIGHBOUR_S = 1.0  # Frames closer in time than this are too alike for one to be trained on and the other held out.
MOVED, MOVED_IF_LACKING = 0.5, 0.3  # Shares of an animal's contrast. Lower finds fainter animals, and more shadows.
STANDS_OUT = 2  # An animal's contrast, against what nine tenths of the ground stay below.
MEDIAN_FRAMES, MEDIAN_SIDE = 15, 720  # More frames and pixels give a cleaner median picture, and take longer.


@dataclass(frozen=True)
class Marks:
    """An object's (keypoints, 2) places in pixels: NaN if hidden, which is `known`, or not placed, which is not."""

    xy: np.ndarray
    known: np.ndarray
    carried: np.ndarray

    @property
    def seen(self) -> np.ndarray:
        return ~np.isnan(self.xy[:, 0])


@dataclass(frozen=True)
class Instance:
    label: Label
    individual: str
    mask: Mask
    marks: Marks | None = None


@dataclass(frozen=True)
class Sample:
    """An annotated frame. `missing` maps the objects that are unknown in it to places where they were seen."""

    video: Video
    frame: int
    instances: tuple[Instance, ...]
    missing: dict[ObjectKey, list[Mask]] = field(default_factory=dict)
    prompted: bool = False

    @property
    def ref(self) -> FrameRef:
        return FrameRef(video_id=self.video.id, frame=self.frame)


@dataclass(frozen=True)
class Poses:
    """The `names` of each label's keypoints, if those are learnt, and whether `masks` are."""

    names: dict[str, tuple[str, ...]] = field(default_factory=dict)
    masks: bool = True
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Dataset:
    """`left_out` counts frames by the reason why they are in no part. `digest` changes when the annotations do."""

    project: Project
    labels: tuple[Label, ...]
    parts: dict[Part, list[Sample]]
    left_out: Counter[str]
    by_video: bool
    digest: str
    poses: Poses

    def missing_animals(self, sample: Sample) -> list[list[Mask]]:
        """For each animal that is not annotated in the frame, its masks in nearby frames."""
        animals = {label.name for label in self.labels if label.role != "scenery"}
        return [masks for key, masks in sample.missing.items() if key.label in animals]

    def lacks_animals(self, sample: Sample) -> bool:
        return bool(self.missing_animals(sample))


def with_images(project: Project, samples: Sequence[Sample]) -> Iterator[tuple[Sample, Image]]:
    """Each sample with its RGB frame, in order of video and frame."""
    for video, group in groupby(sorted(samples, key=lambda s: (s.video.id, s.frame)), lambda sample: sample.video):
        with VideoReader(project, video) as reader:
            yield from ((sample, reader.read(sample.frame)) for sample in group)


class Unknowns:
    """Where in an annotated frame an animal might be that nobody outlined. Those pixels must not teach "background".

    The evidence is the video's median picture: an animal that is not where it was annotated has moved, and so differs
    from the median. That holds only if the annotated animals differ from it clearly more than the ground does. Under
    a moving camera, or for animals that match the ground, a frame that lacks one teaches only the outlines it has.
    """

    def __init__(self, dataset: Dataset) -> None:
        self._dataset, self._medians = dataset, dict[str, Image]()
        self.suspect_frames: set[tuple[str, int]] = set()

    def _difference(self, video: Video, image: Image) -> np.ndarray:
        """How far each pixel of a frame is from the median, at the frame's size."""
        if video.id not in self._medians:
            with VideoReader(self._dataset.project, video) as reader:
                frames = reader.reduced(evenly_spaced(video.frame_count, MEDIAN_FRAMES), MEDIAN_SIDE)
            self._medians[video.id] = np.sort(frames, axis=0)[len(frames) // 2].copy()
        median = self._medians[video.id]
        change = cv2.resize(image, median.shape[1::-1], interpolation=cv2.INTER_AREA).astype(np.float32) - median
        change -= np.median(change[::8, ::8], axis=(0, 1))  # Flickering light moves every pixel alike.
        return cv2.resize(cv2.GaussianBlur(np.abs(change).max(axis=2), (3, 3), 0), image.shape[1::-1])

    def of(self, sample: Sample, image: Image) -> np.ndarray:
        """(height, width), true where an unannotated animal may be."""
        unknown = np.zeros(image.shape[:2], bool)
        animals = [instance.mask for instance in sample.instances if instance.label.role != "scenery"]
        incomplete = self._dataset.missing_animals(sample)
        if not animals:
            return ~unknown if incomplete else unknown
        difference = self._difference(sample.video, image)
        contrast = float(np.median([np.median(under(difference, mask)) for mask in animals]))
        noise = 4 + 4 * float(np.median(difference[::8, ::8]))
        reach = max(2, round(float(np.median([shapes.thickness(mask) for mask in animals])) / 2))
        outlined = np.zeros_like(unknown)
        for mask in animals:
            shapes.paint(outlined, shapes.grown(mask, reach), True)
        if contrast < STANDS_OUT * np.quantile(np.where(outlined, 0, difference)[::4, ::4], 0.9):
            return ~outlined if incomplete else unknown
        threshold = max(noise, (MOVED_IF_LACKING if incomplete else MOVED) * contrast)
        moved = _blobs((difference > threshold) & ~outlined)

        smallest, largest = min(mask.area for mask in animals), max(mask.area for mask in animals)
        if incomplete:
            suspects = [blob for blob in moved if blob.area > 0.03 * smallest]
            suspects += [mask for masks in incomplete for mask in masks]
        else:  # Only what has an annotated animal's size and colour: shadows and reflections are worth learning.
            colours = np.array([under(image, mask).mean(axis=0) for mask in animals])
            suspects = [
                blob
                for blob in moved
                if 0.4 * smallest < blob.area < 4 * largest
                and np.abs(colours - under(image, blob).mean(axis=0)).max(axis=1).min() < 0.4 * max(contrast, noise)
            ]
            if suspects:
                self.suspect_frames.add((sample.video.id, sample.frame))
        for suspect in suspects:
            shapes.paint(unknown, shapes.grown(suspect, 2 * reach), True)
        for mask in animals:
            shapes.paint(unknown, mask, False)
        return unknown


def under(picture: np.ndarray, mask: Mask) -> np.ndarray:
    """The values of a picture at a mask's pixels."""
    return picture[mask.y0 : mask.y0 + mask.height, mask.x0 : mask.x0 + mask.width][mask.pixels]


def _blobs(pixels: np.ndarray) -> list[Mask]:
    _, numbers, stats, _ = cv2.connectedComponentsWithStats(pixels.view(np.uint8))
    return [
        Mask(x, y, numbers[y : y + height, x : x + width] == number)
        for number, (x, y, width, height, area) in enumerate(stats.tolist())
        if number and area >= 4
    ]


@dataclass
class Training:
    """A family's `fit` leaves its weights in `model.folder`, and in `notes` anything that the user should be told."""

    model: Model
    dataset: Dataset
    unknowns: Unknowns
    settings: TrainSettings
    epochs: int
    device: "torch.device"
    progress: Progress
    notes: list[str] = field(default_factory=list)

    def log_epoch(self, epoch: int, **values: float) -> None:
        """Record an epoch's curves, for the dashboard and for TensorBoard."""
        from tensorboard.summary import Writer

        values = {name: value for name, value in values.items() if np.isfinite(value)}
        self.model.log_epoch({"epoch": epoch, **values})
        writer = Writer(str(self.model.folder / "tensorboard"))
        for name, value in values.items():
            writer.add_scalar(name, value, step=epoch)
        writer.close()
