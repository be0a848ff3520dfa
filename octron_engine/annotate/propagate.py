"""Carrying the masks of one frame through time, storing each frame as it is done."""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from octron_engine.models.sam.follow import Follower, Sighting, View, flag_confusions, look, recover, remind, sharpen
from octron_engine.models.sam.sam import Sam
from octron_engine.settings import AnnotateSettings
from octron_engine.video.container import Image
from octron_engine.video.reader import VideoReader
from storage.annotations import Annotations, Change
from storage.labels import ObjectKey
from storage.masks import Mask

STEP_LENGTHS = 0.3  # An automatic stride lets the fastest animal move this many body lengths.
STEP_SHAPE_IOU = 0.55  # ... and shrinks when a body changes shape by more than this.
REMINDERS = 2  # Other prompted frames that SAM 2 is shown of each object. Each one slows every step.


@dataclass(frozen=True)
class Stop:
    key: ObjectKey
    frame: int
    reason: str


@dataclass
class Sweep:
    """One run from `start` towards `end`. What it writes belongs to the undo step `step`, and it adds to `stops`."""

    sam: Sam
    annotations: Annotations
    reader: VideoReader
    step: str
    settings: AnnotateSettings
    start: int
    end: int
    stops: list[Stop]
    _followers: list[Follower] = field(default_factory=list)
    _lost: dict[Follower, Stop] = field(default_factory=dict)  # Still looked for.

    def run(self, visits: int, keys: Collection[ObjectKey] | None = None) -> Iterator[int]:
        """Follow all objects, or just `keys`, into up to `visits` frames. Yields each frame once it is stored."""
        frame, end = self.start, self.end
        if visits < 1 or frame == end:
            return
        image, masks = self.reader.read(frame), self.annotations.masks(frame)
        self._adopt(frame, image, {key: mask for key, mask in masks.items() if keys is None or key in keys})
        landings, pace = self._landings(), 1
        while visits and self._followers and frame != end:
            room = abs(end - frame)
            longest = max(1, min(round(self.annotations.video.fps), room // visits))
            gap = self.settings.stride or min(pace, longest)
            if gap > room:
                return
            gap = min([gap, *(abs(landing - frame) for landing in landings if (landing - frame) * (end - frame) > 0)])
            arrival = self._advance(frame, image, gap)
            if arrival is None:
                return
            frame, image, pace = arrival
            visits -= 1
            yield frame

    def _landings(self) -> list[int]:
        """Frames not to step over: a person's, and with an automatic stride those that hold only other objects."""
        followed = {follower.key for follower in self._followers}
        return [
            frame
            for frame in self.annotations.frames()
            if any(
                entry.source != "propagated"
                or (not self.settings.stride and (key not in followed or entry.id > self.step))
                for key, entry in self.annotations.at(frame).items()
            )
        ]

    def _adopt(self, frame: int, image: Image, masks: dict[ObjectKey, Mask]) -> None:
        """Start, or start afresh, from trusted masks."""
        if not masks:
            return
        fresh = {
            Follower.start(self.sam, key, self.annotations.objects[key].label.role, view): view
            for key, mask in masks.items()
            for view in [View(image, mask)]
        }
        reminders: dict[int, dict[Follower, Mask]] = {}
        prompted = [e for e in self.annotations.entries() if e.source == "prompted" and e.frame != frame]
        for follower in fresh:
            own = [entry for entry in prompted if entry.key == follower.key and entry.id > self.settings.memory_since]
            for entry in sorted(own, key=lambda entry: abs(entry.frame - frame))[:REMINDERS]:
                if mask := self.annotations.mask(entry):
                    reminders.setdefault(entry.frame, {})[follower] = mask
        for number, picture in self.reader.frames(sorted(reminders)):
            remind(self.sam, {follower: View(picture, mask) for follower, mask in reminders[number].items()})
        remind(self.sam, fresh)
        self._followers = [follower for follower in self._followers if follower.key not in masks] + list(fresh)

    def _advance(self, frame: int, before: Image, gap: int) -> tuple[int, Image, int] | None:
        """Take one step. Returns the frame reached, its pixels, and the stride that the motion seen suggests."""
        sign = 1 if self.end > frame else -1
        while True:
            readable = self.reader.frames(range(frame + sign * gap, self.end + sign, sign))
            target, image = next(readable, (None, before))
            if target is None:
                return None
            gap = abs(target - frame)
            self.annotations.refresh()
            entries = self.annotations.at(target)
            settled = {
                key: entry
                for key, entry in entries.items()
                if entry.source != "propagated" or (entry.id > self.step and entry.state == "mask")
            }
            masks = {key: mask for key, entry in settled.items() if (mask := self.annotations.mask(entry))}
            active = [follower for follower in self._followers if follower.key not in settled]
            others = [(self.annotations.objects[key].label.role, key, mask) for key, mask in masks.items()]
            sightings = look(self.sam, image, {follower: follower.window(image, gap) for follower in active})
            flag_confusions(sightings, others)
            if self.settings.stride or gap == 1 or not any(s.problem and not f.missed for f, s in sightings.items()):
                break
            if self.reader.decode(frame + sign * max(1, gap // 3)) is None:
                break
            gap = max(1, gap // 3)
        sharpen(self.sam, image, sightings, gap)
        recover(self.sam, image, sightings)
        flag_confusions(sightings, others)

        pace = self._pace(sightings, gap)
        changes = []
        for follower, sighting in sightings.items():
            if sighting.problem and not follower.missed:
                self._lost[follower] = Stop(follower.key, target, sighting.problem)
                self.stops.append(self._lost[follower])
                changes.append(Change(follower.key, target, "flagged", "propagated", note=sighting.problem))
            elif not sighting.problem:
                if follower.missed:
                    self.stops.remove(self._lost.pop(follower))
                changes.append(Change(follower.key, target, "mask", "propagated", sighting.mask))
            follower.take(sighting, image, gap)
        self.annotations.write(changes, step=self.step)
        followed = {follower.key for follower in self._followers}
        self._followers = [follower for follower in active if not sightings[follower].confused]
        if target != self.end:
            corrected = {key: mask for key, mask in masks.items() if settled[key].source != "propagated"}
            self._adopt(target, image, {key: mask for key, mask in corrected.items() if key in followed})
        return target, image, pace

    @staticmethod
    def _pace(sightings: dict[Follower, Sighting], gap: int) -> int:
        pace = 2.0 * gap
        for follower, sighting in sightings.items():
            if sighting.mask and not sighting.problem and not follower.missed:
                old, new = follower.mask, sighting.mask
                dx, dy = (round(a - b) for a, b in zip(new.centroid, old.centroid, strict=True))
                pace = min(pace, gap * STEP_LENGTHS * follower.length / max(math.hypot(dx, dy), 0.5))
                if new.iou(Mask(old.x0 + dx, old.y0 + dy, old.pixels)) < STEP_SHAPE_IOU:
                    pace = min(pace, 0.75 * gap)
        return max(1, round(pace))
