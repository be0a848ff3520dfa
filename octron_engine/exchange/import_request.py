"""What an import is asked to do, what it did, and finding the recording that a file is about."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path, PurePath
from typing import Literal

from octron_engine.core.progress import Progress, silent
from octron_engine.video.add import add_video
from storage import results
from storage.errors import Unconfirmed, UserError
from storage.files import file_name
from storage.project import Project
from storage.runs import described
from storage.videos import Video, list_videos
from storage.wording import option

SAME_RATE = 2e-3  # Frame rates this near, relatively, are one: 29.97 is often written as 30.
Purpose = Literal["results", "annotations"]
Counted = Literal["individuals", "frames", "keypoints", "points", "detections", "masks", "events", "models"]

video_option = partial(option, "--video", "Its video")
rate_option = partial(option, "--fps", "Frames/s, without a video")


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
    replace: bool = False
    cautious: bool = False

    def ask_before_replacing(self, video: Video) -> None:
        if self.replace:
            return
        consequence = f"Importing {self.path.name} replaces them, and the edits are not carried over."
        results.ask_before_replacing(self.project, [video], consequence)
        if self.cautious and (run := results.current_run(self.project, video)):
            raise Unconfirmed(
                f"{video.name} already has {described(self.project, video, run)}. Importing {self.path.name} replaces "
                f"them, and the history keeps them. If it is of another video, name that one ({video_option()})."
            )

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


@dataclass(frozen=True)
class ImportResult:
    """`videos` are the recordings that took something in. `message` is for a person, and includes the `notes`."""

    message: str
    videos: tuple[Video, ...] = ()
    counts: Mapping[Counted, int] = field(default_factory=dict)
    notes: tuple[str, ...] = ()  # What was left out or replaced.

    def __str__(self) -> str:
        return self.message

    def noting(self, *notes: str) -> "ImportResult":
        """The same, with those of these notes that are not empty."""
        said = tuple(filter(None, notes))
        return replace(self, message=" ".join([self.message, *said]), notes=self.notes + said)

    @classmethod
    def combined(cls, results: Sequence["ImportResult"]) -> "ImportResult":
        """Several imports as one, with a line for each and their counts added up."""
        videos = tuple(dict.fromkeys(video for own in results for video in own.videos))
        counts = sum((Counter(own.counts) for own in results), Counter[Counted]())
        return cls("\n".join(map(str, results)), videos, counts, sum((own.notes for own in results), ()))


def same_file(one: str, other: str) -> bool:
    """Whether two names or paths, either of which may lack its extension, are one file's."""
    one, other = file_name(one).casefold(), file_name(other).casefold()
    return one in (other, PurePath(other).stem) or other == PurePath(one).stem


def matching_video(project: Project, path: str) -> Video | None:
    """The project's video that a path from another tool, perhaps on another computer, stands for."""
    places = {video: video.location.absolute if video.location else video.name for video in list_videos(project)}
    found = [video for video, place in places.items() if same_file(path, video.name) or same_file(path, place)]
    if len(found) > 1:
        tail = "/" + "/".join(path.replace("\\", "/").split("/")[-2:])
        closer = [v for v in found if v.location and v.location.absolute.replace("\\", "/").endswith(tail)]
        if len(closer) != 1:
            raise UserError(
                f"{path} could be {' or '.join(video.name for video in found)}. Say which ({video_option()})."
            )
        return closer[0]
    return found[0] if found else None
