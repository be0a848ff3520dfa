"""Projects whose keypoints and labels are known."""

import numpy as np

from octron_engine.behaviour.distances import presets
from octron_engine.behaviour.settings import Measure, Who
from octron_engine.track.adopt import store_poses
from octron_engine.video.absent import absent_video
from storage.events import Event, observed_note, save_events
from storage.keypoints import Pose
from storage.marks import Mark, add_mark
from tests.behaviour.encounters import CLEANER, CLIENT, FPS, TANK, encounters

STRATEGIES = presets(
    Measure(
        subject=Who(individual="cleaner", keypoints=tuple(CLEANER)),
        partner=Who(individual="client", keypoints=tuple(CLIENT)[:5]),
    )
)
A_TO_B = Measure(subject=Who(individual="a"), partner=Who(individual="b"))


def boris(project, video, behavior, bouts, observed=None, **more):
    rows = [Event(behavior, first, last, **more) for first, last in bouts]
    save_events(project, video, "boris", behavior, rows, **(observed_note(*observed) if observed else {}))


def simulated_pair(project, frames, seed=0, name="pair"):
    poses, bouts = encounters(frames, seed)
    video = absent_video(project, name, frames, FPS, TANK)
    store_poses(project, video, poses, "simulated")
    boris(project, video, "cleaning", bouts.tolist())
    add_mark(project, video, Mark(kind="watched", behaviors=["cleaning"], span=(0, frames - 1)))
    return video


def posed(project, **animals):
    """A recording at 50 fps from each animal's (frames, keypoints, 4) of x, y, z and confidence."""
    arrays = {name: np.array(values, float) for name, values in animals.items()}
    video = absent_video(project, "posed", len(arrays["a"]), 50, (500, 500))
    poses = {
        name: Pose(name, tuple(f"p{n}" for n in range(own.shape[1])), own[..., :3], own[..., 3])
        for name, own in arrays.items()
    }
    store_poses(project, video, poses, "known")
    return video


def near_in(project, frames, *bouts):
    """Animals a and b are 5 apart in the bouts, and 100 apart otherwise."""
    gaps = [5 if any(first <= frame <= last for first, last in bouts) else 100 for frame in range(frames)]
    return posed(project, a=[[(10, 10, np.nan, 1)]] * frames, b=[[(10 + gap, 10, np.nan, 1)] for gap in gaps])
