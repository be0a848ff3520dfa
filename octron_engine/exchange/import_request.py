"""What an import is asked to do, and finding the recording that a file is about."""

from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Literal

from octron_engine.core.progress import Progress, silent
from octron_engine.video.add import add_video
from storage.errors import UserError
from storage.files import file_name
from storage.project import Project
from storage.videos import Video, list_videos

Purpose = Literal["results", "annotations"]


@dataclass(frozen=True)
class ImportRequest:
    project: Project
    path: Path
    video: str | None = None
    fps: float | None = None
    purpose: Purpose = "results"
    observation: str | None = None
    min_confidence: float = 0
    split: bool | None = None
    progress: Progress = silent
    copy: bool = False  # Videos that come with the file are copied in, since it is only unpacked for now.

    def add_video(self, path: Path) -> Video:
        """Add a video that came with the file."""
        return add_video(self.project, path, self.fps, self.copy, self.progress)

    def named_video(self) -> Video | None:
        """The video that the user named, if the project has it or it is a file that can be added."""
        if self.video is None:
            return None
        if found := [video for video in list_videos(self.project) if video.name == self.video]:
            return found[0]
        if Path(self.video).expanduser().exists():
            return add_video(self.project, self.video, self.fps, progress=self.progress)
        return matching_video(self.project, self.video)


def same_file(one: str, other: str) -> bool:
    """Whether two names or paths, either of which may lack its extension, are one file's."""
    one, other = file_name(one).casefold(), file_name(other).casefold()
    return one in (other, PurePath(other).stem) or other == PurePath(one).stem


def matching_video(project: Project, path: str) -> Video | None:
    """The project's video that a path from another tool, perhaps on another computer, stands for."""
    found = [
        video
        for video in list_videos(project)
        if same_file(path, video.name) or (video.location and same_file(path, video.location.absolute))
    ]
    if len(found) > 1:
        tail = "/" + "/".join(path.replace("\\", "/").split("/")[-2:])
        closer = [v for v in found if v.location and v.location.absolute.replace("\\", "/").endswith(tail)]
        if len(closer) != 1:
            raise UserError(f"{path} could be {' or '.join(video.name for video in found)}. Say which (--video).")
        return closer[0]
    return found[0] if found else None
