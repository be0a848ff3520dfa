"""The simulator's truth, checked against its own pictures."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from octron_engine.workflows.simulate.recording import Recording
from octron_engine.workflows.simulate.scene import Scene

ONE = Scene(animals=1, size=240, frames=60, parts=False)


def seen(recording, frame):
    picture, masks = recording.frame(frame)
    return picture.astype(float), next((mask.window(0, 0, 240, 240) for mask in masks.values()), None)


@pytest.mark.parametrize(
    "options", [{"arms": 6}, {"growth": 1.6}, {"pan": 40, "roll": 20, "zoom": 1.2, "occluder": True}, {"follows": True}]
)
def test_a_mask_is_where_the_animal_covers_most_of_a_pixel(options):
    scene = replace(ONE, darkens_at=-100, textured=True, **options)
    picture, mask = seen(Recording(scene), 50)
    ground, _ = seen(Recording(replace(scene, transparency=1)), 50)
    dark = (ground - picture > (ground - 28) / 2)[..., 0] & (ground != picture)[..., 0]
    assert (dark & mask).sum() / (dark | mask).sum() > 0.96


def test_skins():
    def contrast(frame=0, **options):
        picture, mask = seen(Recording(replace(ONE, **options)), frame)
        return picture[mask].mean(axis=0) - picture[~mask].mean(axis=0)

    assert np.abs(contrast(camouflage=1)).max() < 25 < np.abs(contrast(textured=True)).max()
    solid, glassy, none = (contrast(transparency=share) for share in (0, 0.75, 1))
    assert glassy - none == pytest.approx((solid - none) / 4, abs=1)
    assert (
        contrast(29, darkens_at=30, textured=True).min() > 60 > -60 > contrast(40, darkens_at=30, textured=True).max()
    )


def test_a_rock_hides_the_animal_wholly_for_a_while():
    recording = Recording(replace(ONE, frames=150, arms=4, hidden=range(60, 75), size=400, pan=30))
    hidden = {frame for frame in range(150) if not recording.frame(frame)[1]}
    assert set(range(60, 75)) <= hidden < set(range(1, 149))


def test_the_view_says_how_the_ground_moves():
    recording = Recording(replace(ONE, textured=True, pan=80, shake=2))
    first, later = (recording.frame(frame)[0] for frame in (0, 40))
    corner = cv2.minMaxLoc(cv2.matchTemplate(first, later[:100, :100], cv2.TM_CCOEFF_NORMED))[3]
    assert complex(*corner) == pytest.approx(recording.view.offset[40], abs=0.75)
    centre = complex(*next(iter(recording.frame(40)[1].values())).centroid)
    truth = complex(recording.moves.x[40, 0], recording.moves.y[40, 0])
    assert recording.view.on_ground(40, centre) == pytest.approx(truth, abs=4)
