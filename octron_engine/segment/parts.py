"""Segmenting the parts of a video that are still missing: here, in several processes, or on a Dask cluster.

Each part starts afresh, so the result does not depend on who did which, or on how often the work was interrupted.
"""

import logging
import time
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from contextlib import AbstractContextManager, closing, suppress
from functools import lru_cache
from importlib.util import find_spec
from itertools import accumulate
from pathlib import Path
from typing import Any

import cv2
import psutil
import pyarrow as pa
import pyarrow.compute as pc

from octron_engine import __version__
from octron_engine.core.devices import free_bytes, is_cpu
from octron_engine.core.progress import Progress, silent
from octron_engine.models.protocol import VideoPass
from octron_engine.segment.inference import ModelChoice, detection_rows, segment_frames
from octron_engine.settings import SegmentSettings
from octron_engine.video.reader import VideoReader
from storage.detections import Segmentation
from storage.errors import UserError
from storage.project import Project
from storage.videos import Video
from storage.wording import worded

log = logging.getLogger(__name__)
PARTS_A_GPU_WORKER = 8  # Fewer would not repay starting it.
WORKER_BYTES, GPU_WORKER_BYTES = 1e9, 8e9  # The memory that is allowed for each.
CONNECT_S, POLL_S = 15, 0.2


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
        segmentation = _recovered(choice, started(choice, video, progress), progress)
        missing = segmentation.missing_parts()
        done = len(segmentation.frames) - sum(len(segmentation.part_frames(part)) for part in missing)
        log.info("%s: %d frames of run %s are already stored", video.name, done, choice.run_id)
        if cluster:
            counts: Generator[int, None, None] = cluster.finished(segmentation)
        elif (workers := _workers(choice, len(missing))) > 1:
            log.info("Sharing %d parts between %d processes", len(missing), workers)
            counts = _shared(choice, segmentation, missing, workers, progress)
        else:
            counts = (count for part in missing for count in _segment(choice, segmentation, part, progress))
        with closing(counts):
            for count in counts:
                progress(f"Segmenting {video.name}", done := done + count, len(segmentation.frames))
    return segmentation


def recoverable(segmentation: Segmentation) -> dict[int, list[int]]:
    """The frames that are stored as damaged, for each part in which some of them can be decoded."""
    if damaged := {part: own for part in range(segmentation.part_count) if (own := segmentation.damaged_in(part))}:
        with suppress(UserError), VideoReader(segmentation.project, segmentation.video) as reader:  # It may be away.
            return {part: own for part, own in damaged.items() if any(reader.decode(n) is not None for n in own)}
    return {}


def _recovered(choice: ModelChoice, segmentation: Segmentation, progress: Progress) -> Segmentation:
    """Segment the frames that are stored as damaged, and yet can be decoded."""
    video = segmentation.video
    for part, frames in recoverable(segmentation).items():
        segmentation = segmentation.revised()
        for done in accumulate(_segment(choice, segmentation, part, progress, only=frames)):
            progress(f"Segmenting {video.name}", done, len(segmentation.part_frames(part)))
    return segmentation


def _segment(
    choice: ModelChoice, segmentation: Segmentation, part: int, progress: Progress, only: Sequence[int] = ()
) -> Iterator[int]:
    """Yields 1 for each frame. With `only`, the other frames keep their stored masks, which edits may refer to."""
    rows, frames = [], segmentation.part_frames(part)
    unread = set(frames)
    with closing(segment_frames(choice, segmentation.video, frames, len(segmentation.frames), progress)) as stream:
        for frame, found in stream:
            rows += detection_rows(frame, found)
            unread.remove(frame)
            yield 1
    table = pa.Table.from_pylist(rows, segmentation.run.columns)
    if only:
        stored = segmentation.between(frames[0], frames[-1]).cast(table.schema)
        table = pa.concat_tables([stored, table.filter(pc.field("frame").isin(only))]).sort_by("detection")
        unread &= set(only)
    segmentation.write_part(part, table, sorted(unread))


@lru_cache(maxsize=1)
def _choice(root: Path, settings: SegmentSettings, run: str) -> ModelChoice:
    """A worker keeps its network from one part to the next."""
    if (choice := ModelChoice(Project.open(root), settings)).run_id != run:
        raise UserError("The model has changed since this run was started. Track again.")
    return choice


def _segment_part(root: Path, settings: SegmentSettings, run: str, video: Video, part: int) -> int:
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
    return _segment_part(*task)


def _shared(
    choice: ModelChoice, segmentation: Segmentation, parts: Sequence[int], workers: int, progress: Progress
) -> Generator[int, None, None]:
    """This process works too, so that progress shows, and a cancel is heard, after every frame."""
    from joblib.externals.loky import ProcessPoolExecutor

    with VideoReader(choice.project, segmentation.video) as reader:  # Compile once, with all the cores.
        choice.segmenter.following(VideoPass(choice.project, reader, len(segmentation.frames), progress))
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
        alone = worded("--workers 1", "1 in “Workers”, under Advanced")
        raise UserError(f"A worker process died, perhaps for lack of memory. Track again with {alone}.") from error
    finally:
        cv2.setNumThreads(all_threads)
        pool.shutdown(kill_workers=True)


def _ready(root: str, version: str) -> str | None:
    """Run on each worker: what is wrong with it, if anything."""
    if __version__ != version:
        return f"it has octron-lab {__version__}, not {version}"
    return None if Path(root).is_dir() else f"it cannot see {root}"


def _part(*arguments: Any) -> int:
    from distributed import get_worker

    if get_worker().state.nthreads > 1:
        raise UserError("Start the workers with --nthreads 1: each runs one network, on all its cores or its GPU.")
    return _segment_part(*arguments)


class Cluster(AbstractContextManager["Cluster"]):
    """Its workers must see the project and its videos at the same paths. If one dies, another gets its part."""

    def __init__(self, address: str, choice: ModelChoice) -> None:
        if not find_spec("distributed"):
            raise UserError("A cluster needs Dask. Install it: pip install distributed")
        from distributed import Client

        try:
            self._client = Client(address, timeout=CONNECT_S, set_as_default=False)
        except (OSError, ValueError, RuntimeError, TypeError) as error:
            cause = str(error).partition("\n")[0]
            raise UserError(f"No Dask scheduler answers at {address} ({cause}).") from error
        self._choice, self._futures = choice, dict[str, list[Any]]()
        problems = self._client.run(_ready, str(choice.project.root), __version__, on_error="return")
        for worker, problem in problems.items():
            if problem:
                self._client.close()
                raise UserError(f"The worker at {worker} cannot be used: {problem}.")

    def submit(self, segmentation: Segmentation) -> None:
        """Videos are worked on in the order in which they are submitted."""
        video, rank = segmentation.video, len(self._futures)
        self._futures[video.id] = [
            self._client.submit(_part, *self._choice.address, video, part, pure=False, priority=-rank)
            for part in segmentation.missing_parts()
        ]

    def finished(self, segmentation: Segmentation) -> Generator[int, None, None]:
        """Frames done, as parts finish. While none does it yields 0, which lets the caller cancel."""
        from distributed import KilledWorker

        waiting = set(self._futures[segmentation.video.id])
        while waiting:
            time.sleep(POLL_S)
            waiting -= (done := {future for future in waiting if future.done()})
            try:
                yield sum(future.result() for future in done)
            except KilledWorker as error:
                raise UserError("Several workers died on the same frames, perhaps for lack of memory.") from error

    def __exit__(self, *_: object) -> None:
        self._client.close()
