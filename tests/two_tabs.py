"""Random work from two tabs, and a plain model of what it must come to. The tabs may be real or not.

A mask is a row of dots, known by their numbers. Three fish swim in lanes, so a lane is one animal whatever its name.
"""

import os
import random
import time
from dataclasses import dataclass
from itertools import count

from octron_engine.annotate.editor import Editor
from octron_engine.models.protocol import Detection
from octron_engine.settings import LinkSettings
from octron_engine.track.link import link_video
from storage.annotations import Annotations, Change
from storage.labels import Label, ObjectKey
from storage.masks import Mask
from tests.helpers import block, store_detections, tracks

FRAMES, DOTS, KEYPOINTS, LANES = range(3), range(4), ("head", "eye", "tail"), (0, 50, 100)


def seeds(usual):
    """`OCTRON_LAB_SEEDS=100-119` tries others."""
    first, _, last = os.environ.get("OCTRON_LAB_SEEDS", f"0-{usual - 1}").partition("-")
    return range(int(first), int(last or first) + 1)


def eventually(read, wanted, note=""):
    deadline = time.monotonic() + 30
    while (found := read()) != wanted and time.monotonic() < deadline:
        time.sleep(0.05)
    assert found == wanted, (found, wanted, note)


def dot(number):
    return 40 + 50 * number, 60


def dots_of(mask):
    return {number for number in DOTS if mask.window(*dot(number), 1, 1)[0, 0]}


@dataclass
class Done:
    tab: int | None
    undone: bool = False


class Drawings:
    """Every step that is not undone is done again, in order, from nothing."""

    def __init__(self):
        self.changes, self.steps, self.redoable = [], [], ([], [])

    def do(self, tab, *changes):
        self.steps.append(step := Done(tab))
        self.changes += [(step, change) for change in changes]
        if tab is not None:
            self.redoable[tab].clear()
        return step

    def undo(self, tab):
        for step in [step for step in self.steps if step.tab == tab and not step.undone][-1:]:
            step.undone = True
            self.redoable[tab].append(step)

    def redo(self, tab):
        if self.redoable[tab]:
            self.redoable[tab].pop().undone = False

    def state(self):
        """The names of the animals, their dots, the masks that are propagated, and their keypoints."""
        names, there, dots, computed, points = {}, set(), {}, set(), {}
        for step, (kind, animal, *rest) in self.changes:
            if kind == "add" or (kind == "rename" and not step.undone):
                names[animal] = rest[0]
            if step.undone or kind == "rename":
                continue
            cell = (animal, *rest[:1])
            if kind in ("add", "paint", "place", "arrive") or (kind == "erase" and rest[2]):
                there.add(animal)
            if kind == "remove":
                there.discard(animal)
            elif kind == "arrive" and (cell in computed or not dots.get(cell)):
                dots[cell] = {rest[1]}
                computed.add(cell)
            elif kind in ("paint", "erase", "clear"):
                old = dots.get(cell, set())
                dots[cell] = old | {rest[1]} if kind == "paint" else old - {rest[1]} if kind == "erase" else set()
                computed.discard(cell)
            elif kind == "place":
                points.setdefault(cell, {})[rest[1]] = rest[2]
            elif kind == "unplace":
                points.get(cell, {}).pop(rest[1], None)
        dots, points = ({cell: own for cell, own in it.items() if own and cell[0] in there} for it in (dots, points))
        return {animal: names[animal] for animal in sorted(there)}, dots, computed, points

    def expected(self):
        names, dots, _, points = self.state()
        named = ({(names[animal], frame): own for (animal, frame), own in it.items()} for it in (dots, points))
        return set(names.values()), *named

    def wiping(self, animal, frames):
        _, dots, _, points = self.state()
        gone = [("clear", animal, frame) for frame in frames if (animal, frame) in dots]
        return gone + [("unplace", animal, frame, name) for frame in frames for name in points.get((animal, frame), ())]


def stored_drawings(project, video):
    """The names, and each mask and keypoint exactly, as a new process would read them."""
    log = Annotations(project, video)
    assert log.clashes() == []
    masks = {(k.individual, n): (m.box, m.encode()) for n in FRAMES for k, m in log.masks(n).items()}
    points = {
        (key.individual, n): {name: point.at for name, point in own.items()}
        for n in FRAMES
        for key, own in log.points(n).items()
    }
    return {key.individual for key in log.objects}, masks, points


def read_overlay(names, overlay):
    """The same, from the shapes that a player draws in each frame."""
    shapes = [(shape["individual"], int(frame), shape) for frame, own in overlay.items() for shape in own]
    masks = {
        (name, frame): (tuple(shape["box"]), b"".join(run.to_bytes(4, "little") for run in shape["runs"]))
        for name, frame, shape in shapes
        if "runs" in shape
    }
    points = {
        (name, frame): {point["name"]: tuple(point["at"]) for point in shape["keypoints"]}
        for name, frame, shape in shapes
        if "keypoints" in shape
    }
    return set(names), masks, points


def _as_dots(names, masks, points):
    dots = {cell: dots_of(Mask.decode(runs, *box)) for cell, (box, runs) in masks.items()}
    return names, dots, {cell: {k: (round(x), round(y)) for k, (x, y) in own.items()} for cell, own in points.items()}


def start_drawings(project, video):
    editor = Editor(Annotations(project, video))
    editor.define_keypoints(editor.add("fish", "first"), KEYPOINTS)


def annotate_at_random(project, video, tabs, seed, actions):
    """After every action, what is stored must be what the model says and what both tabs show."""
    rng, model, numbers, tried = random.Random(seed), Drawings(), count(1), []
    model.do(None, ("add", 0, "first"))
    weights = {"paint": 6, "erase": 2, "clear": 1, "place": 4, "add": 1, "rename": 2, "remove": 0.5, "undo": 6}
    weights |= {"redo": 3, "reload": 1.5, "range": 1, "propagate": 1, "arrive": 2}
    running = None
    for _ in range(actions):
        names, dots, computed, points = model.state()
        (kind,), who = rng.choices(list(weights), list(weights.values())), rng.randrange(2)
        tab, frame, number = tabs[who], rng.choice(FRAMES), rng.choice(DOTS)
        animal = rng.choice(list(names)[:3]) if names else None
        name, cell = names.get(animal), (animal, frame)
        tried.append((who, kind, name, frame, number))
        if kind == "reload":
            tab.reload()
        elif kind in ("undo", "redo"):
            getattr(tab, kind)()
            getattr(model, kind)(who)
        elif kind == "add" or animal is None:
            tab.add(new := f"n{(animal := next(numbers))}")
            model.do(who, ("add", animal, new))
        elif kind == "rename":
            tab.rename(name, new := f"n{next(numbers)}")
            model.do(who, ("rename", animal, new))
        elif kind == "remove":
            tab.remove(name)
            model.do(who, *model.wiping(animal, FRAMES), ("remove", animal))
        elif kind in ("paint", "erase"):
            tab.brush(name, frame, dot(number), kind == "erase")
            if kind == "paint" or cell in dots:
                model.do(who, (kind, animal, frame, number, bool(dots.get(cell, set()) - {number})))
        elif kind in ("clear", "range"):
            tab.clear(name, frame) if kind == "clear" else tab.delete_range(name, frame, FRAMES[-1])
            if changes := model.wiping(animal, [frame] if kind == "clear" else FRAMES[frame:]):
                model.do(who, *changes)
        elif kind == "place":
            tab.place(name, frame, at := (20 + 20 * rng.randrange(11), 140 + 20 * rng.randrange(5)))
            if open_ := [keypoint for keypoint in KEYPOINTS if keypoint not in points.get(cell, ())]:
                model.do(who, ("place", animal, frame, open_[0], at))
        elif kind == "propagate":  # What its job does, less SAM 2.
            (worker := Annotations(project, video, author=tab.author())).hold_names(step := worker.begin_step())
            running = worker, step, model.do(who), animal, ObjectKey("fish", name)
        elif running and not running[2].undone:
            worker, step, done, animal, key = running
            x, y = dot(number)
            worker.write([Change(key, frame, "mask", "propagated", block(x, y, 1, 1))], step=step)
            if animal in names and ((animal, frame) in computed or (animal, frame) not in dots):
                model.changes.append((done, ("arrive", animal, frame, number)))
        eventually(lambda: _as_dots(*stored_drawings(project, video)), model.expected(), tried)
        stored = stored_drawings(project, video)
        for tab in tabs:
            tab.shows(stored)


def start_lanes(project, video):
    def found(frame):
        return [Detection("fish", block(2 * frame, y), 0.9) for y in LANES]

    link_video(store_detections(project, video, [Label(name="fish")], found), LinkSettings(animals=3, tracker="motion"))


def stored_names(project, video):
    return {(row.frame, row.y0): row.individual for row in tracks(project, video).itertuples()}


def _lanes_after(raw, edits):
    """An edit is about the animals in certain lanes at a certain frame, whatever they are called."""
    names, deleted = dict(raw), set()
    for _, kind, frame, lane, other in edits:
        one = names[frame, lane]
        if kind == "delete":
            deleted |= {(frame + 2, lane), (frame + 3, lane)}
        elif kind == "rename":
            names = {cell: other if name == one else name for cell, name in names.items()}
        else:
            pair = {one: names[frame, other], names[frame, other]: one}
            names = {cell: pair.get(name, name) if cell[0] >= frame else name for cell, name in names.items()}
    return {cell: name for cell, name in names.items() if cell not in deleted}


def proofread_at_random(project, video, tabs, seed, actions):
    rng, raw, edits, tried = random.Random(seed), stored_names(project, video), [], []
    for number in range(actions):
        names, who = _lanes_after(raw, edits), rng.randrange(2)
        (kind,) = rng.choices(["swap", "rename", "delete", "undo", "reload"], [3, 1, 2, 5, 1])
        tab, frame, (lane, other) = tabs[who], 5 * rng.randrange(1, 11), rng.sample(LANES, 2)
        own = [at for at, edit in enumerate(edits) if edit[0] == who]
        tried.append((who, kind, frame, lane, other))
        if kind == "reload":
            tab.reload()
        elif kind == "undo" and own:
            tab.undo()
            del edits[own[-1]]
        elif kind == "swap" and not any(edit[1:3] == ("swap", frame) for edit in edits):
            tab.swap(names[frame, lane], names[frame, other], frame)
            edits.append((who, kind, frame, lane, other))
        elif kind == "rename":
            tab.rename(names[frame, lane], f"n{number}", frame)
            edits.append((who, kind, frame, lane, f"n{number}"))
        elif kind == "delete" and (frame + 2, lane) in names:
            tab.delete(names[frame, lane], frame + 2, frame + 3)
            edits.append((who, kind, frame, lane, None))
        eventually(lambda: stored_names(project, video), stored := _lanes_after(raw, edits), tried)
        for at, tab in enumerate(tabs):
            tab.shows(stored, len(edits), any(edit[0] == at for edit in edits))


def read_lanes(overlay):
    return {(int(frame), shape["box"][1]): shape["individual"] for frame, own in overlay.items() for shape in own}
