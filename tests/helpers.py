"""Building projects from known answers, and scoring against them without the product's own metrics."""

import math
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.optimize import linear_sum_assignment

from octron_engine.core.objects import declarations
from octron_engine.models.protocol import Detection
from octron_engine.segment.inference import detection_rows
from octron_engine.tables import sql
from octron_engine.video.add import add_video
from octron_engine.video.writer import write_video
from octron_engine.workflows.simulate.scene import Scene
from storage import results, schemas
from storage.annotations import Annotations, Change
from storage.detections import Segmentation, SegmentationRun
from storage.files import new_id, now
from storage.masks import Mask, union

__all__ = ["add_video"]

SHOAL = Scene(animals=8, size=400, frames=600, length=48, parts=False, seed=5)


def cli(*arguments, check=True, **environment):
    command = [sys.executable, "-m", "octron_engine.cli", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", env=os.environ | environment)
    assert not check or done.returncode == 0, done.stderr
    return done


def block(x, y, width=10, height=10):
    return Mask(x, y, np.ones((height, width), bool))


def annotate_truth(project, video, recording, frames, leave_out=lambda frame, key: False):
    annotations = Annotations(project, video)
    changes = [
        Change(key, frame, "mask", "propagated", mask)
        for frame in frames
        for key, mask in recording.frame(frame)[1].items()
        if not leave_out(frame, key)
    ]
    labels = {label.name: label for label in recording.labels}
    annotations.write(changes, declarations(annotations, [(labels[c.key.label], c.key.individual) for c in changes]))
    return annotations


def store_detections(project, video, labels, detections_at, stride=1):
    """A segmentation holding whatever `detections_at(frame)` returns."""
    run = SegmentationRun(
        id=new_id(), created=now(), model="known", labels=labels, stride=stride, settings={}, version=""
    )
    segmentation = Segmentation(project, video, run)
    segmentation.save()
    for part in range(segmentation.part_count):
        rows = [row for frame in segmentation.part_frames(part) for row in detection_rows(frame, detections_at(frame))]
        segmentation.write_part(part, pa.Table.from_pylist(rows, schemas.DETECTIONS), [])
    return segmentation


def simulated(project, recording, name="scene.mp4", merging=False):
    """Add a recording with its visible masks, shuffled, as the detections. Returns them and the truth.

    With `merging`, animals that overlap closely are detected as one, as a real model would.
    """
    truth, found, rng = [], {}, np.random.default_rng(0)

    def images():
        for frame in range(recording.scene.frames):
            image, masks = recording.frame(frame)
            masks = {key: mask for key, mask in masks.items() if mask.area > 0.03 * recording.scene.length**2}
            truth.extend((frame, *key, *mask.centroid) for key, mask in masks.items())
            detections = [Detection(key.label, mask, 0.9) for key, mask in masks.items()]
            if merging:
                detections = _merged(detections, 0.35 * recording.scene.length)
            found[frame] = [detections[at] for at in rng.permutation(len(detections))]
            yield image

    write_video(project.root / name, images(), recording.scene.fps)
    segmentation = store_detections(project, add_video(project, project.root / name), recording.labels, found.get)
    return segmentation, pd.DataFrame(truth, columns=["frame", "label", "individual", "x", "y"])


def _merged(detections, reach):
    kept = []
    for found in detections:
        near = [at for at, other in enumerate(kept) if math.dist(other.mask.centroid, found.mask.centroid) < reach]
        kept.append(Detection(found.label, union([found.mask, kept.pop(near[0]).mask]), 0.9) if near else found)
    return kept


def tracks(project, video):
    return results.read_tracks(project, video).to_pandas()


def idf1(truth, found, radius):
    pairs = truth.merge(found, on=["frame", "label"] if "label" in truth else "frame", suffixes=("", "_found"))
    near = pairs[np.hypot(pairs.x - pairs.x_found, pairs.y - pairs.y_found) < radius]
    counts = pd.crosstab(near.individual.to_numpy(), near.individual_found.to_numpy()).to_numpy()
    return 2 * counts[linear_sum_assignment(-counts)].sum() / (len(truth) + len(found))


def omissions(project, query):
    sql.query(project, query, warn=(said := []).append)
    return said
