"""Keypoints of a pair of fish that interact, and that also pass, swim together and rest side by side."""

import cmath
import math

import numpy as np

from octron_engine.core.intervals import runs
from storage.keypoints import Pose

FPS = 50
TANK = (1600, 900)
# Along and across the body, in pixels.
CLEANER = {"mouth": 45, "spine1": 15, "spine2": -15, "tail": -45}
CLIENT = {"mouth": 110, "spine1": 45, "spine2": -30, "tail": -110, "tail_top": -130 + 30j, "tail_bottom": -130 - 30j}
CLIENT |= {"top1": 45 + 55j, "top2": -30 + 45j, "bottom1": 45 - 55j, "bottom2": -30 - 45j}
ENCOUNTERS = {"interact": 0.4, "pass": 0.3, "escort": 0.15, "rest": 0.15}


def _swim(frames: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """(frames, 4) of the cleaner's place and direction and the client's, as complex numbers; and when they interact.

    No one cue gives an interaction away. Every kind of encounter is as close, all but a pass last as long, the client
    does not always slow for it, and the cleaner faces the client only roughly, as it does when it passes or drifts.
    """
    rows, interacting = list[tuple[complex, ...]](), []
    cleaner, client, facing, heading, speed = 300 + 300j, 900 + 500j, 1 + 0j, 1 + 0j, 2.0

    def anywhere() -> complex:
        return complex(rng.uniform(100, TANK[0] - 100), rng.uniform(100, TANK[1] - 100))

    def turned(direction: complex, towards: complex, rate: float) -> complex:
        return direction * cmath.exp(1j * rate * cmath.phase(towards / direction))

    goal = anywhere()
    while len(rows) < frames:
        for kind in ("roam", rng.choice(list(ENCOUNTERS), p=list(ENCOUNTERS.values()))):
            seconds = rng.uniform(4, 14) if kind == "roam" else rng.lognormal(1.0, 0.6) * (0.3 if kind == "pass" else 1)
            slows = kind == "rest" or (kind == "interact" and rng.random() < 0.7)
            pace = rng.uniform(0.05, 0.8) if slows else rng.uniform(0.4, 3)
            angle, reach, own = rng.uniform(0, math.tau), rng.uniform(70, 170), anywhere()
            dash, askew = rng.uniform(4, 9), cmath.exp(1j * rng.normal(0, 0.6))
            orbit = rng.normal(0, {"interact": 0.008, "pass": 0.03}.get(kind, 0.004))
            left, arrived = round(seconds * FPS) + 5, kind == "roam"
            while left:
                goal = anywhere() if abs(goal - client) < 80 else goal
                heading = turned(heading, goal - client, 0.012 * speed)
                speed += 0.04 * (pace - speed)
                client += speed * heading
                angle += orbit * arrived
                own = anywhere() if abs(own - cleaner) < 30 else own
                step = (own if kind == "roam" else client + reach * cmath.exp(1j * angle)) - cleaner
                arrived |= abs(step) < 40
                cleaner += step * min(0.15, dash / (abs(step) + 1e-9))
                looks = {"interact": (client - cleaner) * askew, "escort": heading * askew, "rest": facing}
                facing = turned(facing, looks.get(kind, step) if arrived else step, 0.1)
                left -= arrived
                rows.append((cleaner, facing, client, heading))
                interacting.append(arrived and kind == "interact")
    return np.array(rows[:frames]), np.array(interacting[:frames])


def encounters(frames: int, seed: int = 0) -> tuple[dict[str, Pose], np.ndarray]:
    """Noisy poses that lack some points; and the interactions, with ends as inexact as a person's."""
    rng = np.random.default_rng(seed)
    (motion, interacting), poses = _swim(frames, rng), {}
    for name, body, (place, direction) in (("cleaner", CLEANER, motion.T[:2]), ("client", CLIENT, motion.T[2:])):
        flat = place[:, None] + direction[:, None] * np.array(list(body.values()))
        points = np.stack([flat.real, flat.imag, np.full(flat.shape, np.nan)], axis=2)
        points += rng.normal(0, 4, points.shape)
        points[rng.random(flat.shape) < 0.03] = np.nan
        poses[name] = Pose(name, tuple(body), points, rng.uniform(0.8, 1, flat.shape))
    bouts = runs(interacting)
    return poses, np.sort((bouts + rng.integers(-8, 9, bouts.shape)).clip(0, frames - 1), axis=1)
