import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from octron_engine.analysis.alignment import align, boundary_from_label
from octron_engine.analysis.registry import analyse
from octron_engine.analysis.settings import MovementSettings
from octron_engine.core.geometry import circle, rectangle
from octron_engine.core.shapes import polygon
from octron_engine.exchange.setups import import_setups
from octron_engine.models.protocol import Detection
from octron_engine.plots.registry import draw
from octron_engine.settings import LinkSettings
from octron_engine.track.link import link_video
from octron_engine.track.review.proofread import Proofreader
from octron_engine.trajectories import kinematics
from octron_engine.video.writer import write_timed_video, write_video
from octron_engine.workflows.simulate.recording import Recording
from octron_engine.workflows.simulate.scene import Scene
from storage.errors import UserError
from storage.labels import Label
from storage.setups import read_setup, update_setup
from tests.analysis.conftest import rows, track_blocks
from tests.helpers import add_video, annotate_truth, simulated, store_detections


def measures(project, individual="fish_1"):
    return dict(
        rows(project, f"select concat_ws(' ', measure, detail), value from measures where individual = '{individual}'")
    )


@given(st.lists(st.tuples(st.floats(0.01, 0.2), st.booleans()), min_size=1, max_size=40), st.floats(0, 5))
def test_a_straight_line_is_recovered_at_any_timestamps_and_nothing_reaches_across_a_gap(intervals, sigma):
    time, stretch = np.cumsum(intervals, axis=0).T
    values = (7 * time * (stretch + 1) + 1000 * stretch)[:, None]
    smooth, slope = kinematics.local_line(time, values, stretch, sigma)
    alone = np.bincount(stretch.astype(int))[stretch.astype(int)] == 1
    assert smooth == pytest.approx(values, abs=1e-4)
    assert slope[:, 0] == pytest.approx(np.where(alone, np.nan, 7 * (stretch + 1)), rel=1e-4, nan_ok=True)


def test_measures_worked_by_hand(walkers, video):
    update_setup(walkers, video, mm_per_px=0.5, zones=[{"name": "middle", "outline": rectangle(50, 0, 110, 255)}])
    expected = {
        "distance": (19 + 29) * 1.5,
        "mean speed": 45,
        "time tracked": 50 / 30,
        "time immobile": 0,
        "mean area": 25,
    }
    expected |= {
        "time in zone middle": 20 / 30,
        "time in zone, inferred middle": 10 / 30,
        "zone entries middle": 1,
        "zone latency middle": 16 / 30,
    }
    assert {name: measures(walkers)[name] for name in expected} == pytest.approx(expected, rel=1e-4)
    still = measures(walkers, "fish_2")
    assert (still["time immobile"], still["zone entries middle"], still["zone latency middle"]) == (
        pytest.approx(2),
        0,
        None,
    )
    assert rows(walkers, "select nearest_mm, course_deg from kinematics where frame = 0 and individual = 'fish_1'") == [
        (50, 0)
    ]
    assert rows(walkers, "select distinct unit from measures where measure = 'distance'") == [("mm",)]


def test_the_window_bins_and_edits_reach_every_figure(walkers, video):
    update_setup(walkers, video, start_s=1, stop_s=1.8, stimuli=[{"name": "tap", "time_s": 1.5}])
    analyse(walkers, "movement", settings=MovementSettings(bin_s=0.5))
    tracked = draw(walkers, "time_bins", video=video.name, measure="time tracked", individuals=["fish_1"]).data
    assert tracked[["start_s", "value"]].to_numpy() == pytest.approx(np.array([[1, 0.5], [1.5, 0.3]]))
    assert draw(walkers, "occupancy", videos=[video.name]).data.seconds.sum() == pytest.approx(1.6)
    assert rows(walkers, "select round(sum(seconds), 4) from occupancy") == [(1.6,)]
    around = draw(walkers, "around_stimuli", video=video.name, stimulus="tap", individuals=["fish_1"]).data
    assert around.offset_s.min() == pytest.approx(-0.5, abs=0.02) and around.value.to_numpy() == pytest.approx(90)
    Proofreader(walkers, video).swap("fish_1", "fish_2", 42)
    assert measures(walkers)["distance"] == pytest.approx(11 * 3), "the leap to the other animal is not movement"


@pytest.mark.parametrize("colour_by", ["individual", "time", "speed", "heading", "curvature"])
def test_no_trajectory_is_drawn_across_a_gap(walkers, video, colour_by):
    figure = draw(
        walkers, "trajectories", video=video.name, colour_by=colour_by, width_by="speed", individuals=["fish_1"]
    ).figure
    moves = np.concatenate([np.diff(np.array(trace.x, float)) for trace in figure.data if trace.mode == "lines"])
    assert np.nansum(moves) == pytest.approx(48 * 3) and np.nanmax(moves) == pytest.approx(3)


def test_a_dart_is_movement_but_a_flicker_to_debris_is_not(project, video):
    track_blocks(project, video, lambda n: [(200, 200) if n == 10 else (20 if n < 40 else 120, 50)], tracker="single")
    assert measures(project)["distance"] == pytest.approx(100, rel=0.01)


@pytest.mark.parametrize("frames", [0, 1, 3])
def test_hardly_any_data_gives_empty_results_or_a_message(project, video, frames):
    track_blocks(project, video, lambda n: [(3 * n, 50)] * (n < frames), tracker="single")
    for name in ("movement", "occupancy", "posture"):
        analyse(project, name)
    assert rows(project, "select count(*) from kinematics join postures using (frame)") == [(frames,)]
    for figure, more in (
        ("trajectories", {"colour_by": "speed"}),
        ("measures", {}),
        ("spectra", {}),
        ("midlines", {"time_s": 0}),
    ):
        assert len(draw(project, figure, video=video.name, **more).data) <= 33
    assert draw(project, "occupancy", videos=[video.name]).data.seconds.sum() == pytest.approx(frames / 30)
    for name in ("shape", "pattern"):
        with pytest.raises(UserError):
            analyse(project, name)


def test_a_history_window_fades_with_age(walkers, video):
    chart = draw(walkers, "trajectories", video=video.name, individuals=["fish_1"], stop_s=1.9, history_s=0.5)
    lines = sorted((trace for trace in chart.figure.data if trace.opacity), key=lambda trace: trace.x[0])
    assert (chart.data.frame.min(), chart.data.frame.max()) == (42, 57)
    assert [trace.opacity for trace in lines] == [0.2, 0.4, 0.6, 0.8, 1]


def test_speed_uses_true_timestamps_and_frame_skipping_loses_no_time(project, pair, tmp_path):
    ticks = np.cumsum([0, *np.random.default_rng(0).choice([1, 2, 3], 39)])
    write_timed_video(tmp_path / "uneven.mp4", [(tick / 50, pair.frame(0)[0]) for tick in ticks], 25)
    video = add_video(project, tmp_path / "uneven.mp4")
    track_blocks(project, video, lambda n: [(2 * ticks[n], 50)], stride=2)
    assert rows(project, "select distinct round(speed_px_s, 2) from kinematics") == [(100,)]
    assert measures(project)["time tracked"] == pytest.approx(video.duration_s)


def test_the_simulators_distance_zone_time_and_heading_come_back(project):
    recording = Recording(Scene(animals=2, frames=300, size=320, length=48, seed=4))
    segmentation, _ = simulated(project, recording)
    video = segmentation.video
    annotate_truth(project, video, recording, [0])
    link_video(segmentation, LinkSettings(animals=2, tracker="motion"))
    update_setup(project, video, zones=[{"name": "left", "outline": rectangle(0, 0, 160, 320)}])
    moves = recording.moves
    middle = moves.x + 1j * moves.y + 0.1 * 48 * np.exp(1j * moves.heading)  # Midway between the parts' centroids.
    for number, name in enumerate(recording.names):
        found = measures(project, name)
        assert found["distance"] == pytest.approx(np.abs(np.diff(middle[:, number])).sum(), rel=0.05)
        assert found["time in zone left"] == pytest.approx(np.count_nonzero(middle[:, number].real < 160) / 30, abs=0.1)
        frames, heading = np.array(
            rows(project, f"select frame, heading_deg from kinematics where individual = '{name}' and not interpolated")
        ).T
        error = np.angle(np.exp(1j * (np.radians(heading) - moves.heading[frames.astype(int), number])), deg=True)
        assert np.median(np.abs(error)) < 6


def test_turned_and_rescaled_arenas_pool_into_the_same_bins(project, video, pair, tmp_path):
    write_video(tmp_path / "other.mp4", [pair.frame(1)[0]] * 30, 30)
    other = add_video(project, tmp_path / "other.mp4")
    track_blocks(project, video, lambda n: [(174, 124)])
    track_blocks(project, other, lambda n: [(96, 121)])
    with pytest.raises(UserError, match="has no arena"):
        draw(project, "occupancy", videos=[video.name, other.name])
    update_setup(project, video, mm_per_px=2, landmarks=[(228.5, 128.5), (128.5, 228.5), (28.5, 128.5)])
    update_setup(project, other, landmarks=[(100.5, 150.5), (50.5, 100.5), (100.5, 50.5)])
    assert align(project, [video, other]).boundary.radius == pytest.approx(100)
    ((x, y, seconds),) = draw(project, "occupancy", videos=[video.name, other.name]).data.to_numpy()
    assert (x, y, seconds) == (pytest.approx(2 * 178.5, abs=4.5), pytest.approx(2 * 128.5, abs=4.5), pytest.approx(3))
    paths = draw(project, "trajectories", video=video.name, pool_with=[other.name]).data
    assert paths.groupby("video")[["x_mm", "y_mm"]].mean().to_numpy() == pytest.approx(np.array([[357, 257]] * 2))


def test_the_arena_comes_from_a_ground_label_even_if_the_picture_cuts_it(project, video):
    ground = polygon(np.array(circle(100, 140, 130)), 256, 256)
    link_video(
        store_detections(
            project, video, [Label(name="sand", role="scenery")], lambda n: [Detection("sand", ground, 0.9)]
        )
    )
    assert list(boundary_from_label(project, video, "sand").model_dump().values()) == pytest.approx(
        [100, 140, 130], abs=1.2
    )


def test_a_metadata_table_is_taken_whole_or_not_at_all(project, video, tmp_path):
    (tmp_path / "m.csv").write_text("Video;Group;mm per px\nPAIR;NA;0,25\n")
    import_setups(project, tmp_path / "m.csv")
    assert rows(project, 'select "group", mm_per_px from videos') == [("NA", 0.25)]
    for text, message in (
        ("video,group\npair.mp4,x\nnope.mp4,y\n", "line 3"),
        ("video,fps\npair.mp4,3\n", "cannot be called fps"),
    ):
        (tmp_path / "m.csv").write_text(text)
        with pytest.raises(UserError, match=message):
            import_setups(project, tmp_path / "m.csv")
    assert read_setup(project, video).metadata == {"group": "NA"}
