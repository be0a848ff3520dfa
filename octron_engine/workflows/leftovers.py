"""What killed runs have left behind: temporary files, and the pieces of an import that nothing refers to."""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from octron_engine.workflows.remove import remove_video
from storage import runs, scratch
from storage.detections import SegmentationRun
from storage.errors import UserError
from storage.locks import is_held
from storage.project import Project
from storage.videos import Video, record_path, recorded_videos

Unused = tuple[Path, str]  # With the lock under which such a thing is made, if there is one.


def _text(paths: Iterator[Path]) -> str:
    return "".join(path.read_text(encoding="utf-8") for path in paths)


def _in_the_lake(project: Project) -> Iterator[Unused]:
    for folder in project.lake.glob("links/video_id=*/run=*"):
        if not (folder / "_run.json").exists():
            yield folder, f"tracks-{folder.parent.name.partition('=')[2]}"
    for folder in project.lake.glob("detections/video_id=*/run=*"):
        linked = _text((project.lake / "links" / folder.parent.name).glob("run=*/_run.json"))
        if folder.name.partition("=")[2] not in linked and any(folder.glob("part-*.parquet")):
            record = folder / "_run.json"
            if not record.exists() or SegmentationRun.read(record).model.startswith("imported"):  # A model's resumes.
                yield folder, ""
    for folder in project.lake.glob("frames/video_id=*"):
        if not (project.videos / f"{folder.name.partition('=')[2]}.video.json").exists():
            yield folder, "videos"


def _copies(project: Project) -> Iterator[Unused]:
    """Of videos, and of a dataset's pictures. An uploaded file may be the only one, and is never among them."""
    places = "".join(video.location.model_dump_json() for video in recorded_videos(project)[0] if video.location)
    for folder in (path for path in project.videos.glob("*") if path.is_dir() and path.name not in places):
        is_upload = len(folder.name) > 16 and any(path.is_file() for path in folder.iterdir())
        if re.fullmatch("[0-9a-f]{16}|[0-9a-f]{19}", folder.name) and not is_upload:
            yield folder, ""


def _masks(project: Project) -> Iterator[Unused]:
    for home in (*project.annotations.glob("*"), *project.evaluation.glob("*/*")):
        logged = set(re.findall("[0-9a-f]{19}", _text(home.glob("actions/[!.]*.json"))))
        for mask in home.glob("masks.zarr/" + "[0-9a-f]" * 19):
            if mask.name not in logged:
                yield mask, f"annotations-{home.name}"


def _unused(project: Project) -> Iterator[Unused]:
    yield from (*_in_the_lake(project), *_copies(project), *_masks(project))
    yield from ((own, "") for own in project.models.glob("*-imported") if not (own / "report.json").exists())


def _orphans(project: Project) -> list[Path]:
    """Those that date from after the start of an import that was cut short, and from before any that is going on."""
    if not scratch.additions(project.root)[0]:
        return []
    unused = dict(_unused(project))
    dead, alive = scratch.additions(project.root)
    first, last, found = min(dead.values(), default=math.inf), min(alive.values(), default=math.inf), set()
    for path, lock in unused.items():
        with suppress(FileNotFoundError):
            own = path.resolve().is_relative_to(project.root) and not (lock and is_held(project.root, lock))
            if own and first <= path.stat().st_mtime_ns < last:
                found.add(path)
    return [path for path, _ in _unused(project) if path in found]  # Its writer may have finished meanwhile.


def _empty_recordings(project: Project) -> list[Video]:
    """Those without a file that an import made before it was cut short, and that have been given nothing since."""
    dead, alive = scratch.additions(project.root)

    def is_empty(video: Video) -> bool:
        places = f"videos/{video.id}.*", f"annotations/{video.id}", f"lake/events/video_id={video.id}/[!.]*"
        own, record = [path for place in places for path in project.root.glob(place)], record_path(project, video.id)
        return own == [record] and record.stat().st_mtime_ns >= min(dead.values()) and not runs.run_ids(project, video)

    videos = recorded_videos(project)[0] if dead and not alive else []
    return [video for video in videos if not video.location and is_empty(video)]


def find_leftovers(project: Project, sound: bool) -> list[Path]:
    """Unless the project's files are `sound`, nothing tells which pieces are unused, and only temporary ones count."""
    pieces = _orphans(project) + [record_path(project, own.id) for own in _empty_recordings(project)] if sound else []
    return scratch.abandoned(project.root) + pieces


def clear_leftovers(project: Project, sound: bool) -> None:
    dead, alive = scratch.additions(project.root)
    for path in _orphans(project) if sound else ():
        scratch.remove(path)
    for path in scratch.abandoned(project.root):
        scratch.clear(project.root, path)
    for video in _empty_recordings(project) if sound else ():
        with suppress(UserError):  # Running work may be using it.
            remove_video(project, video)
    for mark in dead if sound and not alive else ():
        mark.unlink(missing_ok=True)
        mark.with_suffix(".lock").unlink(missing_ok=True)
