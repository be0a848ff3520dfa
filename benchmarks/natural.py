"""Masks of animals outdoors against people's, from one box, through the commands, with default settings.

OCTRON_LAB_DATA=... python -m benchmarks.natural same|new|long [camel goat dog duck swan] [--keep FOLDER]

same: the boxed clip is tracked. new: its first third is boxed, and the rest is tracked as another video.
long: the clip is played back and forth to 3,000 frames. Each is then tracked again with the compact model alone.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

import av
import numpy as np

from benchmarks.commands import timed
from octron_engine.api import Results
from octron_engine.video.writer import write_video

CLIPS, LONG = ["camel", "goat", "dog", "duck", "swan"], 3000


def videos(clip: Path, protocol: str, folder: Path) -> tuple[Path, Path, np.ndarray]:
    """The video that is boxed, the one that is tracked, and the clip's frame that each frame of the latter shows."""
    with av.open(clip / "video.mp4") as file:
        images, fps = [f.to_ndarray(format="rgb24") for f in file.decode(video=0)], file.streams.video[0].average_rate
    shown = np.arange(len(images))
    if protocol == "same":
        return clip / "video.mp4", clip / "video.mp4", shown
    first, shown = np.split(shown, [len(shown) // 3]) if protocol == "new" else (None, shown)
    shown = shown if protocol == "new" else np.pad(shown, (0, LONG - len(shown)), "reflect")
    for name, frames in (("first", first), ("tracked", shown)):
        if frames is not None:
            write_video(folder / f"{name}.mp4", (images[frame] for frame in frames), float(fps or 24))
    return folder / ("tracked.mp4" if first is None else "first.mp4"), folder / "tracked.mp4", shown


def score(project: Path, video: Path, truth: np.ndarray, shown: np.ndarray) -> dict[str, object]:
    """A frame in which the animal is missed scores 0."""
    results = Results(project)
    judged, names = results.sql("from quality").iloc[0], results.tracks(video.name).individual.unique()
    found = results.masks(video.name, names[0])
    pairs = ((found[frame], truth[source]) for frame, source in enumerate(shown))
    ious = [(one & other).sum() / either if (either := (one | other).sum()) else 1 for one, other in pairs]
    iou, estimate = round(float(np.mean(ious)), 3), round(float(judged.mask_iou), 3)
    return {"IoU": iou, "estimate": estimate, "sound": bool(judged.masks_sound), "by": judged.masks_by}


def run(clip: Path, protocol: str, folder: Path) -> None:
    folder.mkdir(parents=True)
    (boxed, tracked, shown), truth = videos(clip, protocol, folder), np.load(clip / "masks.npz")["masks"]
    commands = {
        "new": [],
        "add": list(dict.fromkeys([boxed, tracked])),
        "annotate": [boxed, "--prompts", clip / "prompts.csv"],
        "train": [],
        "track": [tracked, "--animals", 1],
    }
    project = folder / "project"
    seconds = {command: round(timed(command, project, *more).seconds, 1) for command, more in commands.items()}
    print(clip.name, score(project, tracked, truth, shown), seconds, f"{sum(seconds.values()):.0f} s", flush=True)
    timed("track", project, tracked, "--model", "compact")
    print(clip.name, score(project, tracked, truth, shown), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("protocol", choices=["same", "new", "long"])
    parser.add_argument("clips", nargs="*", default=CLIPS)
    parser.add_argument("--keep", type=Path, help="keep the projects in this folder")
    arguments = parser.parse_args()
    if not os.environ.get("OCTRON_LAB_DATA"):
        sys.exit("Skipped: OCTRON_LAB_DATA does not name the folder of public sample recordings.")
    with tempfile.TemporaryDirectory() as scratch:
        for name in arguments.clips:
            folder = Path(arguments.keep or scratch, f"{name}-{arguments.protocol}")
            run(Path(os.environ["OCTRON_LAB_DATA"], "natural", name), arguments.protocol, folder)


if __name__ == "__main__":
    main()
