import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from typer.testing import CliRunner

from octron_engine.cli import app
from octron_engine.models.protocol import Detection
from octron_engine.multiview.reconstruct import camera_group, reconstruct
from octron_engine.plots.registry import draw
from octron_engine.tables import sql
from octron_engine.track.adopt import adopt
from octron_engine.track.review.proofread import Proofreader
from octron_engine.trajectories.poses import read_poses
from octron_engine.video.absent import absent_video
from pages.widgets.layers import TrackLayer
from pages.widgets.player.fitted import fitted
from storage.errors import UserError
from storage.labels import Label
from storage.masks import Mask
from storage.setups import read_setup, update_setup, update_setups
from storage.tracked import tracked_videos
from storage.videos import find_video
from tests import helpers
from tests.cameras import rigs

TIMES = np.arange(160) / 20


def run(*words):
    result = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def points(project, name):
    poses = read_poses(project, find_video(project, name))
    return list(poses), np.stack([pose.points for pose in poses.values()], axis=1)


def test_one_top_view_serves_two_tanks_whose_front_views_differ_in_rate_start_and_names(project):
    tanks = [rigs.swim(TIMES, 2, seed) for seed in (1, 2)]
    top = np.concatenate([1000 * tank[..., :2] + (250 + 500 * n, 250) for n, tank in enumerate(tanks)], axis=1)
    update_setup(project, rigs.store(project, "top", top, "abcd"), mm_per_px=1.0)
    for n, (names, more) in enumerate([("ab", ["--crop", "front0=100,40,1100,1000"]), ("cd", [])]):
        front = 2000 * rigs.swim(np.arange(330) / 30 - 1.51, 2, n + 1)[:, ::-1, :, ::2] + (600, 540)
        rigs.store(project, f"front{n}", front, "pq", 30, ("snout", "Trunk", "tail"))
        more += ["--crop", f"top={500 * n},0,{500 * n + 500},500", "--offset", f"front{n}=1.51"]
        said = run("cameras", project.root, f"tank{n}", "top", f"front{n}", "--keypoint", f"front{n}=snout:head", *more)
        assert ["crops' widths", "shared x axis"][n] in said
        who, found = points(project, f"tank{n}")
        assert who == list(names)
        np.testing.assert_allclose(found, 1000 * tanks[n] + (250 + 500 * n, 250, 250 + 20 * n), atol=0.5)
    assert "z_mm" in draw(project, "trajectories_3d", video="tank1").data


def test_a_result_is_withdrawn_when_a_view_is_edited_until_it_is_made_again(project, tmp_path):
    rig, truth = rigs.ring(2), rigs.swim(TIMES, 2)
    (path := tmp_path / "calibration.toml").write_text(rigs.toml(rig[::-1]))
    views = [
        rigs.store(project, f"{c.name}.mp4", rigs.film(c, truth), n) for c, n in zip(rig, ("ab", "ba"), strict=True)
    ]
    run("cameras", project.root, "trial", "c0.mp4", "c1.mp4", "--calibration", path)
    np.testing.assert_allclose(points(project, "trial")[1], truth, atol=1e-6)
    count = "select (select count(z) from keypoints) + (select count(z) from tracks) as n"
    assert sql.query(project, count)["n"][0].as_py() == 160 * 2 * 4
    Proofreader(project, views[0]).rename("a", "Ada", 0)
    assert sql.query(project, count)["n"][0].as_py() == 0
    assert tracked_videos(project) == views
    for command, *words in (["edit", "trial", "swap", "a", "b"], ["evaluate", "trial"], ["match", "c0.mp4", "trial"]):
        with pytest.raises(UserError, match="have changed"):
            run(command, project.root, *words)
    with pytest.raises(UserError, match="have changed"):
        draw(project, "trajectories_3d", video="trial")
    run("reconstruct", project.root)
    assert points(project, "trial")[0] == ["Ada", "b"]
    with pytest.raises(UserError, match="another name"):
        reconstruct(project, camera_group(name="c0.mp4", views=[{"video": "c0.mp4"}, {"video": "c1.mp4"}]))


def test_the_3d_recording_has_its_views_window_stimuli_and_metadata_unless_it_has_its_own(project):
    rig = rigs.ring(2)
    one, two = (
        rigs.store(project, camera.name, rigs.film(camera, rigs.swim(TIMES - ahead, 1)), "a")
        for camera, ahead in zip(rig, (0, 1), strict=True)
    )
    update_setup(project, two, start_s=3, stop_s=7, metadata={"Group": "drug", "camera": "side"})
    views = [{"video": one.name, "offset_s": 0.5}, {"video": two.name, "offset_s": 1.5}]
    group = camera_group(name="trial", views=views, calibration=rig, mm_per_unit=1000)
    reconstruct(project, group)
    trial = find_video(project, "trial")

    def analysed():
        query = "select min(time_s) as a, max(time_s) + 0.05 as b from kinematics where video = 'trial'"
        return pytest.approx(list(sql.query(project, query).to_pylist()[0].values()))

    assert analysed() == [2, 6] and read_setup(project, trial).metadata == {"Group": "drug", "camera": "side"}
    update_setup(project, one, stop_s=5, metadata={"group": "drug", "camera": "top"})
    update_setup(project, two, stimuli=[{"name": "tap", "time_s": 4}])
    shown = read_setup(project, trial)
    assert analysed() == [2, 5] and shown.metadata == {"group": "drug"} and shown.stimuli[0].time_s == 3
    # A form saves what it shows, and making the 3D again saves its scale. Neither cuts it off from its views.
    again = {name: getattr(shown, name) for name in ("start_s", "stop_s", "stimuli", "metadata")}
    update_setups(project, {trial: again} | {v: {"metadata": {"group": "sham"}, "start_s": 2.5} for v in (one, two)})
    reconstruct(project, group)
    assert analysed() == [2.5, 5] and read_setup(project, trial).metadata == {"group": "sham"}
    update_setup(project, trial, start_s=1, stop_s=2, metadata={"group": "own"})
    update_setup(project, one, stop_s=4, metadata={"day": "2"})
    assert analysed() == [1, 2] and read_setup(project, trial).metadata == {"group": "own", "day": "2"}


def test_masks_count_as_one_keypoint(project):
    x, top = np.round(500 * rigs.swim(TIMES, 2)[:, :, 1, 0] + 120), absent_video(project, "top", 160, 20, (256, 256))
    square = np.ones((5, 5), bool)

    def masks(frame):
        return [Detection("fish", Mask(int(x[frame, n]) - 2, 50 * n, square), 0.9) for n in range(2)]

    segmentation = helpers.store_detections(project, top, (Label(name="fish"),), masks)
    adopt(segmentation, segmentation.measures()["detection"].to_numpy(), pa.array(["a", "b"] * 160), "test")
    front = np.stack([2 * x, 0 * x + (100, 300)], axis=-1)[:, :, None] + np.array([[5, 5], [0, 0], [-5, -5]])
    rigs.store(project, "front", front, "qp", top.fps)
    reconstruct(project, camera_group(name="trial", views=[{"video": top.name}, {"video": "front"}]))
    np.testing.assert_allclose(
        points(project, "trial")[1][:, :, 0, ::2], np.stack([x, 0 * x + (50, 150)], -1), atol=0.1
    )
    assert draw(project, "measures", video="trial").data["time immobile (s)"].isna().all()


def test_movement_in_metres_uses_z_and_loses_no_negative_coordinate(project):
    path = np.array([-0.3, -0.2, -0.1]) + TIMES[:, None] * (0.03, 0, 0.04)
    video = rigs.store(
        project, "rise", np.stack([path, path + (0, 0, 0.2)], 1)[:, :, None] + rigs.BODY, "ab", size=(1, 1)
    )
    found = draw(project, "measures", video="rise").data.iloc[0]
    wanted = {"mean speed (units/s)": 0.05, "distance (units)": 0.3975, "nearest neighbour (units)": 0.2}
    assert dict(found[[*wanted, "time immobile (s)"]]) == pytest.approx(wanted | {"time immobile (s)": 0}, rel=1e-4)
    assert sql.query(project, "select count(speed_px_s) as n from kinematics")["n"][0].as_py() == 0
    cells = draw(project, "occupancy", videos=["rise"], sigma=0).data
    assert cells.seconds.sum() == pytest.approx(16)
    assert np.average(cells.x_units, weights=cells.seconds) == pytest.approx(path[:, 0].mean(), abs=0.002)
    layer = fitted(TrackLayer(project, video))
    first, last = (layer.overlay(frame, frame)[frame][0]["x"] for frame in (0, 159))
    assert 0 < first < 200 and 800 < last < layer.size[0]
    update_setup(project, video, mm_per_unit=1000)
    assert draw(project, "measures", video="rise").data["mean speed (mm/s)"][0] == pytest.approx(50, rel=1e-4)


def test_keypoints_outside_the_picture_are_still_drawn_and_counted(project):
    rigs.store(project, "edge", 300 * rigs.swim(TIMES, 1)[..., :2], "a", size=(50, 50))
    assert draw(project, "occupancy", videos=["edge"], sigma=0).data.seconds.sum() == pytest.approx(8)
    chart = draw(project, "trajectories", video="edge")
    assert chart.figure.layout.xaxis.range[0] <= chart.data.x_px.min() + 0.5 < -20


def test_the_mouse_rig_has_a_faulty_side_camera(project, data):
    folder, names = data / "mouse-3d", ("back", "mid", "side", "top")
    for name in names:
        run("import", project.root, folder / f"{name}.analysis.h5", "--video", name, "--fps", 30)
    run("cameras", project.root, "mouse", *names, "--calibration", folder / "calibration.toml")
    errors = draw(project, "reprojection", video="mouse").data
    assert list(errors.camera[~errors.used]) == ["side"]
    assert errors.median_px[errors.used].max() <= 10
    ours = sql.query(project, "select frame, keypoint as bodypart, x, y, z from keypoints where video = 'mouse'")
    both = pd.read_csv(folder / "points3d.csv").merge(ours.to_pandas(), on=["frame", "bodypart"])
    assert len(both) > 1700
    assert np.median(np.linalg.norm(both[["x_x", "y_x", "z_x"]] - both[["x_y", "y_y", "z_y"]].to_numpy(), axis=1)) < 5
