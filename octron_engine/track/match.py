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
from octron_engine.track.observations import Observations, observations_by_kind
from octron_engine.video.reader import VideoReader
from storage import results
from storage.errors import UserError
from storage.project import Project
from storage.videos import Video

FRAMES, STEPS, SHOWN = 400, 900, 5


@dataclass(frozen=True)
class SuggestedMatch:
    """`margin` is how much more alike the two are than any rival pair; `pictures` is a PNG, reference on top."""

    individual: str
    reference: str
    similarity: float
    margin: float
    pictures: bytes


def _tracked(project: Project, video: Video) -> dict[str, tuple[Observations, np.ndarray]]:
    """For each kind, its main label's tracked detections in frames across the video, and their names."""
    segmentation = results.current_segmentation(project, video)
    if segmentation is None:
        raise UserError(f"{video.name} has not been tracked yet.")
    tracks = results.read_tracks(project, video)
    frames = segmentation.frames[:: len(segmentation.frames) // FRAMES + 1]
    tracks = tracks.filter(np.isin(tracks["frame"].to_numpy(), frames) & ~tracks["interpolated"].to_numpy())
    kinds = observations_by_kind(segmentation, tracks.sort_by("detection"))
    return {
        kind: (seen, seen.column("individual")) for kind, (seen, *_) in kinds.items() if seen.label.role != "scenery"
    }


def _one_of(videos: list[list[np.ndarray]], rng: np.random.Generator) -> list[np.ndarray]:
    return videos[rng.integers(len(videos))]


def suggest_matches(
    project: Project, video: Video, reference: Video, progress: Progress = silent
) -> list[SuggestedMatch]:
    """Surest first. The two videos should be filmed alike: size and brightness are among the cues."""
    from octron_engine.models.embedders.contrastive import Embedder

    ours, theirs, matches = _tracked(project, video), _tracked(project, reference), []
    for kind in sorted(ours.keys() & theirs.keys()):
        framing, crops, names, animals = Framing.fitting(theirs[kind][0]), list[np.ndarray](), [], []
        for source, (seen, individuals) in ((video, ours[kind]), (reference, theirs[kind])):
            progress(f"Looking at {source.name}")
            own, number = np.unique(individuals, return_inverse=True)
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
            rival = np.concatenate([np.delete(similarity[row], column), np.delete(similarity[:, column], row)]).max(
                initial=-1
            )
            strips = [
                np.hstack(list(pictures[rows[np.linspace(0, len(rows) - 1, SHOWN).astype(int)]]))
                for rows in (animals[1][column], animals[0][row])
            ]
            png = cv2.imencode(".png", cv2.resize(np.vstack(strips)[..., ::-1], None, fx=1.5, fy=1.5))[1].tobytes()
            matches.append(
                SuggestedMatch(
                    names[0][row],
                    names[1][column],
                    float(similarity[row, column]),
                    float(similarity[row, column] - rival),
                    png,
                )
            )
    return sorted(matches, key=lambda match: -match.margin)
