"""Taking identities that were decided elsewhere as a video's result."""

import numpy as np
import pyarrow as pa

from octron_engine import __version__
from octron_engine.track.review.queue import refresh_queue
from storage import results, schemas
from storage.detections import Segmentation
from storage.files import new_id, now


def adopt(segmentation: Segmentation, detections: np.ndarray, individuals: pa.Array, source: str) -> None:
    """Earlier results and their edits stay on disk, as they do after tracking again."""
    project, video = segmentation.project, segmentation.video
    rest = [pa.nulls(len(detections), field.type) for field in list(schemas.LINKS)[2:]]
    links = pa.table([detections, individuals, *rest], schema=schemas.LINKS)
    run = results.LinkRun(
        id=new_id(), created=now(), segmentation=segmentation.run.id, tracker=source, settings={}, version=__version__
    )
    with results.steady(project, video):
        results.settle(project, video)
        results.save_links(project, video, run, links, [], replacing=results.tracks_version(project, video))
    refresh_queue(project, video)
