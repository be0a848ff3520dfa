"""Tracks with gaps, jitter, wild points and shared masks, against values that are known by hand."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter1d

from octron_engine.analysis.comparison import compare_table
from octron_engine.analysis.registry import analyse
from octron_engine.api import Study
from octron_engine.behaviour.detect import detect
from octron_engine.behaviour.settings import Measure, Recipe, Rule, Who
from octron_engine.core.geometry import rectangle
from octron_engine.models.protocol import Detection
from octron_engine.plots.registry import draw
from octron_engine.settings import LinkSettings
from octron_engine.tables import sql
from octron_engine.track.adopt import adopt
from octron_engine.track.link import link_video
from octron_engine.trajectories.loader import Trajectories
from octron_engine.video.absent import absent_video
from octron_engine.video.writer import write_video
from storage.errors import UserError
from storage.labels import Label
from storage.masks import union
from storage.project import Project
from storage.setups import update_setup
from tests.analysis.conftest import rows
from tests.analysis.degraded import FINE, LINGERING, ZONE, Faults, Walk, filmed, pose, rigid, store, walk
from tests.helpers import add_video, block, store_detections

T = np.arange(1800) / 30
PAIR = {"subject": Who(individual="a"), "partner": Who(individual="b")}


def measures(project, column="value", individual="a", video="a.mp4"):
    where = f"individual = '{individual}' and video = '{video}'"
    return dict(rows(project, f"select measure, {column} from measures where {where}"))


def lose(points, share, seed=0):
    points = np.array(points)
    points[1:-1][np.random.default_rng(seed).random(len(points) - 2) < share] = np.nan
    return points


def jitter(points, pixels, seed=0, together=False):
    shape = (len(points), 1, 2) if together else points.shape
    return points + np.random.default_rng(seed).normal(0, pixels, shape)


def with_masks(project, video, masks_at, stride=1):
    """`masks_at(frame)` gives masks by individual."""
    found = store_detections(
        project,
        video,
        [Label(name="fish")],
        lambda n: [Detection("fish", m, 0.9) for m in masks_at(n).values()],
        stride,
    )
    names = [name for frame in found.frames for name in masks_at(frame)]
    adopt(found, found.measures()["detection"].to_numpy(), pa.array(names), "known")


def contact(project, video, **rule):
    recipe = Recipe(measure=Measure(**PAIR, partner_point=rule.pop("point", "centroid")), rule=Rule(**rule))
    bouts = detect(project, video, recipe)
    return len(bouts), (np.diff(bouts) + 1).sum() / video.fps


def test_a_tenth_of_the_frames_missing_loses_no_rest_distance_or_contact(project):
    still, near = rigid(0 * T), rigid(np.where(T % 6 < 3, 40, 120))
    video = store(
        project, a=pose(lose(still, 0.1)), b=pose(lose(near, 0.1, 1)), c=pose(lose(rigid(30 * T + 500j), 0.1, 2))
    )
    found = measures(project)
    assert found["time immobile"] == pytest.approx(60)
    assert (found["time tracked"], found["time bridged"]) == pytest.approx((54, 6), abs=0.5)
    assert measures(project, individual="c")["distance"] == pytest.approx(1799, abs=0.5)
    assert contact(project, video, max_distance=80, min_frames=30) == (10, pytest.approx(30, abs=0.2))
    flagged = rows(project, "select count(*) from kinematics where interpolated and individual = 'a'")
    assert flagged == [(np.isnan(lose(still, 0.1)[:, 0, 0]).sum(),)]
    assert rows(project, "select count(*) from tracks where interpolated") == [(0,)]


def test_unseen_time_is_not_zero_and_too_little_seen_is_null(project):
    half, ghost = rigid(30 * T), rigid(30 * T + 300j)
    half[450:1350], ghost[10:] = np.nan, np.nan
    store(project, a=pose(half), ghost=pose(ghost))
    assert measures(project)["mean speed"] == pytest.approx(30)
    assert measures(project, "coverage")["distance"] == pytest.approx(0.5)
    seen = {name: value for name, value in measures(project, individual="ghost").items() if value is not None}
    assert seen == pytest.approx({"time tracked": 1 / 3})
    bins = rows(project, "select start_s, coverage from time_bins where measure = 'distance' and individual = 'a'")
    assert np.array(bins) == pytest.approx(np.array([(0, 1), (10, 0.5), (40, 0.5), (50, 1)]))


def test_an_animal_that_vanishes_in_a_shelter_and_comes_out_of_it_stayed_there(project):
    x = 30 * np.minimum(T, 60 - T)
    points = rigid(x)
    points[(T > 11) & (T < 49)] = np.nan
    video = store(project, a=pose(points))
    update_setup(project, video, zones=[{"name": "shelter", "outline": rectangle(300, -50, 400, 50)}])
    found = measures(project)
    assert (found["time in zone"], found["time in zone, inferred"]) == pytest.approx((40, 38), abs=0.1)
    assert (found["zone entries"], found["zone latency"]) == pytest.approx((1, 10), abs=0.05)
    assert found["distance"] == pytest.approx(660, abs=2) and found["time immobile"] == 0
    assert [measures(project, "coverage")[name] for name in ("time in zone", "distance")] == pytest.approx(
        [1, 22 / 60], abs=0.01
    )
    assert rows(project, "select count(*), count(x) from kinematics where inferred") == [(38 * 30 - 1, 0)]
    assert draw(project, "occupancy", videos=["a.mp4"], sigma=0).data.seconds.sum() == pytest.approx(22, abs=0.1)
    assert draw(project, "trajectories", video="a.mp4").data.x_px.notna().all()


@pytest.mark.parametrize("owner", [lambda frame: "a", lambda frame: "ab"[frame // 7 % 2]], ids=["kept", "traded"])
def test_animals_in_one_mask_are_both_there_in_contact_and_not_larger(project, tmp_path, owner):
    """Two bodies of 80 × 8 close in at 3 px a frame, are one mask from frame 150 to 449, and part again."""
    write_video(tmp_path / "a.mp4", np.zeros((600, 192, 128, 3), np.uint8), 30)
    video = add_video(project, tmp_path / "a.mp4")

    def masks_at(frame):
        gap = min(3 * max(150 - frame, frame - 449, 0), 150)
        masks = {"a": block(20, 10, 80, 8), "b": block(20, 18 + gap, 80, 8)}
        return masks if gap else {owner(frame): union(masks.values())}

    with_masks(project, video, masks_at)
    analyse(project, "posture")
    for name in "ab":
        found = measures(project, individual=name)
        assert (found["mean area"], found["time merged"], found["time tracked"]) == pytest.approx((640, 10, 20))
        assert found["body length"] == pytest.approx(80, abs=2)
    assert measures(project)["distance"] == 0
    assert measures(project, individual="b")["distance"] == pytest.approx(300, abs=7)
    # Edges are under 11 px apart for three frames on either side.
    assert contact(project, video, max_distance=11, min_frames=1, point="edge") == (1, pytest.approx(10.2))
    assert contact(project, video, max_distance=5, min_frames=1) == (1, pytest.approx(10))
    assert rows(project, "select count(*) from postures") == [(600,)]


def test_an_animal_that_is_lost_beside_another_is_not_taken_for_merged(project):
    video = absent_video(project, "a.mp4", 300, 30, (200, 200))
    with_masks(
        project, video, lambda n: {"a": block(20, 10, 80, 8)} | ({} if 30 < n < 270 else {"b": block(20, 20, 80, 8)})
    )
    assert measures(project)["time merged"] == 0
    assert contact(project, video, max_distance=5, min_frames=1) == (0, 0)


@pytest.mark.parametrize("together", [False, True])
def test_a_still_animal_on_a_border_travels_nowhere_and_enters_at_most_once(project, together):
    video = store(project, a=pose(jitter(rigid(0 * T, 40), 1, together=together)))
    update_setup(project, video, zones=[ZONE])
    found = measures(project)
    assert (found["distance"], found["time immobile"]) == pytest.approx((0, 60)) and found["zone entries"] <= 1
    assert rows(project, "select state, start_frame, stop_frame from bouts") == [("immobile", 0, 1799)]


def test_swaying_along_a_border_is_not_many_entries(project):
    video = store(project, a=pose(rigid(0.5 * np.sin(9 * T) + 40j * T)))
    update_setup(project, video, zones=[ZONE])
    assert measures(project)["zone entries"] <= 1


def test_one_keypoint_has_no_made_up_length_but_takes_a_threshold_in_mm(project):
    video = store(project, a=pose(jitter(np.full((1800, 1, 2), 100.0), 1)))
    assert (measures(project)["distance"], measures(project)["time immobile"]) == (0, None)
    assert rows(project, "from bouts") == [] and "threshold in mm/s" in draw(project, "measures", video="a.mp4").note
    update_setup(project, video, mm_per_px=0.5)
    analyse(project, "movement", settings={"immobile_mm_s": 2})
    assert measures(project)["time immobile"] == pytest.approx(60)


@pytest.mark.parametrize("kind", LINGERING)
@pytest.mark.parametrize("together", [False, True])
def test_jitter_that_lingers_from_frame_to_frame_is_no_movement(project, kind, together):
    """It walks at 60 px/s in the middle 20 s."""
    noise = LINGERING[kind](np.random.default_rng(0).normal(0, 1.2, (1800, 1 if together else 5, 2)))
    store(project, a=pose(rigid(60 * np.clip(T - 20, 0, 20)) + noise))
    store(project, "point", a=pose(300 + noise[:, :1]))
    assert (measures(project)["distance"], measures(project)["time immobile"]) == pytest.approx((1200, 40), rel=0.05)
    assert measures(project, video="point")["distance"] < 6


@pytest.mark.parametrize("fault", ["held for half a second", "now and then large"])
def test_jitter_that_is_held_or_has_heavy_tails_is_no_movement(project, fault):
    rng = np.random.default_rng(0)
    held = rng.normal(0, 1, (1800, 1, 2))[np.arange(1800) // 15]
    noise = held if "held" in fault else rng.standard_t(3, (1800, 1, 2)) / np.sqrt(3)
    store(project, a=pose(rigid(0 * T) + noise))
    store(project, "point", a=pose(300 + noise))
    assert measures(project)["time immobile"] == pytest.approx(60, rel=0.05)
    assert measures(project)["distance"] < 6 and measures(project, video="point")["distance"] < 6


def test_a_point_that_hops_about_a_well_between_slow_frames_is_not_taken_for_noise(project):
    hops = np.random.default_rng(0).uniform(0, 100, (600, 1, 2))
    store(project, fps=1, a=pose(hops))
    assert measures(project)["distance"] == pytest.approx(np.hypot(*np.diff(hops[:, 0], axis=0).T).sum(), rel=0.05)


@pytest.mark.parametrize("step", [1, 0.5, 0.1])
def test_a_still_point_whose_place_is_rounded_travels_nowhere(project, step):
    store(project, a=pose(step * np.round(jitter(np.full((1800, 1, 2), 700.0), 0.3 * step) / step)))
    assert measures(project)["distance"] < 1


def test_a_threshold_in_mm_gives_one_immobility_whether_or_not_the_body_has_a_length(project):
    """It rests for 30 s, and then sways by 1.5 mm at about 4 mm/s."""
    body = jitter(rigid(np.where(T < 30, 0, 1.5 * np.sin(4 * T))), 0.05, together=True)
    video = absent_video(project, "masks", 1800, 30, (200, 200))
    centre = body.mean(axis=1, keepdims=True)
    wide = 20 + np.round(10 * (centre[:, 0, 0] - centre[0, 0, 0])).astype(int)  # Each column moves it by 0.1 px.
    with_masks(project, video, lambda n: {"a": union([block(60, 50, 80, 10), block(50 + wide[n], 61, 10, 9)])})
    update_setup(project, video, mm_per_px=1)
    update_setup(project, store(project, a=pose(centre)), mm_per_px=1)
    analyse(project, "movement", settings={"immobile_mm_s": 1})
    for name in ("masks", "a.mp4"):
        assert measures(project, video=name)["time immobile"] == pytest.approx(30, abs=1)


@pytest.mark.parametrize("fault", ["unlikely", "missing", "missing for long", "sure but alone", "sure for a second"])
def test_a_faulty_tail_does_not_move_a_still_animal(project, fault):
    points, confidence = rigid(0 * T + 200), np.ones((1800, 5))
    bad = np.random.default_rng(0).random(1800) < 0.05
    bad = {
        "missing for long": (T > 20) & (T < 40),
        "sure but alone": np.arange(1800) % 20 == 7,
        "sure for a second": T % 20 > 19,
    }.get(fault, bad)
    points[bad, 4] = np.nan if "missing" in fault else points[bad, 4] + (30 if fault == "sure but alone" else 300)
    confidence[bad, 4] = 0.01 if fault == "unlikely" else 1
    store(project, a=pose(points, confidence))
    assert (measures(project)["distance"], measures(project)["time immobile"]) == pytest.approx((0, 60), abs=1e-3)


@pytest.mark.parametrize("speed", [0, 3, 60])
def test_corners_among_the_keypoints_are_landmarks_whether_or_not_the_animal_moves(project, speed):
    body = rigid(400 + 300j + 150 * np.exp(1j * speed * T / 150))
    corners = jitter(np.broadcast_to([(0, 0), (800, 0), (0, 600), (800, 600)], (1800, 4, 2)), 0.5)
    names = (*"abcde", "tl", "tr", "bl", "br")
    video = store(project, a=pose(np.hstack([body, corners]), names=names))
    assert measures(project)["distance"] == pytest.approx(speed * T[-1], rel=0.02)
    seen = Trajectories(project, video)
    assert list(seen.landmarks) == list(names[5:]) and seen.landmarks["br"] == pytest.approx((800, 600), abs=0.1)
    assert seen.rows.length[0] == pytest.approx(60, abs=1)


def test_the_fixed_head_of_a_tethered_animal_is_no_landmark(project):
    bent = 60 * np.linspace(0, 1, 5) * np.exp(1j * np.outer(np.sin(20 * T), np.linspace(0, 0.8, 5)))
    video = store(project, a=pose(jitter(np.stack([bent.real, bent.imag], axis=-1), 0.2)))
    assert Trajectories(project, video).landmarks == {}


def test_the_user_chooses_the_body_point_and_other_settings_stay(project):
    points = rigid(0 * T)
    points[:, 0, 1] += 10 * np.sin(np.pi * T)
    store(project, a=pose(points))
    analyse(project, "movement", settings={"bin_s": 20})
    analyse(project, "movement", settings={"body_point": "nose"})
    with pytest.raises(UserError, match=r"no body point snout. It has: .*nose"):
        analyse(project, "movement", settings={"body_point": "snout"})
    store(project, "later.mp4", a=pose(points))
    for video in ("a.mp4", "later.mp4"):
        assert measures(project, video=video)["distance"] == pytest.approx(1200, rel=0.005)
    assert rows(project, "select distinct start_s from time_bins order by 1") == [(0,), (20,), (40,)]


def test_videos_of_different_lengths_have_the_same_bins(project):
    for seconds in (400, 440):
        store(project, f"{seconds}", 5, a=pose(rigid(np.arange(5 * seconds))))
    assert rows(project, "select min(start_s) filter (start_s > 0) from time_bins group by video") == [(10,), (10,)]


@pytest.mark.parametrize("noise", [0, 0.5])
def test_a_zigzag_keeps_its_length_and_a_startle_its_peak_and_onset(project, noise):
    zigzag = 60 * T + 1j * 8 * np.abs(np.arange(1800) % 6 - 3)
    store(project, a=pose(jitter(rigid(zigzag), noise)))
    assert measures(project)["distance"] == pytest.approx(np.abs(np.diff(zigzag)).sum(), rel=0.02)
    time = np.arange(2000) / 200
    store(project, "startle", 200, a=pose(jitter(rigid(1200 * np.clip(time - 5, 0, 0.05)), noise)))
    time, speed = np.array(rows(project, "select time_s, speed_px_s from kinematics where video = 'startle'")).T
    assert speed.max() == pytest.approx(1200, rel=0.1) and time[np.argmax(speed > 120)] == pytest.approx(5, abs=0.011)
    assert [
        state for (state,) in rows(project, "select state from bouts where video = 'startle' order by start_s")
    ] == ["immobile", "moving", "immobile"]


def test_the_papers_speed_and_one_gaussian_are_still_choices(project):
    points = jitter(rigid(10 * np.sin(4 * np.pi * T)), 0.3, together=True)
    store(project, a=pose(points))
    analyse(project, "movement", settings={"method": "paper"})
    steps = np.hypot(*np.diff(points.mean(axis=1), axis=0).T)
    assert measures(project)["distance"] == pytest.approx(steps.sum(), rel=1e-3)
    speed = np.ravel(rows(project, "select speed_px_s from kinematics order by frame"))
    assert speed[20:-20] == pytest.approx(gaussian_filter1d(15 * (steps[1:] + steps[:-1]), 2)[19:-19], rel=0.01)
    analyse(project, "movement", settings={"method": "robust", "smoothing_s": 1 / 15})
    assert measures(project)["distance"] == pytest.approx(4800 * np.exp(-((4 * np.pi / 15) ** 2) / 2), rel=0.02)


def test_a_creeping_animal_keeps_its_distance_and_repeated_frames_are_no_rest(project):
    store(
        project,
        a=pose(jitter(rigid(100 * np.exp(1j * T / 50)), 0.5)),
        b=pose(rigid(30 * (np.arange(1800) // 3) / 10 + 500j)),
    )
    assert measures(project)["distance"] == pytest.approx(120, rel=0.05)
    assert measures(project, individual="b")["time immobile"] == 0


@pytest.mark.parametrize("skip", [0, 2, 5, 10])
@pytest.mark.parametrize("wiggle", [0, 4])
def test_skipping_frames_gives_the_same_path_or_none(project, skip, wiggle):
    video, frames = absent_video(project, "a.mp4", 300, 30, (700, 200)), np.arange(300)
    x, y = 2 * frames, wiggle * np.abs(frames % 12 - 6)
    with_masks(project, video, lambda n: {"a": block(int(x[n]), int(y[n]), 60, 20)}, skip + 1)
    distance = measures(project)["distance"]
    assert distance is None or distance == pytest.approx(np.hypot(np.diff(x), np.diff(y)).sum(), rel=0.03)
    assert distance is not None or (
        skip > 2 * (not wiggle) and "less skip" in draw(project, "measures", video="a.mp4").note
    )


FAULTS = st.builds(
    Faults, st.sampled_from([10, 15, 25, 30, 60, 100, 200]), st.floats(0, 0.15), st.floats(0, 0.025), st.floats(0, 0.05)
)


@settings(max_examples=20)
@given(st.integers(0, 2**32), FAULTS)
@example(1, Faults(10, 0.15, 0.025, 0.05))
@example(2, Faults(200, 0.15, 0.025, 0.05))
def test_degraded_tracks_give_the_true_measures(seed, faults):
    """Within 5%. An animal that never moves travels under a tenth of its length."""
    rng = np.random.default_rng(seed)
    path = walk(rng)
    seconds = np.arange(len(path.place)) / FINE
    apart = path.length * (1.5 + np.sin(2 * np.pi * seconds / rng.uniform(6, 15) + rng.uniform(0, 6)))
    partner = Walk(path.length, path.place + 1j * apart, path.heading, path.still)
    sitter = Walk(path.length, 0 * path.place + 3000, 0 * path.heading, path.still)
    with tempfile.TemporaryDirectory() as folder:
        project = Project.create(Path(folder))
        poses = {name: filmed(rng, own, faults) for name, own in (("a", path), ("b", partner), ("c", sitter))}
        update_setup(project, video := store(project, fps=faults.fps, **poses), zones=[ZONE])
        found, still = measures(project), measures(project, individual="c")
        assert {name: found[name] for name in path.measures} == pytest.approx(path.measures, rel=0.05)
        assert still["distance"] < path.length / 10 and still["time immobile"] == pytest.approx(60, rel=0.05)
        touching = contact(project, video, max_distance=1.5 * path.length, min_frames=round(faults.fps / 2))[1]
        assert touching == pytest.approx((apart < 1.5 * path.length).sum() / FINE, rel=0.05)


def test_immobility_agrees_with_peoples_freezing_labels(data, tmp_path):
    study = Study(tmp_path / "study")
    study.import_(data / "behaviour/freezing.csv", "mouse", fps=30)
    frozen = pd.read_csv(data / "behaviour/freezing_labels.csv").query("freezing > 0").frame
    found = study.sql("select frame from kinematics where immobile").frame
    assert 2 * frozen.isin(found).sum() / (len(frozen) + len(found)) >= 0.85


def test_a_median_filtered_file_has_nearly_the_measures_of_the_raw_one(data, tmp_path):
    study, raw = Study(tmp_path / "study"), data / "behaviour/freezing.csv"
    table = pd.read_csv(raw, header=[0, 1, 2], index_col=0)
    table.rolling(5, center=True, min_periods=1).median().to_csv(tmp_path / "filtered.csv")
    study.import_(raw, "raw", fps=30)
    study.import_(tmp_path / "filtered.csv", "filtered", fps=30)
    wanted, found = (measures(study.project, individual="individual_0", video=name) for name in ("raw", "filtered"))
    assert found["distance"] == pytest.approx(wanted["distance"], rel=0.05)
    assert found["time immobile"] == pytest.approx(wanted["time immobile"], rel=0.12)


def test_the_corners_of_a_real_arena_change_no_measure(data, tmp_path):
    study, corners = Study(tmp_path / "study"), ["tl", "tr", "bl", "br", "centre"]
    table = pd.read_csv(data / "behaviour/rearing38.csv", header=[0, 1, 2], index_col=0)
    table.drop(columns=corners, level=1).to_csv(tmp_path / "bare.csv")
    study.import_(data / "behaviour/rearing38.csv", "with", fps=25)
    study.import_(tmp_path / "bare.csv", "without", fps=25)
    found = measures(study.project, individual="individual_0", video="with")
    assert found == pytest.approx(measures(study.project, individual="individual_0", video="without"))
    assert found["distance"] == pytest.approx(4956, rel=0.03)


def test_groups_that_differ_only_in_their_faults_differ_no_more_often_than_chance(project):
    """Each of 60 walks is filmed well and badly. A study draws eight different walks for each group."""
    rng = np.random.default_rng(0)
    walks = [walk(rng) for _ in range(60)]
    for name, faults in (("good", Faults(60)), ("bad", Faults(10, 0.15, 0.025, 0.05))):
        poses = {f"{number:02d}": filmed(rng, path, faults) for number, path in enumerate(walks)}
        update_setup(project, store(project, name, faults.fps, **poses), zones=[ZONE])
    table = sql.query(
        project, 'select video as "group", individual as video, * exclude (video), 60 as trial_s from measures'
    ).to_pandas()
    for measure in ("distance", "time immobile", "time in zone", "zone entries"):
        good, bad = (
            table[(table.measure == measure) & (table.group == name)].sort_values("video") for name in ("good", "bad")
        )
        draws = (rng.permutation(len(walks)) for _ in range(500))
        tables = (pd.concat([good.iloc[order[:8]], bad.iloc[order[8:16]]]) for order in draws)
        assert np.mean([(compare_table(study, measure).p or 1) < 0.05 for study in tables]) <= 0.08, measure


def test_a_still_body_whose_head_turns_is_no_landmark(project):
    points = rigid(0 * T)
    head = 15 * np.exp(1j * np.outer(1.2 * np.sin(T), [1, 1, 1])) * np.array([1.6, 1 + 0.4j, 1 - 0.4j])
    points[:, :3] = np.stack([head.real, head.imag], axis=-1)
    assert Trajectories(project, store(project, a=pose(jitter(points, 0.2)))).landmarks == {}


def test_a_moving_pair_in_one_mask_is_followed_through_the_real_tracker(project, video):
    def masks(frame):
        gap = 2 * max(20 - frame, frame - 39, 0)
        pair = [block(3 * frame, 60 - gap, 60, 8), block(3 * frame, 68 + gap, 60, 8)]
        return [Detection("fish", mask, 0.9) for mask in (pair if gap else [union(pair)])]

    link_video(store_detections(project, video, [Label(name="fish")], masks), LinkSettings(animals=2, tracker="motion"))
    query = "select count(*), count(*) filter (merged), avg(area) from kinematics group by individual"
    assert rows(project, query) == [(60, 20, 480)] * 2
