"""Use cases: results as one zip file that opens without the videos."""

import json
import zipfile
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from octron_engine.core.progress import Progress, silent
from octron_engine.formats.archives import unpack
from storage import damage
from storage.errors import UserError
from storage.files import atomic
from storage.project import MANIFEST, Project
from storage.videos import content_hash


@damage.despite_damage
def write_bundle(project: Project, path: Path, progress: Progress = silent) -> None:
    """Tracks, masks, analyses, dashboards and a picture of each video. No videos, weights, history or folder names."""
    from octron_engine.exchange.contents import result_files
    from octron_engine.exchange.report import without_folders
    from octron_engine.tables import sql
    from octron_engine.video.backdrops import backdrop
    from storage import lake
    from storage.tracked import tracked_videos

    progress("Bringing the tables up to date")
    sql.query(project, "from kinematics, occupancy, events, keypoints, quality limit 0")
    for video in tracked_videos(project):
        backdrop(project, video, "frame")
    with damage.overheard() as left_out:
        files = result_files(project)
    with (
        atomic(path, project.root) as temporary,
        zipfile.ZipFile(temporary, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as bundle,
    ):
        if left_out:
            bundle.writestr("left out.txt", "\n".join(left_out))
        for done, (name, file) in enumerate(files.items()):
            progress("Packing", done, len(files))
            if file.name in ("model.json", "_run.json") or file.name.endswith(".video.json"):
                record = without_folders(_record(file))
                if location := record.get("location"):
                    location |= {"relative": None, "others": []}
                bundle.writestr(name, json.dumps(record))
            elif (held := lake.held(file)) is not None:
                bundle.writestr(name, held.to_pybytes())
            else:
                bundle.write(file, name)


def _record(file: Path) -> Any:
    try:
        return json.loads(file.read_bytes())
    except ValueError as error:
        raise damage.damaged(file) from error


def open_project_or_bundle(path: str | Path) -> Project:
    """A bundle is unpacked, once, into the user's cache folder."""
    if not (path := Path(path).expanduser()).is_file():
        return Project.open(path)
    folder = user_cache_path("octron-lab") / "bundles" / content_hash(path)[:16] / (path.stem.strip(".") or "bundle")
    if not folder.is_dir():
        if not zipfile.is_zipfile(path):
            raise UserError(f"{path.name} is neither a project folder nor an intact results bundle.")
        with atomic(folder) as temporary:
            unpack(path, temporary)
            if not (temporary / MANIFEST).is_file():
                raise UserError(f"{path.name} is a zip file but not a results bundle.")
    return Project.open(folder)
