"""Use cases of the annotation editor. Each is one undo step, on disk by the time it returns.

Places are (x, y) in pixels of the frame. An edit that changes nothing returns a message that says why.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import count, product

import cv2
import numpy as np

from octron_engine.annotate.keypoints import in_picture, skeleton
from octron_engine.core import shapes
from octron_engine.core.objects import declarations
from octron_engine.models.protocol import CONFIDENT, detect
from octron_engine.segment.inference import ModelChoice
from octron_engine.settings import SamSettings, SegmentSettings
from octron_engine.video.stills import stills_of
from storage import results
from storage.annotations import (
    AnnotatedObject,
    Annotations,
    Change,
    Entry,
    Keypoint,
    Placement,
    Prompt,
    annotated_videos,
    project_keypoints,
    project_labels,
)
from storage.errors import UserError
from storage.labels import Label, ObjectKey, Role
from storage.masks import Mask

SAME_ANIMAL = 0.3  # IoU from which a prediction is taken for an animal that a person has already outlined.
Points = Sequence[tuple[float, float]]


@dataclass(frozen=True)
class Editor:
    annotations: Annotations
    sam: SamSettings = field(default_factory=SamSettings)

    def _object(self, key: ObjectKey, frame: int = 0) -> AnnotatedObject:
        self.annotations.video.check_frame(frame)
        if key not in self.annotations.objects:
            raise UserError("Choose an object first, or add one.")
        return self.annotations.objects[key]

    def add(self, label: str, individual: str = "", role: Role = "animal", part_of: str = "") -> ObjectKey:
        """A label that the project already has keeps its role. An unnamed part joins the first animal that lacks it."""
        if not label:
            raise UserError("Type a label, such as mouse.")
        objects, kind = self.annotations.objects, (part_of or None) if role == "part" else None
        known = project_labels(self.annotations.project).get(label) or Label(name=label, role=role, part_of=kind)
        relatives = [key.individual for key, item in objects.items() if item.label.kind == known.kind]
        used = {key.individual for key in objects}
        # One name in two videos means one animal, so only a person may repeat a name.
        elsewhere = {key.individual for other in annotated_videos(self.annotations.project) for key in other.objects}
        fresh = next(name for number in count(1) if (name := f"{known.kind}{number}") not in used | elsewhere)
        individual = individual or next((name for name in relatives if (label, name) not in objects), fresh)
        if individual in used and ((label, individual) in objects or individual not in relatives):
            raise UserError(f"The name {individual} is already in use. Choose another.")
        self.annotations.write(objects=declarations(self.annotations, [(known, individual)]))
        return ObjectKey(label, individual)

    def remove(self, key: ObjectKey) -> None:
        cleared = [Change(key, entry.frame, "cleared") for entry in self.annotations.entries() if entry.key == key]
        removed = self._object(key).model_copy(update={"removed": True})
        self.annotations.write(cleared, [removed], placements=self._unplaced([key]))

    def _unplaced(
        self, keys: Sequence[ObjectKey] | None, first: int = 0, last: float = np.inf, placed: bool = True
    ) -> list[Placement]:
        """What takes keypoints away: all of them, or without `placed` only those that were carried."""
        return [
            Placement.of(key, frame, dict.fromkeys(names))
            for frame in self.annotations.frames()
            if first <= frame <= last
            for key, points in self.annotations.points(frame).items()
            if (keys is None or key in keys)
            and (names := [n for n, point in points.items() if placed or point.carried])
        ]

    def recolour(self, key: ObjectKey, colour: str) -> None:
        self.annotations.write(objects=[self._object(key).model_copy(update={"colour": colour})])

    def rename(self, key: ObjectKey, name: str) -> None:
        """Rename an animal, with all its parts. Taking the name of another merges the two, if no frame has both.

        A part that is given the name of another animal, which lacks that part, moves to it alone.
        """
        annotations = self.annotations
        with annotations.steady():
            label = self._object(key).label
            if not name or name == key.individual:
                return
            own = [other for other in annotations.objects if other.individual == key.individual]
            theirs = {k.label: item.label.kind for k, item in annotations.objects.items() if k.individual == name}
            if theirs and label.kind not in theirs.values():
                raise UserError(f"The name {name} is already in use. Choose another.")
            if label.role == "part" and key.label not in theirs and any(other.label in theirs for other in own):
                own = [key]
            for frame, old in product(annotations.frames(), (other for other in own if other.label in theirs)):
                new = ObjectKey(old.label, name)
                if any(old in found and new in found for found in (annotations.at(frame), annotations.points(frame))):
                    raise UserError(
                        f"{old} and {new} are both annotated in frame {frame}, so they cannot be one object."
                    )
            annotations.rename(own, name)

    def keep(self, *entries: Entry) -> None:
        """Settle clashes in favour of these entries. Those that were settled meanwhile stay as they are."""
        with self.annotations.steady():
            chosen = {entry.id for entry in entries}
            kept = [entry for clash in self.annotations.clashes() for entry in clash if entry.id in chosen]
            copies = [
                Change(e.key, e.frame, e.state, e.source, self.annotations.mask(e), e.prompt, e.note) for e in kept
            ]
            self.annotations.write(copies, overrule=True)

    def click(self, key: ObjectKey, frame: int, x: float, y: float, include: bool) -> str | None:
        self._object(key, frame)
        entry = self.annotations.at(frame).get(key)
        if not in_picture(self.annotations, x, y):
            return "That click is outside the picture."
        current = self.annotations.mask(entry) if entry else None
        if not include and current is None:
            return "A right click removes a place from a mask. Left-click the animal, or drag a box, first."
        prompt = (entry.prompt if entry else None) or Prompt()
        points = (*prompt.points, (x, y, include))
        return self._prompt(key, frame, prompt.model_copy(update={"points": points}), current)

    def box(self, key: ObjectKey, frame: int, corners: tuple[float, float, float, float]) -> str | None:
        video = self.annotations.video
        ends = np.clip(np.sort(np.reshape(corners, (2, 2)), axis=0), 0, (video.width - 1, video.height - 1))
        if np.ptp(ends, axis=0).min() < 1:
            return "That box covers nothing of the picture."
        return self._prompt(key, frame, Prompt(box=tuple(ends.ravel())))

    def outline(self, key: ObjectKey, frame: int, points: Points) -> str | None:
        """Segment what a circle or polygon surrounds. Scenery is taken exactly as drawn."""
        if self._object(key, frame).label.role != "scenery":
            return self._prompt(key, frame, Prompt(outline=tuple(points)))
        self.fill(key, frame, points)
        return None

    def _prompt(self, key: ObjectKey, frame: int, prompt: Prompt, current: Mask | None = None) -> str | None:
        from octron_engine.models.sam.prompts import mask_from_prompt
        from octron_engine.models.sam.sam import load_sam

        self._object(key, frame)
        annotations = self.annotations
        alike = (annotations.mask(e) for e in annotations.entries() if e.label == key.label and e.source == "prompted")
        example = next((mask for mask in alike if mask), None)
        image = stills_of(annotations.project, annotations.video).image(frame)
        length = shapes.extent(example) if example else None
        mask, prompt = mask_from_prompt(load_sam(self.sam), image, prompt, current, length)
        if mask is None:
            return "SAM 2 finds nothing there. Try a box, or the brush."
        annotations.write([Change(key, frame, "mask", "prompted", mask, prompt)])
        return None

    def brush(self, key: ObjectKey, frame: int, points: Points, radius: float, erase: bool = False) -> None:
        video, path = self.annotations.video, np.array([points[0], *points])
        canvas = np.zeros((video.height, video.width), np.uint8)
        cv2.polylines(canvas, [np.round(path).astype(np.int32)], False, 1, max(1, round(2 * radius - 1)))
        self._paint(key, frame, Mask.trimmed(canvas), erase)

    def fill(self, key: ObjectKey, frame: int, points: Points) -> None:
        video = self.annotations.video
        self._paint(key, frame, shapes.polygon(np.array(points), video.width, video.height), erase=False)

    def _paint(self, key: ObjectKey, frame: int, stroke: Mask | None, erase: bool) -> None:
        with self.annotations.steady():
            self._object(key, frame)
            if stroke:
                self.annotations.paint(key, frame, stroke, erase)

    def mark_absent(self, frame: int, keys: Sequence[ObjectKey] | None = None) -> None:
        """Say that objects, by default all animals, are not in a frame. It then teaches background."""
        if keys is None:
            keys = [key for key, item in self.annotations.objects.items() if item.label.role != "scenery"]
        if not keys:
            raise UserError("Add the animal as an object first; then it can be marked as absent.")
        changes = [Change(self._object(key, frame).key, frame, "absent") for key in keys]
        self.annotations.write(changes, placements=self._unplaced(keys, frame, frame))

    def delete_range(
        self, first: int, last: int, keys: Sequence[ObjectKey] | None = None, prompted: bool = True
    ) -> int:
        """Returns how many masks went. Without `prompted`, what a person did stays. Only None means all objects."""
        if last < first:
            raise UserError(f"A range cannot stop at frame {last}, before its start at frame {first}.")
        if keys is not None and not (keys and all(key in self.annotations.objects for key in keys)):
            raise UserError("Nothing was deleted. Choose an object first.")
        doomed = [
            Change(entry.key, entry.frame, "cleared")
            for entry in self.annotations.entries()
            if first <= entry.frame <= last
            and (keys is None or entry.key in keys)
            and (prompted or entry.source != "prompted")
        ]
        return len(self.annotations.write(doomed, placements=self._unplaced(keys, first, last, prompted)))

    def define_keypoints(self, key: ObjectKey, names: Sequence[str]) -> None:
        """Set the keypoints of an object's label. A name that is dropped keeps its places, in case it returns."""
        self._object(key)
        if tuple(names) != project_keypoints(self.annotations.project).get(key.label, ()):
            self.annotations.write(skeletons=[skeleton(self.annotations.project, key.label, names)])

    def place_keypoint(self, key: ObjectKey, frame: int, name: str, point: Keypoint | None) -> None:
        """Put a keypoint somewhere, mark it hidden, or (None) take it away."""
        self._object(key, frame)
        if not name:
            raise UserError(f"Name the keypoints of {key.label} first, on the right.")
        if point and point.at and not in_picture(self.annotations, *point.at):
            raise UserError("That click is outside the picture.")
        entry = self.annotations.at(frame).get(key)
        back = [Change(key, frame, "cleared")] if point and point.at and entry and entry.state == "absent" else []
        self.annotations.write(back, placements=[Placement.of(key, frame, {name: point})])

    def confirm_keypoints(self, key: ObjectKey, frame: int) -> None:
        """Say that an object's carried keypoints in a frame are right."""
        points = self.annotations.points(frame).get(key, {})
        if not (checked := {name: Keypoint(at=point.at) for name, point in points.items() if point.carried}):
            raise UserError("This object has no carried keypoints in this frame.")
        self.annotations.write(placements=[Placement.of(key, frame, checked)])

    def accept_prediction(self, frame: int) -> str:
        """Store the newest model's masks for the objects that a person has not done in this frame."""
        choice = ModelChoice(self.annotations.project, SegmentSettings(device=self.sam.device), compile=False)
        if not choice.masks:
            raise UserError(f"The newest model, {choice.model.id}, gives keypoints and no masks.")
        masks, spare = _predicted_masks(self.annotations, frame, choice)
        self.annotations.write([Change(key, frame, "mask", "model", mask) for key, mask in masks.items()])
        message = f"Took {len(masks)} masks from {choice.model.id}. Correct any that is wrong, or undo."
        return message + (
            f" It found {spare} more than this video has objects: add objects to take those." if spare else ""
        )


def _predicted_masks(annotations: Annotations, frame: int, choice: ModelChoice) -> tuple[dict[ObjectKey, Mask], int]:
    """The masks by object, and how many were left over.

    An object is expected where its track is, or else where it was last annotated.
    """
    from scipy.optimize import linear_sum_assignment

    project, video = annotations.project, annotations.video
    found = [d for d in detect(choice.segmenter, stills_of(project, video).image(frame)) if d.confidence >= CONFIDENT]
    nearest = {e.key: e for e in sorted(annotations.entries(), key=lambda e: -abs(e.frame - frame)) if e.mask}
    places = {key: mask.centroid for key, entry in nearest.items() if (mask := annotations.mask(entry))}
    tracked = results.read_tracks(project, video, ["label", "individual", "x", "y"], (frame, frame)).to_pylist()
    places |= {ObjectKey(row["label"], row["individual"]): (row["x"], row["y"]) for row in tracked}
    done = {key: annotations.mask(entry) for key, entry in annotations.at(frame).items() if entry.source == "prompted"}
    masks, spare = dict[ObjectKey, Mask](), 0
    for label in {detection.label for detection in found}:
        taken = [mask for key, mask in done.items() if mask and key.label == label]
        offers = [d.mask for d in found if d.label == label and all(d.mask.iou(mask) < SAME_ANIMAL for mask in taken)]
        keys = [key for key in annotations.objects if key.label == label and key not in done]
        cost = [math.dist(places[key], mask.centroid) if key in places else 1e6 for key in keys for mask in offers]
        pairs = linear_sum_assignment(np.reshape(cost, (len(keys), len(offers))))
        masks |= {keys[row]: offers[column] for row, column in zip(*pairs, strict=True)}
        spare += max(0, len(offers) - len(keys))
    return masks, spare
