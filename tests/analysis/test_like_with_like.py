"""Studies in which the right comparison is known, from the tracks to the result."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from octron_engine.analysis.registry import analyse
from octron_engine.exchange.imports import import_path
from octron_engine.multiview.reconstruct import camera_group, reconstruct
from octron_engine.plots.registry import draw
from octron_engine.tables import measured
from octron_engine.tables.compare import compare
from octron_engine.track.adopt import store_poses
from octron_engine.video.absent import absent_video
from octron_engine.video.writer import write_video
from storage.errors import UserError
from storage.keypoints import Pose
from storage.project import Project
from storage.setups import Zone, update_setup
from storage.videos import find_video, list_videos
from tests.analysis.conftest import track_blocks
from tests.cameras import rigs
from tests.helpers import add_video

FPS, SPEEDS = 10, (29, 30, 31)
BEYOND = Zone(name="far", outline=((700, 0), (5000, 0), (5000, 500), (700, 500)))


def walk(speed, seconds=60, unseen=slice(0), kind="fish", y=100, zoom=1):
    """An animal of 40 px that goes right from x = 100."""
    x = 100 + speed * np.arange(seconds * FPS) / FPS
    points = np.stack([np.stack([x + along, 0 * x + y, np.nan * x], axis=1) for along in (20, -20)], axis=1) * zoom
    points[unseen] = np.nan
    return Pose(kind, ("head", "tail"), points, np.ones(points.shape[:2]))


def record(project, name, group, size=(4000, 600), **poses):
    video = absent_video(project, name, max(len(pose.points) for pose in poses.values()), FPS, size)
    store_poses(project, video, poses, "test")
    update_setup(project, video, metadata={"group": group}, zones=[BEYOND])
    return video


def study(project, second, **more):
    for speed in SPEEDS:
        record(project, f"a{speed}", "a", fish_1=walk(speed))
        record(project, f"b{speed}", "b", **second(speed), **more)


def import_walk(project, tmp_path, name, group, pose, individual="individual_0", parts=2):
    rows = [
        (frame, individual, part, *pose.points[frame, at, :2])
        for frame in range(len(pose.points))
        for at, part in enumerate(pose.names[:parts])
    ]
    pd.DataFrame(rows, columns=["frame", "individual", "bodypart", "x", "y"]).to_csv(
        tmp_path / f"{name}.csv", index=False
    )
    import_path(project, tmp_path / f"{name}.csv", fps=FPS)
    update_setup(project, find_video(project, name), metadata={"group": group})


@pytest.mark.parametrize(
    ("second", "seconds", "said"),
    [
        (lambda speed: {"fish_1": walk(speed, 50)}, 50, "common window, the first 50 s"),
        (lambda speed: {"fish_1": walk(speed, unseen=slice(540, 600))}, 60, "rates"),
        (lambda speed: {"fish_1": walk(speed), "fish_2": walk(0, unseen=slice(10, 600), y=300)}, 60, "3 of 9 tracks"),
    ],
    ids=["shorter", "a tenth lost", "a ghost"],
)
def test_equal_groups_do_not_differ(project, second, seconds, said):
    study(project, second)
    result = compare(project, "distance", "group")
    assert result.replicates.value.tolist() == pytest.approx([speed * seconds for speed in SPEEDS] * 2, rel=0.005)
    assert result.p > 0.9 and said in result.verdict and not result.left_out


def test_a_group_added_after_a_setting_changed_is_measured_alike(project):
    for group in "ab":
        for speed in (10, 30, 80):
            record(project, f"{group}{speed}", group, fish_1=walk(speed, 20))
        if group == "a":
            analyse(project, "movement", settings={"immobile_speed": 1})
    result = compare(project, "time immobile", "group")
    assert result.replicates.value.tolist() == pytest.approx([20, 20, 0] * 2, abs=0.2) and result.p == pytest.approx(1)


def test_unscaled_pictures_of_different_sizes_are_not_tested(project):
    study(project, lambda speed: {"fish_1": walk(speed, zoom=1.5)}, size=(6000, 900))
    result = compare(project, "distance", "group")
    assert result.p is None and "6000 × 900" in result.verdict
    for video in list_videos(project):
        update_setup(project, video, mm_per_px=4000 / video.width)
    assert compare(project, "distance", "group").p > 0.9


@pytest.mark.parametrize("parts", [1, 2])
def test_imported_tracks_show_their_resolution(project, tmp_path, parts):
    for zoom in (1, 1.5):
        for speed in SPEEDS:
            import_walk(project, tmp_path, f"b{speed}", "b", walk(speed, 5, zoom=zoom), parts=parts)
            if zoom == 1:
                import_walk(project, tmp_path, f"a{speed}", "a", walk(speed, 5), parts=parts)
        result = compare(project, "distance", "group")
        assert result.p == pytest.approx(1) if zoom == 1 else "may differ in size" in result.verdict


def test_latency_counts_the_animals_that_never_enter(project):
    for name, speed in {"a0": 30, "a1": 30, "a2": 30, "b0": 60, "b1": 5, "b2": 5}.items():
        record(project, name, name[0], fish_1=walk(speed), fish_2=walk(0, unseen=slice(10, 600), y=300))
    result = compare(project, "zone latency: far", "group")
    assert result.replicates.value.tolist() == pytest.approx([20, 20, 20, 10, 60, 60], abs=0.3)
    assert "Log-rank" in result.verdict and result.effect == pytest.approx(130 / 3 - 20, abs=0.3)
    assert draw(project, "groups", measure="zone latency: far", by="group").data.censored.sum() == 2


def test_the_views_of_a_trial_and_its_3d_are_one_replicate(project):
    for seed, group in enumerate("ab"):
        fish = 1000 * rigs.swim(np.arange(60) / 20, 1, seed) + 250
        for view, axes in (("top", [0, 1]), ("front", [0, 2])):
            update_setup(project, rigs.store(project, f"{view} {group}", fish[..., axes], ["fish_1"]), mm_per_px=1.0)
        views = [{"video": f"{view} {group}"} for view in ("top", "front")]
        reconstruct(project, camera_group(name=f"trial {group}", views=views))
    for video in list_videos(project):
        update_setup(project, video, metadata={"group": video.name[-1]})
    result = compare(project, "distance", "group")
    assert result.animals.video.tolist() == ["trial a", "trial b"] and "a: 1, b: 1" in result.verdict
    assert len(result.left_out) == 4
    update_setup(project, find_video(project, "top b"), mm_per_px=1.1)
    result = compare(project, "distance", "group")
    assert result.animals.video.tolist() == ["top a", "top b"] and "made again" in result.left_out["trial b"]


@pytest.mark.parametrize(("names", "count"), [(("Pinky", "Brain"), 1), (("individual_0",) * 2, 4)])
def test_one_imported_mouse_in_four_videos_is_one_replicate(project, tmp_path, names, count):
    for group, name, speed in zip("ab", names, (20, 40), strict=True):
        for day in range(4):
            import_walk(project, tmp_path, f"{group}{day}", group, walk(speed + day, 3), name)
    result = compare(project, "distance", "group")
    assert f"a: {count}, b: {count}" in result.verdict and names[0] in result.verdict
    assert (result.p is None) == (count == 1)


@pytest.mark.parametrize("kinds", [("cleaner", "client"), ("animal", "animal")], ids=["labels", "imported roles"])
def test_cleaner_and_client_are_not_averaged(project, kinds):
    names = ("cleaner", "client") if kinds[0] == "animal" else ("cleaner_1", "client_1")
    for group, change in (("a", 0), ("b", 10)):
        for speed in SPEEDS:
            pair = walk(speed + change, 5, kind=kinds[0]), walk(speed - change, 5, kind=kinds[1], y=300)
            record(project, f"{group}{speed}", group, **dict(zip(names, pair, strict=True)))
    result = compare(project, "mean speed", "group")
    found = {kind: own.difference for kind, own in result.kinds.items()}
    assert result.p is None and found == pytest.approx({"cleaner": 10, "client": -10}, rel=0.01)
    assert len(draw(project, "groups", measure="mean speed", by="group").figure.layout.xaxis.ticktext) == 4


def test_every_recording_is_used_or_named(project):
    study(project, lambda speed: {"fish_1": walk(speed)})
    update_setup(project, find_video(project, "a29"), metadata={"group": ""})
    update_setup(project, find_video(project, "a29"), metadata={"Group": "A "})
    update_setup(project, record(project, "no zone", "a", fish_1=walk(30)), zones=[])
    record(project, "no group", "", fish_1=walk(30))
    record(project, "glimpse", "a", fish_1=walk(30, unseen=slice(10, 600)))
    absent_video(project, "untracked", 10, FPS)
    result = compare(project, "time in zone: far", "group")
    assert result.left_out.keys() == {"no zone", "no group", "glimpse", "untracked"} and "a: 3, b: 3" in result.verdict
    assert all(name in result.verdict for name in result.left_out)


def test_an_analysis_that_is_out_of_date_is_run_or_else_named(project, pair, tmp_path, monkeypatch):
    for n in range(6):
        write_video(tmp_path / f"{n}.mp4", [pair.frame(n)[0]] * 11, 30)
        track_blocks(project, video := add_video(project, tmp_path / f"{n}.mp4"), lambda frame: [(frame, 50)])
        update_setup(project, video, metadata={"group": "ab"[n // 3]}, mm_per_px=1.0)
    analyse(project, "posture")
    length = compare(project, "body length", "group").animals.value.iloc[0]
    scales = [1, 1, 4, 2, 2, 3]
    for video, scale in zip(list_videos(project), scales, strict=True):
        update_setup(project, video, mm_per_px=scale)
    for video in list_videos(project)[:2]:
        update_setup(project, video, stop_s=0.35)
    with pytest.raises(UserError, match=r"2\.mp4.*out of date"):
        draw(project, "groups", measure="body length", by="group")

    def all_but_one(project, name, videos, **more):
        if any(video.name == "0.mp4" for video in videos) and name == "posture":
            raise PermissionError(13, "Permission denied")
        analyse(project, name, videos, **more)

    stages = []
    with monkeypatch.context() as patch:
        patch.setattr(measured, "analyse", all_but_one)
        result = compare(project, "body length", "group", progress=lambda stage, *_: stages.append(stage))
    assert result.left_out == {"0.mp4": "its posture analysis could not be run: Permission denied"}
    assert "Analysing posture" in stages
    result = compare(project, "body length", "group")
    assert result.replicates.value.tolist() == pytest.approx(length * np.array(scales))
    assert result.p == pytest.approx(stats.ttest_ind(scales[:3], scales[3:], equal_var=False).pvalue, rel=1e-4)


@pytest.mark.parametrize("measure", ["distance", "body length"])
def test_measures_of_release_0_2_are_worked_out_again(tmp_path, measure):
    shutil.unpack_archive(Path(__file__).parents[1] / "format1" / "analysed.zip", tmp_path)
    project = Project.open(tmp_path)
    update_setup(project, find_video(project, "pair.mp4"), metadata={"batch": "a"})
    animals = compare(project, measure, "batch").animals
    assert len(animals) == 2 and animals.coverage.gt(0.5).all()
