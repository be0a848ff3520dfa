"""Use case: suggest which animals of one video are which of another, by appearance. A person confirms."""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.optimize import linear_sum_assignment

from octron_engine.core.intervals import split_by
from octron_engine.core.progress import Progress, silent
from octron_engine.track.embeddings import normalised
from octron_engine.track.identity.crops import Framing, body_crops
from octron_engine.track.observations import Observations, animals_by_kind, current_result
from octron_engine.video.reader import VideoReader
from storage import results
from storage.project import Project
from storage.videos import Video

FRAMES, STEPS = 400, 900  # Frames of each video to learn from, and steps of training. More of either is slower.
SHOWN = 5  # Crops of each animal in a suggestion's picture.
CLEAR = 0.3  # The margin from which a match is called clear. Lower calls more of them clear, wrong ones too.


@dataclass(frozen=True)
class SuggestedMatch:
    """`margin` is how much more alike the two are than any rival pair; `pictures` is a PNG, reference on top."""

    individual: str
    reference: str
    similarity: float
    margin: float
    pictures: bytes

    @property
    def clear(self) -> bool:
        return self.margin > CLEAR


def _tracked(project: Project, video: Video) -> dict[str, Observations]:
    """For each kind, its main label's tracked detections in frames across the video, with their `individual`."""
    _, segmentation = current_result(project, video)
    tracks = results.read_tracks(project, video)
    frames = segmentation.frames[:: len(segmentation.frames) // FRAMES + 1]
    tracks = tracks.filter(np.isin(tracks["frame"].to_numpy(), frames) & ~tracks["interpolated"].to_numpy())
    return animals_by_kind(segmentation, tracks.sort_by("detection"))


def suggest_matches(
    project: Project, video: Video, reference: Video, progress: Progress = silent
) -> list[SuggestedMatch]:
    """Surest first. The two videos should be filmed alike: size and brightness are among the cues."""
    ours, theirs, matches = _tracked(project, video), _tracked(project, reference), list[SuggestedMatch]()
    for kind in sorted(ours.keys() & theirs.keys()):
        matches += _matches(project, [(video, ours[kind]), (reference, theirs[kind])], progress)
    return sorted(matches, key=lambda match: -match.margin)


def _matches(project: Project, sides: list[tuple[Video, Observations]], progress: Progress) -> Iterator[SuggestedMatch]:
    from octron_engine.models.embedders.contrastive import Embedder

    framing, crops, names, animals = Framing.fitting(sides[1][1]), list[np.ndarray](), [], []
    for video, seen in sides:
        progress(f"Looking at {video.name}")
        own, number = np.unique(seen.column("individual"), return_inverse=True)
        names.append(own.tolist())
        animals.append([rows + len(crops) for rows in split_by(number)])
        with VideoReader(project, video) as reader:
            crops += body_crops(reader, seen, np.arange(len(seen)), framing)
    pictures, groups = np.array(crops), [own for own in animals if len(own) > 1]
    embedder = Embedder(pictures)
    if groups:  # Animals are only told apart within a video, so nothing about the videos themselves is learnt.
        embedder.train(lambda rng: groups[rng.integers(len(groups))], STEPS, lambda n: progress("Comparing", n, STEPS))
    vectors = embedder.embed(pictures)
    first, second = (normalised(np.array([vectors[rows].mean(axis=0) for rows in own])) for own in animals)
    similarity = first @ second.T
    for row, column in zip(*linear_sum_assignment(-similarity), strict=True):
        rivals = np.concatenate([np.delete(similarity[row], column), np.delete(similarity[:, column], row)])
        alike, pair = similarity[row, column], (animals[1][column], animals[0][row])
        strips = [np.hstack(list(pictures[rows[np.linspace(0, len(rows) - 1, SHOWN).astype(int)]])) for rows in pair]
        png = cv2.imencode(".png", cv2.resize(np.vstack(strips)[..., ::-1], None, fx=1.5, fy=1.5))[1].tobytes()
        yield SuggestedMatch(names[0][row], names[1][column], float(alike), float(alike - rivals.max(initial=-1)), png)
