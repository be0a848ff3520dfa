"""Segmenting the parts of a video that are still missing: here, in several processes, or on a cluster.

Each part starts afresh, so the result does not depend on who did which, or on how often the work was interrupted.
"""

from collections import deque
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from contextlib import closing
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import cv2
import psutil
import pyarrow as pa

from octron_engine.core.devices import free_bytes, is_cpu
from octron_engine.core.progress import Progress, silent
from octron_engine.models.protocol import Run
from octron_engine.segment.inference import ModelChoice, detection_rows, segment_frames
from octron_engine.settings import SegmentSettings
from octron_engine.video.reader import VideoReader
from storage.detections import Segmentation
from storage.errors import UserError
from storage.project import Project
from storage.videos import Video

if TYPE_CHECKING:
    from octron_engine.segment.cluster import Cluster

PARTS_A_GPU_WORKER = 8  # Fewer would not repay starting it.
WORKER_BYTES, GPU_WORKER_BYTES = 1e9, 8e9


def started(choice: ModelChoice, video: Video, progress: Progress = silent) -> Segmentation:
    """The run of this model on this video, as far as it has got."""
    if not (Segmentation.folder_of(choice.project, video, choice.run_id) / "_run.json").is_file():
        progress("Loading the model")
        Segmentation(choice.project, video, choice.new_run()).save()
    return Segmentation.load(choice.project, video, choice.run_id)


def segment_video(
    choice: ModelChoice, video: Video, progress: Progress = silent, cluster: "Cluster | None" = None
) -> Segmentation:
    """Store every mask of a video, doing only the parts that an earlier run with these settings has not."""
    with choice.project.lock(f"segment-{video.id}-{choice.run_id}", busy=f"{video.name} is already being segmented."):
        segmentation = started(choice, video, progress)
        missing = segmentation.missing_parts()
        done = len(segmentation.frames) - sum(len(segmentation.part_frames(part)) for part in missing)
        if cluster:
            counts: Generator[int, None, None] = cluster.finished(segmentation)
        elif (workers := _workers(choice, len(missing))) > 1:
            counts = _shared(choice, segmentation, missing, workers, progress)
        else:
            counts = (count for part in missing for count in _segment(choice, segmentation, part, progress))
        with closing(counts):
            for count in counts:
                progress(f"Segmenting {video.name}", done := done + count, len(segmentation.frames))
    return segmentation


def _segment(choice: ModelChoice, segmentation: Segmentation, part: int, progress: Progress) -> Iterator[int]:
    """Yields 1 for each frame."""
    rows, frames = [], segmentation.part_frames(part)
    unread = set(frames)
    with closing(segment_frames(choice, segmentation.video, frames, len(segmentation.frames), progress)) as stream:
        for frame, found in stream:
            rows += detection_rows(frame, found)
            unread.remove(frame)
            yield 1
    segmentation.write_part(part, pa.Table.from_pylist(rows, segmentation.run.columns), sorted(unread))


@lru_cache(maxsize=1)
def _choice(root: Path, settings: SegmentSettings, run: str) -> ModelChoice:
    """A worker keeps its network from one part to the next."""
    if (choice := ModelChoice(Project.open(root), settings)).run_id != run:
        raise UserError("The model has changed since this run was started. Track again.")
    return choice


def segment_part(root: Path, settings: SegmentSettings, run: str, video: Video, part: int) -> int:
    """What a worker is asked to do. Returns the number of frames in the part."""
    choice = _choice(root, settings, run)
    segmentation = Segmentation.load(choice.project, video, run)
    if not segmentation.part_path(part).is_file():
        sum(_segment(choice, segmentation, part, silent))
    return len(segmentation.part_frames(part))


def _workers(choice: ModelChoice, parts: int) -> int:
    """Masks are finished in Python, so one process cannot keep several cores or a fast GPU busy."""
    settings, cores = choice.settings, cv2.getNumThreads()
    if settings.workers or settings.plain or parts < 2:
        return min(settings.workers or 1, parts)
    most = min(parts, int(psutil.virtual_memory().available / WORKER_BYTES))
    if is_cpu(settings.device):
        return min(cores, most)
    return min(cores // 3, most, parts // PARTS_A_GPU_WORKER, int(free_bytes(settings.device) / GPU_WORKER_BYTES))


def _helped(threads: int, *task: Any) -> int:
    cv2.setNumThreads(threads)
    return segment_part(*task)


def _shared(
    choice: ModelChoice, segmentation: Segmentation, parts: Sequence[int], workers: int, progress: Progress
) -> Generator[int, None, None]:
    """This process works too, so that progress shows, and a cancel is heard, after every frame."""
    from joblib.externals.loky import ProcessPoolExecutor

    with VideoReader(choice.project, segmentation.video) as reader:  # Compile once, with all the cores.
        choice.segmenter.following(Run(choice.project, reader, len(segmentation.frames), progress))
    left, all_threads = deque(parts), cv2.getNumThreads()
    threads, busy = max(1, all_threads // workers), set[Future[int]]()
    pool = ProcessPoolExecutor(workers - 1, timeout=5, env={"OMP_NUM_THREADS": str(threads)})

    def collected(timeout: float) -> int:
        done = wait(busy, timeout, FIRST_COMPLETED).done
        busy.difference_update(done)
        while left and len(busy) < workers - 1:
            busy.add(pool.submit(_helped, threads, *choice.address, segmentation.video, left.pop()))
        return sum(future.result() for future in done)

    try:
        cv2.setNumThreads(threads)
        while left:
            for count in _segment(choice, segmentation, left.popleft(), progress):
                yield count + collected(0)
        while busy:
            yield collected(0.5)
    except BrokenExecutor as error:
        raise UserError("A worker process died, perhaps for lack of memory. Track again with --workers 1.") from error
    finally:
        cv2.setNumThreads(all_threads)
        pool.shutdown(kill_workers=True)
