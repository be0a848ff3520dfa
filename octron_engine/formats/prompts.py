"""Prompts files: `frame,label,individual` and a box (`x0,y0,x1,y1`) or a point (`x,y,positive`) a row."""

import unicodedata
from dataclasses import dataclass, replace
from pathlib import Path

from octron_engine.formats.table import Row, read_table
from storage.annotations import Prompt
from storage.errors import UserError
from storage.labels import Label, ObjectKey
from storage.videos import Video

MOST_SPREAD = 1.5  # How far boxes may spread, against their lengths end to end, and still be parts of one animal.


@dataclass(frozen=True)
class PromptedObject:
    """All that was said about one object in one frame."""

    frame: int
    label: Label
    individual: str
    prompt: Prompt

    @property
    def key(self) -> ObjectKey:
        return ObjectKey(self.label.name, self.individual)

    def check(self, video: Video) -> None:
        video.check_frame(self.frame)
        box, places = self.prompt.box, [point[:2] for point in self.prompt.points]
        if box:  # A box may overhang the picture, but its middle may not.
            places.append(((box[0] + box[2]) / 2, (box[1] + box[3]) / 2))
        if not all(-0.5 <= x <= video.width and -0.5 <= y <= video.height for x, y in places):
            size = f"{video.width}×{video.height}"
            raise UserError(f"The prompt for {self.key} in frame {self.frame} lies outside {video.name} ({size}).")
        if not (box or self.prompt.outline or any(point[2] for point in self.prompt.points)):
            raise UserError(
                f"{self.key} has only excluding points in frame {self.frame}. Add a box or a positive point."
            )


def read_prompts(path: str | Path) -> list[PromptedObject]:
    """One entry for each object in each frame, with all its rows joined. Coordinates are in pixels."""
    found: dict[tuple[int, str, str], PromptedObject] = {}
    spellings: dict[tuple[str, str], str] = {}
    for row in read_table(Path(path), ("frame", "label", "individual")):
        frame, label, individual = row.integer("frame"), _label(row), row.text("individual")
        if len(individual) > 200:
            raise row.error("individual is longer than 200 characters")
        for column, name in (("label", label.name), ("individual", individual)):
            first = spellings.setdefault((column, unicodedata.normalize("NFKC", name).casefold().rstrip(".")), name)
            if first != name:
                raise row.error(f"{column} {name!a} is nearly the same as {first!a} above; spell them alike, or apart")
        earlier = found.get((frame, label.name, individual))
        box, points = (earlier.prompt.box, earlier.prompt.points) if earlier else (None, ())
        if not row.has("x0", "y0", "x1", "y1", "x", "y"):
            raise row.error("it has neither a box (x0, y0, x1, y1) nor a point (x, y)")
        if row.has("x0", "y0", "x1", "y1"):
            if box and box != _box(row):
                raise row.error(f"{individual} already has a box in frame {frame}; give each animal its own name")
            box = _box(row)
        if row.has("x", "y"):
            points += ((row.number("x"), row.number("y"), row.flag("positive") if row.has("positive") else True),)
        label = earlier.label if earlier and "role" not in label.model_fields_set else label
        found[frame, label.name, individual] = PromptedObject(frame, label, individual, Prompt(box=box, points=points))
    if not found:
        raise UserError(f"{Path(path).name} has a header but no prompts.")
    return _with_parts(list(found.values()))


def _label(row: Row) -> Label:
    fields = {"name": row.text("label")}
    if row.cells.get("part_of"):
        fields |= {"role": "part", "part_of": row.cells["part_of"]}
    if row.cells.get("role"):
        fields["role"] = row.cells["role"].lower()
    return row.record(Label, **fields)


def _box(row: Row) -> tuple[float, float, float, float]:
    (x0, x1), (y0, y1) = sorted([row.number("x0"), row.number("x1")]), sorted([row.number("y0"), row.number("y1")])
    if min(x1 - x0, y1 - y0) < 1:
        raise row.error("the box is less than a pixel wide or high; coordinates are in pixels")
    return x0, y0, x1, y1


def _with_parts(prompts: list[PromptedObject]) -> list[PromptedObject]:
    """Where no role is given, labels that one individual has several of are its parts."""
    labels_of: dict[str, set[str]] = {}
    for prompted in prompts:
        labels_of.setdefault(prompted.individual, set()).add(prompted.label.name)
    stated = {prompted.label.name for prompted in prompts if "role" in prompted.label.model_fields_set}
    parts = {name for names in labels_of.values() if len(names - stated) > 1 for name in names - stated}
    boxes: dict[tuple[int, str], list[tuple[float, float, float, float]]] = {}
    for prompted in prompts:
        if prompted.label.name in parts and prompted.prompt.box:
            boxes.setdefault((prompted.frame, prompted.individual), []).append(prompted.prompt.box)
    for (frame, individual), own in boxes.items():
        x0, y0, x1, y1 = zip(*own, strict=True)
        if max(max(x1) - min(x0), max(y1) - min(y0)) > MOST_SPREAD * sum(max(b[2] - b[0], b[3] - b[1]) for b in own):
            raise UserError(
                f"{individual} has boxes far apart in frame {frame}. If they are different animals, name them "
                "differently; if they are parts of one, add a role column saying part."
            )
    return [replace(p, label=Label(name=p.label.name, role="part")) if p.label.name in parts else p for p in prompts]
