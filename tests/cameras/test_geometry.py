import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from octron_engine.formats.anipose import read_calibration
from octron_engine.multiview import calibrated, orthogonal
from octron_engine.multiview.reconstruct import camera_group, named_camera
from octron_engine.multiview.views import resampled
from storage.errors import UserError
from tests.cameras import rigs

TRUTH = rigs.swim(np.arange(120) / 10)


def filmed(rig, noise=1.0):
    """Each camera numbers the animals in its own way."""
    return [np.roll(rigs.film(camera, TRUTH, noise, n), n, axis=1) for n, camera in enumerate(rig)]


@pytest.mark.parametrize("fisheye", [False, True])
def test_exact_pixels_give_the_exact_points(fisheye):
    rig = rigs.ring(2, fisheye)
    np.testing.assert_allclose(calibrated.solve(rig, filmed(rig, 0), 10, None).points, TRUTH, atol=1e-6)


@pytest.mark.parametrize(("count", "noise"), [(3, 1), (3, 7), (4, 7)])
def test_no_camera_of_a_sound_rig_is_blamed(count, noise):
    rig = rigs.ring(count)
    assert len(calibrated.solve(rig, filmed(rig, noise), 10, None).numbers) == count


@pytest.mark.parametrize(("count", "faulty", "degrees"), [(3, {1}, 5), (4, {0}, 8), (4, {2}, 1), (5, {0, 3}, 5)])
def test_knocked_cameras_are_left_out(count, faulty, degrees):
    rig = rigs.ring(count)
    wrong = [rigs.knocked(camera, degrees) if n in faulty else camera for n, camera in enumerate(rig)]
    found = calibrated.solve(wrong, filmed(rig), 10, None)
    assert set(range(count)) - found.numbers.keys() == faulty
    assert np.abs(found.points - np.roll(TRUTH, found.leading, axis=1)).max() < 0.012


def test_two_cameras_that_disagree_are_too_few_to_blame_one():
    rig = rigs.ring(2)
    with pytest.raises(UserError, match="too few"):
        calibrated.solve([rig[0], rigs.knocked(rig[1], 12)], filmed(rig), 10, None)


def test_an_exchange_of_names_a_stray_point_and_a_hidden_animal_do_no_harm():
    rig = rigs.ring(4)
    views = filmed(rig)
    views[1][60:] = views[1][60:, [1, 0, 2]]
    views[2][10, 0, 0] += 300
    views[0][20:50, 1] = np.nan
    assert np.abs(calibrated.solve(rig, views, 10, None).points - TRUTH).max() < 0.012


def test_a_front_camera_may_face_the_other_way_and_exchange_names():
    top, front = 1000 * TRUTH[..., :2] + 300, (TRUTH[..., [0, 2]] * (-2000, 2000) + 500)[:, [2, 0, 1]]
    front[70:] = front[70:, [1, 0, 2]]
    front += np.random.default_rng(0).normal(0, 2, front.shape)
    group = camera_group(name="t", views=[{"video": "a"}, {"video": "b"}])
    z = orthogonal.solve(group, [top, front], 10, 600, [None, None]).points[..., 2]
    assert (np.abs(z - 1000 * TRUTH[..., 2] - 250) < 5).mean() > 0.99
    with pytest.raises(UserError, match="by the animals' x"):
        orthogonal.solve(group, [top, front], 10, 600, [1.0, 1.0])
    with pytest.raises(UserError, match="do not move together"):
        orthogonal.solve(group, [top, 900 * rigs.swim(np.arange(120) / 3, seed=5)[..., :2]], 10, 600, [None, None])


def test_perspective_does_not_mix_up_animals_that_pass_each_other():
    truth = rigs.swim(np.arange(400) / 10, 5, seed=2)
    top, front = 1200 * truth[..., :2] / (0.8 + truth[..., 2:]), 2000 * truth[..., ::2] / (0.8 + truth[..., 1:2])
    group = camera_group(name="t", views=[{"video": "a"}, {"video": "b"}])
    found = orthogonal.solve(group, [top + 500, front[:, ::-1] + 900], 10, 1000, [None, None])
    assert (found.numbers[1] == [4, 3, 2, 1, 0]).all()


def test_resampling_bridges_neither_gaps_nor_pauses():
    times, values = np.array([0, 1, 2, 3, 4, 10.0]), np.array([0, 10, np.nan, 30, 40, 100])
    found = resampled(values, times, np.array([-1, 0.25, 1, 1.5, 3, 7, 10, 11]))
    np.testing.assert_equal(found, [np.nan, 2.5, 10, np.nan, 30, np.nan, 100, np.nan])


def test_cameras_are_known_by_name():
    rig = rigs.ring(12)
    found = [named_camera(rig, name) for name in ("day1_C1.mp4", "c11.analysis.h5", "x-camc2", "abc1", "c1_c2")]
    assert [camera and camera.name for camera in found] == ["c1", "c11", "c2", None, None]


@settings(max_examples=30)
@given(st.integers(0, 600), st.integers(0, 12), st.text(list('[]=",.-09en\né'), max_size=3))
def test_a_calibration_is_read_exactly_or_refused(tmp_path_factory, at, cut, text):
    path, rig = tmp_path_factory.getbasetemp() / "calibration.toml", (*rigs.ring(3, True),)
    path.write_text(whole := rigs.toml(rig))
    assert read_calibration(path) == rig
    path.write_text(whole[:at] + text + whole[at + cut :], encoding="utf-8")
    try:
        assert len(read_calibration(path)) >= 2
    except UserError as error:
        assert "calibration.toml" in str(error)
