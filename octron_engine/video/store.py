"""Storing a recording with its frame index, whether it is new or known."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from octron_engine.video.index import FrameIndex
from storage import history, lake, results, runs
from storage.detections import Segmentation
from storage.project import Project
from storage.videos import Video, record_path, save_video


@contextmanager
def storing(project: Project, video: Video, known: Video | None, index: FrameIndex, **notes: str) -> Iterator[None]:
    """`known` is the recording as it was. Its tracks are made again after whatever is done inside."""
    with ExitStack() as stack:
        if known is None:
            line = f"Added the {'video' if video.location else 'recording'} {video.name}"
            stack.enter_context(
                history.recording(project, "video", line, video=video, path=record_path(project, video.id))
            )
        elif not math.isclose(known.fps, video.fps):
            line = f"Changed the frame rate from {known.fps:.6g} to {video.fps:.6g}"
            before = known.fps_override if known.location else known.fps
            stack.enter_context(history.recording(project, "rate", line, video=video, before=before))
        with results.changing(project, video):
            lake.write(lake.part(project, "frames", video), index.table(video.name), **notes)
            if known:
                _lengthen(project, video, known)
            save_video(project, video)
            yield


def _lengthen(project: Project, video: Video, known: Video) -> None:
    """Tracks that were imported into a shorter recording have nothing in the frames that it has gained."""
    for run_id in runs.run_ids(project, video) if video.frame_count > known.frame_count else ():
        found = Segmentation.load(project, video, runs.read_run(project, video, run_id).segmentation)
        for part in range(replace(found, video=known).part_count, found.part_count):
            found.write_part(part, found.run.columns.empty_table(), [])
