"""Annotations for the player, and the player's edits passed on to the engine."""

import threading
from collections import deque
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from octron_engine.annotate.carry import carry_keypoints
from octron_engine.annotate.editor import Editor
from octron_engine.annotate.steps import describe
from octron_engine.annotate.suggest import stored_suggestions
from octron_engine.jobs.store import Job, start_job
from octron_engine.settings import AnnotateSettings, Direction, SamSettings, SamSize
from pages.widgets import jobs
from pages.widgets.layers import Json, Layer, Overlay, spans
from storage.annotation_replay import Step
from storage.annotations import Annotations, Entry, Keypoint, Skeleton, newest_keypoints
from storage.errors import UserError
from storage.files import new_id
from storage.labels import Colour, ObjectKey, Role
from storage.wording import first_problem

Coordinate = Annotated[float, Field(gt=-1e6, lt=1e6)]
Point = tuple[Coordinate, Coordinate]


class EditorAction(BaseModel):
    """One action from the editor. Which fields count depends on `do`.

    `object` names an object for good, whatever it is renamed to; `newest` means the one that this tab last added.
    A keypoint with no `name` is the next that is neither done nor `skipped`.
    """

    model_config = ConfigDict(str_strip_whitespace=True, str_max_length=200)

    id: str
    do: Literal[
        "point", "box", "outline", "brush", "clear", "absent", "empty", "predict", "undo", "redo",
        "add", "remove", "rename", "colour", "propagate", "stop", "forget",
        "define", "place", "hide", "unplace", "confirm", "carry",
    ]  # fmt: skip
    frame: int = 0
    label: str = ""
    individual: str = ""
    object: str = ""
    newest: bool = False
    sam: SamSize = SamSettings().size
    point: Point = (0, 0)
    include: bool = True
    box: tuple[Coordinate, Coordinate, Coordinate, Coordinate] = (0, 0, 0, 0)
    points: list[Point] = Field([(0, 0)], min_length=1, max_length=100_000)
    radius: float = Field(1, gt=0, le=500)
    erase: bool = False
    role: Role = "animal"
    part_of: str = ""
    name: str = ""
    names: list[str] = []
    skipped: list[str] = []
    colour: Colour = "#000000"
    direction: Direction = "forward"
    frames: int | None = None
    stride: int | None = None
    only: bool = False


@dataclass
class AnnotationLayer(Layer):
    """With a `root`, an annotator's own paintings for the evaluation set: no model takes part in those.

    `elsewhere` holds the keypoints that the project's other videos define.
    """

    name: str = "annotations"
    root: Path | None = None
    to_paint: tuple[int, ...] = ()
    elsewhere: tuple[Skeleton, ...] = ()
    author: str = ""
    _lock: threading.RLock = field(default_factory=threading.RLock, compare=False)
    _done: deque[str] = field(default_factory=lambda: deque(maxlen=200), compare=False)
    _added: ObjectKey | None = field(default=None, compare=False)
    _memory_since: str = field(default="", compare=False)

    @cached_property
    def _annotations(self) -> Annotations:
        return Annotations(self.project, self.video, self.root, self.author)

    def _shape(self, entry: Entry) -> Json:
        status = {"mask": entry.source, "absent": "hidden", "flagged": f"flagged: {entry.note}"}[entry.state]
        shape: Json = {"label": entry.label, "individual": entry.individual, "status": status}
        if mask := self._annotations.mask(entry):
            shape |= {"box": mask.box, "runs": mask.runs().tolist(), "x": mask.centroid[0], "y": mask.centroid[1]}
        return shape | {"clicks": entry.prompt.points if entry.prompt else ()}

    def _shapes(self, frame: int) -> list[Json]:
        shapes = {key: self._shape(entry) for key, entry in self._annotations.at(frame).items()}
        for key, points in self._annotations.points(frame).items():
            shape = shapes.setdefault(key, key._asdict() | {"status": "keypoints"})
            shape["keypoints"] = [{"name": name} | point.model_dump() for name, point in points.items()]
        return [shape | {"colour": self._annotations.objects[key].colour} for key, shape in shapes.items()]

    def overlay(self, first: int, last: int) -> Overlay:
        with self._lock:
            return {n: self._shapes(n) for n in range(first, last + 1)}

    def _job(self) -> Job | None:
        own = [] if self.root else jobs.matching(self.project, ["propagate"], video=self.video.name)
        return next(reversed(own), None)

    def _keypoints(self) -> dict[str, tuple[str, ...]]:
        return newest_keypoints([*self.elsewhere, *self._annotations.skeletons])

    def state(self) -> Json:
        progress: Json | None = None
        if job := self._job():  # Read first, so that a finished job's masks are all in what follows.
            status = job.status()
            text = status.stage if status.active else status.message or "Stopped."
            share = status.done / status.total if status.total else 0
            progress = {"active": status.active, "failed": status.state == "failed", "share": share, "text": text}
            progress["starts"] = job.request.arguments.get("starts")
        with self._lock:
            annotations = self._annotations
            annotations.refresh()
            entries = annotations.entries()
            flagged = [e.frame for e in entries if e.state == "flagged"] + [c[0].frame for c in annotations.clashes()]
            wanted = self.to_paint if self.root else stored_suggestions(self.project, self.video).frames
            done = set(annotations.frames())
            placed = [n for n in done for own in annotations.points(n).values() for p in own.values() if not p.carried]
            marks = {
                "prompted": spans([*placed, *(entry.frame for entry in entries if entry.source != "propagated")]),
                "propagated": spans(entry.frame for entry in entries if entry.source == "propagated"),
                "flagged": spans(flagged),
                "suggested": spans(frame for frame in wanted if frame not in done),
            }
            names = self._keypoints()
            objects = [
                {"label": key.label, "individual": key.individual, "role": item.label.role, "colour": item.colour}
                | {
                    "keypoints": names.get(key.label, ()),
                    "ids": [own.individual for own in annotations.lasting_keys(key)],
                }
                for key, item in annotations.objects.items()
            ]
            step = annotations.steps.get(str(job.request.arguments.get("step"))) if job else None
            if progress and step:
                reached = next((action.entries[0].frame for action in reversed(step.actions) if action.entries), None)
                progress |= {"own": step.author == self.author, "frame": reached}
                progress |= {"failed": False, "text": "The propagation was undone."} if step.undone else {}
            own = {"version": annotations.version, "marks": marks}
            return super().state() | own | {"objects": objects, "job": progress}

    def act(self, request: bytes) -> Json:
        try:
            action = EditorAction.model_validate_json(request)
        except ValidationError as error:
            raise UserError(f"That edit is not valid ({first_problem(error)}).") from error
        with self._lock:
            self._annotations.refresh()
            reply: Json = {"frame": action.frame}
            if action.id not in self._done:  # A reloaded page sends again whatever it had not heard back about.
                if action.do in ("undo", "redo"):
                    reply = self._take_back(action.do)
                else:
                    reply |= {"message": self._apply(action), "step": (step := self._annotations.to_undo) and step.id}
                self._done.append(action.id)
            if action.do == "add" and self._added:
                reply["added"] = {"label": self._added.label, "id": self._added.individual}
            shapes = [] if reply["frame"] is None else self._shapes(reply["frame"])
            return reply | {"shapes": shapes, "state": self.state()}

    def _take_back(self, kind: str) -> Json:
        annotations = self._annotations
        if (step := annotations.to_undo if kind == "undo" else annotations.to_redo) is None:
            others = "" if self.root or not annotations.steps else " Others' work is listed under Changes."
            return {"frame": None, "message": f"This tab has nothing to {kind}.{others}"}
        message = f"{'Undid' if kind == 'undo' else 'Redid'} {describe(annotations, step)}."
        take_back(annotations, step)
        return {"frame": next(iter(step.frames), None), "message": message, "step": step.id}

    def _target(self, action: EditorAction) -> ObjectKey:
        lasting = self._added if action.newest else ObjectKey(action.label, action.object) if action.object else None
        return self._annotations.current_key(lasting) if lasting else ObjectKey(action.label, action.individual)

    def _keypoint(self, key: ObjectKey, action: EditorAction) -> str:
        """The one that was marked or, for a click that came before the last was saved, the one that would have been."""
        if not (names := self._keypoints().get(key.label, ())):
            return ""
        done = [
            name for name, point in self._annotations.points(action.frame).get(key, {}).items() if not point.carried
        ]
        name = action.name or next((name for name in names if name not in (*done, *action.skipped)), None)
        if name not in names:
            raise UserError("No keypoint is marked. Drag one to move it, or choose one on the right.")
        return name

    def _apply(self, action: EditorAction) -> str | None:
        annotations, frame, sam = self._annotations, action.frame, SamSettings(size=action.sam)
        editor, key = Editor(annotations, sam), self._target(action)
        if self.root:
            if action.do not in ("outline", "brush", "clear", "absent", "empty"):
                raise UserError("The evaluation set is painted by hand.")
            if frame not in self.to_paint:
                raise UserError("This frame is not in the evaluation set. Press ] to go to the next that is.")
        match action.do:
            case "point":
                return editor.click(key, frame, *action.point, action.include)
            case "box":
                return editor.box(key, frame, action.box)
            case "outline":
                return (editor.fill if self.root else editor.outline)(key, frame, action.points)
            case "brush":
                editor.brush(key, frame, action.points, action.radius, action.erase)
            case "clear":
                editor.delete_range(frame, frame, [key])
            case "absent" | "empty":
                editor.mark_absent(frame, [key] if action.do == "absent" else None)
            case "predict":
                return editor.accept_prediction(frame)
            case "add":
                self._added = None
                added = editor.add(action.label, action.individual, action.role, action.part_of)
                self._added = annotations.lasting_keys(added)[0]
                return f"Now drag a box around {added}."
            case "remove":
                editor.remove(key)
            case "rename":
                editor.rename(key, action.name)
            case "colour":
                editor.recolour(key, action.colour)
            case "define":
                editor.define_keypoints(key, action.names)
            case "place" | "hide" | "unplace":
                point = {"place": Keypoint(at=action.point), "hide": Keypoint(), "unplace": None}[action.do]
                editor.place_keypoint(key, frame, self._keypoint(key, action), point)
            case "confirm":
                editor.confirm_keypoints(key, frame)
            case "carry":
                if count := carry_keypoints(annotations):
                    return f"Carried keypoints to {count} frames. They are hollow until you move or confirm them."
                return "Nothing to carry. Place keypoints in a frame that has a mask, and propagate the mask."
            case "forget":
                self._memory_since = new_id()
                return "Memory is reset: propagation will use only its starting frame and prompts from now on."
            case "stop":
                if job := self._job():
                    job.cancel()
            case "propagate":
                self._propagate(action, sam, [key] if action.only else None)
        return None

    def _propagate(self, action: EditorAction, sam: SamSettings, keys: list[ObjectKey] | None) -> None:
        if (job := self._job()) and job.status().active:
            raise UserError("A propagation is still running. Stop it, or wait for it.")
        if not any(keys is None or key in keys for key in self._annotations.masks(action.frame)):
            raise UserError("There is no mask in this frame to propagate. Drag a box around an animal first.")
        options = action.model_dump(include={"frames", "stride", "direction"})
        settings = AnnotateSettings(sam=sam, memory_since=self._memory_since, **options)
        arguments = {"video": self.video.name, "starts": [action.frame], "settings": settings, "keys": keys}
        step = self._annotations.begin_step()
        start_job(self.project, "propagate", f"Propagating in {self.video.name}", step=step, **arguments)


def take_back(annotations: Annotations, step: Step) -> None:
    """Undo a step and stop the propagation that is filling it, if any; or redo one that is undone."""
    if step.undone:
        annotations.redo(step.id)
        return
    annotations.undo(step.id)
    for job in jobs.matching(annotations.project, ["propagate"], step=step.id):
        if job.status().active:
            job.cancel()
