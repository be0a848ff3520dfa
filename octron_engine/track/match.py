"""Use case: suggest which animals of one video are which of another, by appearance. A person confirms."""

from dataclasses import dataclass
from functools import partial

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


def _one_of(videos: list[list[np.ndarray]], rng: np.random.Generator) -> list[np.ndarray]:
    return videos[rng.integers(len(videos))]


def suggest_matches(
    project: Project, video: Video, reference: Video, progress: Progress = silent
) -> list[SuggestedMatch]:
    """Surest first. The two videos should be filmed alike: size and brightness are among the cues."""
    from octron_engine.models.embedders.contrastive import Embedder

    ours, theirs, matches = _tracked(project, video), _tracked(project, reference), []
    for kind in sorted(ours.keys() & theirs.keys()):
        framing, crops, names, animals = Framing.fitting(theirs[kind]), list[np.ndarray](), [], []
        for source, seen in ((video, ours[kind]), (reference, theirs[kind])):
            progress(f"Looking at {source.name}")
            own, number = np.unique(seen.column("individual"), return_inverse=True)
            names.append(own.tolist())
            animals.append([rows + len(crops) for rows in split_by(number)])
            with VideoReader(project, source) as reader:
                crops += body_crops(reader, seen, np.arange(len(seen)), framing)
        pictures, teaching = np.array(crops), [own for own in animals if len(own) > 1]
        embedder = Embedder(pictures)
        if teaching:  # Animals are only told apart within a video, so nothing about the videos themselves is learnt.
            embedder.train(partial(_one_of, teaching), STEPS, lambda step: progress("Comparing", step, STEPS))
        vectors = embedder.embed(pictures)
        first, second = (normalised(np.array([vectors[rows].mean(axis=0) for rows in own])) for own in animals)
        similarity = first @ second.T
        for row, column in zip(*linear_sum_assignment(-similarity), strict=True):
            alike = float(similarity[row, column])
            rivals = np.concatenate([np.delete(similarity[row], column), np.delete(similarity[:, column], row)])
            strips = [
                np.hstack(list(pictures[rows[np.linspace(0, len(rows) - 1, SHOWN).astype(int)]]))
                for rows in (animals[1][column], animals[0][row])
            ]
            png = cv2.imencode(".png", cv2.resize(np.vstack(strips)[..., ::-1], None, fx=1.5, fy=1.5))[1].tobytes()
            margin = alike - float(rivals.max(initial=-1))
            matches.append(SuggestedMatch(names[0][row], names[1][column], alike, margin, png))
    return sorted(matches, key=lambda match: -match.margin)
