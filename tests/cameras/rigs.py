"""Animals whose places in 3D are known, and what cameras would see of them. Projection is written out, not OpenCV's."""

import json

import numpy as np
from scipy.spatial.transform import Rotation

from octron_engine.track.adopt import store_poses
from octron_engine.video.absent import absent_video
from storage.cameras import Camera
from storage.keypoints import Pose

NAMES = ("head", "trunk", "tail")
BODY = np.array([[0.02, 0, 0.004], [0, 0, 0], [-0.02, 0.006, 0]])


def swim(times, animals=3, seed=0):
    """(frames, animals, keypoints, 3), in metres about the origin."""
    rate, phase = np.random.default_rng(seed).uniform([[[0.5]], [[0]]], [[[1.3]], [[6.3]]], (2, animals, 3))
    return 0.2 * np.sin(np.asarray(times)[:, None, None] * rate + phase)[:, :, None] + BODY


def ring(count, fisheye=False):
    cameras = []
    for number in range(count):
        turn = Rotation.from_euler("zx", [number * 5 / count, 0.5 + 0.35 * (number % 3)])
        cameras.append(
            Camera(
                name=f"c{number}",
                size=(1280, 1024),
                matrix=((900, 0, 640), (0, 900, 512), (0, 0, 1)),
                distortions=(-0.2, 0, 0, 0) if fisheye else (-0.2, 0, 0, 0, 0),
                rotation=turn.as_rotvec().tolist(),
                translation=(0.02, -0.01, 1 + 0.1 * number),
                fisheye=fisheye,
            )
        )
    return cameras


def film(camera, points, noise=0.0, seed=0):
    own = points @ Rotation.from_rotvec(list(camera.rotation)).as_matrix().T + camera.translation
    flat = own[..., :2] / own[..., 2:]
    radius = np.linalg.norm(flat, axis=-1, keepdims=True)
    bent = np.arctan(radius) if camera.fisheye else radius
    pixels = 900 * flat / radius * bent * (1 + camera.distortions[0] * bent**2) + (640, 512)
    return pixels + np.random.default_rng(seed).normal(0, noise, pixels.shape)


def knocked(camera, degrees):
    turn = Rotation.from_euler("xy", [degrees, degrees], degrees=True)
    rotation = (turn * Rotation.from_rotvec(list(camera.rotation))).as_rotvec()
    moved = {"rotation": tuple(rotation.tolist()), "translation": tuple(turn.apply(list(camera.translation)).tolist())}
    return camera.model_copy(update=moved)


def store(project, name, points, individuals, fps=20, keypoints=NAMES, size=(1280, 1024)):
    """`points` is (frames, individuals, keypoints, 2 or 3)."""
    video = absent_video(project, name, len(points), fps, size)
    full = np.full((*points.shape[:3], 3), np.nan)
    full[..., : points.shape[3]] = points
    sure = np.full((len(points), len(keypoints)), 0.9)
    store_poses(
        project, video, {who: Pose("fish", keypoints, full[:, n], sure) for n, who in enumerate(individuals)}, "test"
    )
    return video


def toml(cameras):
    return "\n".join(
        f"[cam_{number}]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in camera.model_dump().items())
        for number, camera in enumerate(cameras)
    )
