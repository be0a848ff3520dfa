"""Use case: read everything in a project, say what is damaged, and mend what can be worked out again."""

import json
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from safetensors import SafetensorError, safe_open

from octron_engine.core.progress import Progress, silent
from octron_engine.video.absent import absent_video
from octron_engine.video.add import add_video
from octron_engine.workflows.leftovers import clear_leftovers, find_leftovers
from storage import damage, lake, results
from storage.annotations import Annotations
from storage.arenas import read_arenas
from storage.cameras import read_group
from storage.dashboards import stored_dashboards
from storage.errors import ADVICE, UserError
from storage.files import atomic, new_id
from storage.models import recorded_models
from storage.project import Project
from storage.setups import read_setup
from storage.videos import Video, content_hash, locate, recorded_videos

RESTORE = "Restore it from a backup. Or move it out of the project, which loses only what it held."
_KEPT_TABLES = {"links", "events"}


@dataclass(frozen=True)
class Problem:
    """`mend` does what `advice` says, if that needs no person and loses nothing that a person made.

    A project is sound in spite of a `harmless` one.
    """

    what: str
    advice: str
    mend: Callable[[], object] | None = None
    harmless: bool = False

    def __str__(self) -> str:
        return f"{self.what} {self.advice}"


def _readable(path: Path) -> bool:
    try:
        if path.suffix == ".json":
            json.loads(path.read_bytes())
        else:
            lake.verify(path)
    except (ValueError, OSError, UserError):
        return not path.exists()  # A run that is alive may have moved it.
    return True


def _set_aside(project: Project, path: Path) -> None:
    with atomic(project.cache / "damaged" / f"{new_id()}-{path.name}") as temporary:
        path.rename(temporary)


def _files(project: Project, progress: Progress) -> Iterator[Problem]:
    found = [path for path in project.root.rglob("*") if path.suffix in (".json", ".parquet")]
    for done, path in enumerate(sorted(found)):
        progress("Reading files", done, len(found))
        parts = path.relative_to(project.root).parts
        if parts[0] == "cache" or any(part.startswith(".") for part in parts) or _readable(path):
            continue
        what = f"{damage.named(path)} is damaged."
        if parts[0] == "jobs":
            drop = partial(_drop_job, project, path, parts[1])
            yield Problem(what, "It is only the record of a job, and can go.", drop)
        elif parts[0] == "history" and len(parts) > 3:
            yield Problem(what, "It was removed or replaced, and matters only if it is restored.", harmless=True)
        elif parts[0] == "lake" and path.suffix == ".parquet" and parts[1] not in _KEPT_TABLES:
            yield Problem(what, "It can be set aside, and made again.", partial(_set_aside, project, path))
        elif parts[:2] == ("lake", "links") and path.suffix == ".parquet":
            yield Problem(what, "Restore it from a backup. Or move its folder out of the project, and track again.")
        else:
            yield Problem(what, RESTORE)


def _drop_job(project: Project, path: Path, job: str) -> None:
    _set_aside(project, path)
    with atomic(project.jobs / job / "dismissed") as temporary:
        temporary.touch()


def _reindex(project: Project, video: Video) -> None:
    if video.location:
        add_video(project, locate(project, video), video.fps_override)
    else:
        absent_video(project, video.name, video.frame_count, video.fps)


def _video(project: Project, video: Video, deep: bool) -> Iterator[Problem]:
    try:
        if video.location and (path := locate(project, video)) and deep and content_hash(path) != video.hash:
            yield Problem(f"The content of {video.name} has changed.", "Put the original back.")
    except UserError as error:
        yield Problem(str(error), "Its results are whole.")
    for read in (read_setup, read_arenas, read_group):
        read(project, video)
    if lake.part(project, "frames", video).is_file():
        yield from _results(project, video)
    elif read_group(project, video):
        yield Problem(f"{video.name} has no frame index.", "Make its 3D again.")
    else:
        yield Problem(f"{video.name} has no frame index.", "It can be made again.", partial(_reindex, project, video))
    yield from _masks(Annotations(project, video))


def _results(project: Project, video: Video) -> Iterator[Problem]:
    if (segmentation := results.current_segmentation(project, video)) is None:
        return
    if run := results.current_run(project, video):
        results.edit_log(project, video, run)
    published = ["tracks", "keypoints"] if segmentation.run.keypoints else ["tracks"]
    if missing := segmentation.missing_parts():
        what = f"{video.name} lacks the masks of {len(missing)} of its {segmentation.part_count} parts."
        if segmentation.run.model.startswith("imported"):
            yield Problem(what, "Import it again.")
        else:
            yield Problem(what, "Track it again: only those parts are redone, and edits stay.")
    elif read_group(project, video):  # Release 0.2 removed a 3D result's tracks when its views changed.
        return
    elif not all(lake.part(project, table, video).is_file() for table in published):
        republish = partial(results.republish, project, video)
        yield Problem(f"{video.name} lacks its tracks.", "They can be made again.", republish)


def _masks(annotations: Annotations) -> Iterator[Problem]:
    for entry in annotations.entries():
        try:
            annotations.mask(entry)
        except UserError:
            what = f"The mask of {entry.key} in frame {entry.frame} of {annotations.video.name} is damaged."
            yield Problem(what, "Annotate it again.")


def _models(project: Project) -> Iterator[Problem]:
    for model in (model for model in recorded_models(project)[0] if model.done):
        for path in sorted(model.folder.glob("[!.]*")):
            try:
                if path.suffix == ".safetensors":
                    safe_open(path, "numpy")
                elif path.name == "weights.pt":
                    zipfile.ZipFile(path).close()
            except (SafetensorError, zipfile.BadZipFile):
                yield Problem(f"The weights of {model.id} are damaged.", "Restore them from a backup, or train again.")


def find_problems(project: Project, deep: bool = False, progress: Progress = silent) -> list[Problem]:
    """With `deep`, each video is read through and compared with its hash."""
    problems = list(_files(project, progress))

    def found(error: UserError) -> None:
        what = str(error).removesuffix(ADVICE).strip()
        if not any(what.startswith(known.what.partition(" is ")[0] + " is ") for known in problems):
            problems.append(Problem(what, RESTORE if ADVICE in str(error) else ""))

    @contextmanager
    def going_on() -> Iterator[None]:
        try:
            yield
        except UserError as error:
            found(error)

    videos, lost = recorded_videos(project)
    for error in (*lost.values(), *recorded_models(project)[1].values()):
        found(error)
    with damage.listener(lambda _: None):
        for video in videos:
            with going_on():
                problems.extend(_video(project, video, deep))
    with going_on():
        problems.extend(_models(project))
    with going_on():
        stored_dashboards(project)
    return problems


def _leftovers(project: Project, sound: bool) -> list[Problem]:
    if not (count := len(find_leftovers(project, sound))):
        return []
    what = f"Runs that were cut short have left {count} unused file{'s' * (count > 1)} or folder{'s' * (count > 1)}."
    return [Problem(what, "They can be deleted.", partial(clear_leftovers, project, sound), harmless=True)]


def check(
    project: Project, mend: bool = False, deep: bool = False, progress: Progress = silent
) -> tuple[list[Problem], list[Problem]]:
    """What was mended, and what remains. Mending one thing may show the next."""
    mended: list[Problem] = []
    while True:
        problems = find_problems(project, deep, progress)
        sound = not any(" is damaged" in problem.what and not problem.harmless for problem in problems)
        problems += _leftovers(project, sound)
        possible = [p for p in problems if mend and p.mend and p.what not in {done.what for done in mended}]
        if not possible:
            return mended, problems
        for problem in possible:
            assert problem.mend
            problem.mend()
        mended += possible
