"""SAM 2 as a second opinion: shown a few annotated masks of a label, it outlines such an animal in any frame."""

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from copy import copy
from itertools import islice

import numpy as np
from scipy.spatial.distance import cdist

from octron_engine.core import shapes
from octron_engine.models.sam.follow import LOST, Follower, Sighting, View, look, recover, remind, search_whole_frame
from octron_engine.models.sam.prompts import refine
from octron_engine.models.sam.sam import Memory, Sam
from octron_engine.models.training import under
from octron_engine.video.container import Image
from octron_engine.video.reader import VideoReader, evenly_spaced
from storage.annotations import Annotations, annotated_videos
from storage.errors import UserError
from storage.labels import Label, ObjectKey
from storage.masks import Mask
from storage.project import Project
from storage.videos import Video

EXAMPLES = 3  # Of each label. Each one slows every look.
SPREAD, CANDIDATES = 8, 16  # Annotated masks that they are chosen from: of one video, and in all.


def _candidates(logs: Sequence[Annotations], label: str) -> Iterator[View]:
    """Of each video, a person's newest masks and then a spread of the rest."""
    for log in logs:
        entries = [entry for entry in log.entries() if entry.label == label and entry.mask]
        made = sorted((entry for entry in entries if entry.source == "prompted"), key=lambda entry: entry.id)[:-3:-1]
        spread = [entries[at] for at in evenly_spaced(len(entries), SPREAD)] if entries else []
        with suppress(UserError), VideoReader(log.project, log.video) as reader:  # It may not be at hand.
            for entry in {entry.id: entry for entry in made + spread}.values():
                if mask := log.mask(entry):
                    yield View(reader.read(entry.frame), mask)


def _examples(logs: Sequence[Annotations], label: str) -> list[View]:
    """The first candidate, and those least like it and each other in colour and size."""
    views = list(islice(_candidates(logs, label), CANDIDATES))
    looks = np.array([[*under(image, mask).mean(axis=0) / 64, np.log(mask.area)] for image, mask in views])
    chosen = [0] * bool(views)
    while len(chosen) < min(EXAMPLES, len(views)):
        chosen.append(int(cdist(looks, looks[chosen]).min(axis=1).argmax()))
    return [views[at] for at in dict.fromkeys(chosen)]


class Recogniser:
    """The examples come from the video itself as far as it has some."""

    def __init__(self, sam: Sam, project: Project, video: Video, labels: Sequence[Label]) -> None:
        self.sam, self.labels = sam, {label.name: label for label in labels if label.role != "scenery"}
        self.project, self.scenery = project, [label.name for label in labels if label.role == "scenery"]
        logs = sorted(annotated_videos(project), key=lambda log: log.video.id != video.id)
        self._known: dict[str, Follower] = {}
        for name, label in self.labels.items():
            if views := _examples(logs, name):
                self._known[name] = Follower.start(sam, ObjectKey(name, ""), label.role, views[0], fine=True)
                for view in reversed(views):
                    remind(sam, {self._known[name]: view})

    def knows(self, label: str) -> bool:
        return label in self._known

    def learn(self, label: str, view: View) -> None:
        """Add an example. The last stays the one that a person gave."""
        if known := self._known.get(label):
            remind(self.sam, {known: view})
            for kept in (known.anchors, known.lasting):
                kept[-2:] = kept[:-3:-1]  # type: ignore[assignment]
            known.last, known.wide = view, []

    def look_s(self, label: str) -> float:
        """What following one such animal into one frame counts for in the time budget."""
        return self.sam.seconds(self._known[label].size if self.knows(label) else self.sam.base_size)

    def outline(self, label: str, image: Image, near: Mask, lately: Memory | None = None) -> Sighting:
        """The animal at or around a mask. Only the window comes from that mask, so its faults are not copied.

        `lately` is the memory of such an animal at a time close by, which may look more like it than the examples do.
        """
        if not self.knows(label):
            return self.redrawn(image, near)
        follower = copy(known := self._known[label])
        follower.last, follower.areas = View(image, near), deque([near.area])
        follower.recent = deque([lately] if lately else [])
        follower.length = float(np.clip(0.7 * known.length, length := shapes.extent(near), 3 * length))
        sightings = look(self.sam, image, {follower: follower.window(image)})
        recover(self.sam, image, sightings, search=False)
        return sightings[follower]

    def redrawn(self, image: Image, mask: Mask) -> Sighting:
        """SAM 2's version of this very mask, which tells it from the look-alikes next to it."""
        return refine(self.sam, image, [mask])[0]

    def search(self, label: str, image: Image, besides: Sequence[Mask] = ()) -> Sighting:
        """Such an animal anywhere in the frame, other than those that are already found."""
        if not self.knows(label):
            return Sighting(None, None, LOST)
        others = image.copy()
        for mask in besides:
            shapes.paint(others, shapes.grown(mask, 3), np.median(image[::16, ::16], axis=(0, 1)))
        rough = search_whole_frame(self.sam, others, [self._known[label]]).get(self._known[label])
        return self.outline(label, others, rough) if rough else Sighting(None, None, LOST)

    def follower(self, label: str, view: View, number: int, trusted: bool) -> Follower:
        """One that starts from this view. Unless that is a person's, it also keeps a person's example in mind."""
        key = ObjectKey(label, str(number))
        follower = Follower.start(self.sam, key, self.labels[label].role, view, fine=True)
        if not trusted and (known := self._known.get(label)):
            follower.size, follower.anchors, follower.lasting = known.size, known.anchors[-1:], known.lasting[-1:]
        return follower
