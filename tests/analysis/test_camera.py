"""A camera that moves: it is noticed, and movement is measured against the background or withheld."""

import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest

from octron_engine.analysis.registry import analyse
from octron_engine.behaviour.distances import animals_of
from octron_engine.behaviour.features import features
from octron_engine.behaviour.settings import Measure, Who
from octron_engine.core.geometry import rectangle
from octron_engine.exchange.bundle import write_bundle
from octron_engine.exchange.report import report_html
from octron_engine.models.protocol import Detection
from octron_engine.plots.registry import draw
from octron_engine.settings import LinkSettings
from octron_engine.tables import sql
from octron_engine.tables.compare import compare
from octron_engine.track.adopt import store_poses
from octron_engine.track.link import link_video
from octron_engine.trajectories.camera import camera_of
from octron_engine.video.reader import VideoReader
from octron_engine.video.writer import write_video
from octron_engine.workflows.simulate.recording import Recording
from octron_engine.workflows.simulate.scene import Scene, View
from storage import lake
from storage.errors import UserError
from storage.labels import Label
from storage.masks import Mask
from storage.project import Project
from storage.setups import update_setup
from storage.videos import locate
from tests.analysis.degraded import pose
from tests.helpers import add_video, block, cli, omissions, store_detections

SCENE = Scene(animals=1, frames=120, size=288, length=44, parts=False, textured=True, seed=2)
ANIMAL = [Label(name="squid")]


def tracked(project, recording, name="a.mp4", changed=lambda frame, picture: picture):
    """The recording, as `changed` leaves its pictures, tracked by its exact masks."""
    frames = [recording.frame(number) for number in range(recording.scene.frames)]
    write_video(project.root / name, (changed(n, picture) for n, (picture, _) in enumerate(frames)), 30)
    return with_masks(project, project.root / name, lambda n: frames[n][1].values(), recording.scene.count)


def with_masks(project, path, masks_at, animals=1):
    video = add_video(project, path)
    found = store_detections(project, video, ANIMAL, lambda n: [Detection("squid", m, 0.9) for m in masks_at(n) if m])
    link_video(found, LinkSettings(animals=animals, tracker="motion"))
    return video


def measures(project, video):
    query = "select concat_ws(' ', measure, detail), value from measures where video = ?"
    return dict(zip(*sql.query(project, query, [video.name]).to_pydict().values(), strict=True))


def column(project, video, name, table="kinematics"):
    query = f"select {name} from {table} where video = ? order by frame"
    return sql.query(project, query, [video.name]).column(0).to_numpy()


def shifted(scene, offsets):
    return Recording(scene, View(np.asarray(offsets, complex), np.ones(scene.frames, complex)))


def other_ground(frame):
    return np.roll(Recording(replace(SCENE, seed=9, frames=1, animals=0)).frame(0)[0], frame, axis=1)


@pytest.mark.parametrize(
    "camera",
    [{"pan": 40, "pan_s": 4}, {"shake": 2.0}, {"follows": True, "roll": 50, "zoom": 1.5}],
    ids=str,
)
def test_measures_are_those_on_the_ground_however_the_camera_moves(project, camera):
    recording = Recording(replace(SCENE, **camera))
    video, steady = tracked(project, recording), tracked(project, Recording(SCENE), "steady.mp4")
    truth = recording.moves.x[:, 0] + 1j * recording.moves.y[:, 0]
    middle = float(np.median(truth.real))
    for each in (video, steady):
        update_setup(project, each, mm_per_px=0.5, zones=[{"name": "left", "outline": rectangle(-99, 0, middle, 288)}])
    assert "a.mp4 moves, so places and movement are measured against the background" in str(analyse(project, "posture"))
    found, fixed = measures(project, video), measures(project, steady)
    assert found["distance"] == pytest.approx(0.5 * np.abs(np.diff(truth)).sum(), rel=0.03)
    assert np.abs(column(project, video, "x") + 1j * column(project, video, "y") - truth).max() < 2.5
    assert found["time in zone left"] == pytest.approx(2, abs=0.1)
    for measure in ("mean area", "body length"):
        assert found[measure] == pytest.approx(fixed[measure], rel=0.04), measure
    headings = [column(project, each, "heading_deg", "postures") for each in (video, steady)]
    assert np.median(np.abs((headings[0] - headings[1] + 180) % 360 - 180)) < 4
    stored = column(project, video, "x", "tracks") + 1j * column(project, video, "y", "tracks")
    assert np.abs(stored - recording.view.in_picture(np.arange(120), truth)).max() < 3.5
    assert sql.query(project, "select state from camera_motion order by video")[0].to_pylist() == ["followed", "fixed"]


def test_a_still_animal_under_a_panning_camera_travels_nothing_by_its_masks_or_its_keypoints(project):
    recording = Recording(replace(SCENE, speed=0, scan_hz=0, pan=60, pan_s=4, textured=False))
    recording.moves.heading[:] = 1
    video = tracked(project, recording)
    for by_keypoints in (False, True):
        if by_keypoints:
            points = [list(recording.keypoints(frame, 0).values()) for frame in range(120)]
            store_poses(project, video, {"a": pose(points, names=tuple("abcd"))}, "known")
        found = measures(project, video)
        assert found["distance"] < 2 and found["time immobile"] == pytest.approx(4, abs=0.1)
        assert sql.query(project, "select sum(seconds) from occupancy")[0][0].as_py() == pytest.approx(4)


def test_figures_lie_on_the_background(project):
    recording = Recording(replace(SCENE, follows=True, speed=2.5))
    video = tracked(project, recording)
    paths, outlines = (draw(project, name, video=video.name) for name in ("trajectories", "outlines"))
    assert "against the background" in paths.note
    assert paths.data.x_px.to_numpy() == pytest.approx(recording.moves.x[:, 0], abs=2.5)
    centres = outlines.data.groupby("frame").x_px.mean()
    assert centres.to_numpy() == pytest.approx(recording.moves.x[centres.index.astype(int), 0], abs=4)
    (image,), offsets = paths.figure.layout.images, recording.view.offset.real
    assert (image.x, image.sizex) == pytest.approx((offsets.min() - 0.5, np.ptp(offsets) + 288), abs=1.5)


@pytest.mark.parametrize("kind", ["nudge", "out and back"])
def test_a_moment_of_movement_in_a_long_recording_is_found_without_reading_it_all(project, kind):
    scene, frames = replace(SCENE, frames=900, size=160, length=24, speed=0.5), np.arange(900)
    offsets = 5 * (frames > 520) if kind == "nudge" else 25 * np.sin(np.clip((frames - 500) / 16, 0, 1) * np.pi)
    recording = shifted(scene, offsets)
    video = tracked(project, recording)
    assert np.abs(column(project, video, "x") - recording.moves.x[:, 0]).max() < 1.5
    assert len(lake.read(lake.part(project, "camera_path", video))) < 300


def test_flicker_ripples_a_hand_darkness_and_a_crowd_are_no_movement_of_the_camera(project, monkeypatch):
    rows, columns = np.mgrid[:288, :288].astype(np.float32)

    def disturbed(frame, picture):
        wave = 2.5 * (np.hypot(rows - 144, columns - 144) < 130).astype(np.float32)
        across, down = wave * np.sin(rows / 9 + frame), wave * np.cos(columns / 11 + 0.7 * frame)
        picture = cv2.remap(picture, columns + across, rows + down, cv2.INTER_LINEAR)
        if 30 < frame < 60:
            picture[:170, : 6 * (frame - 30)] = other_ground(6 * frame)[:170, : 6 * (frame - 30)]
        light = 0.01 if 80 < frame < 100 else 0.75 + 0.25 * np.sin(2 * frame + rows[..., None] / 40)
        return (picture * light).astype(np.uint8)

    video = tracked(project, Recording(replace(SCENE, animals=12, length=30)), changed=disturbed)
    read, original = [], VideoReader.read
    monkeypatch.setattr(VideoReader, "read", lambda self, *given: read.append(given) or original(self, *given))
    assert [camera_of(project, video).state for _ in range(2)] == ["fixed"] * 2 and len(read) < 50


@pytest.mark.parametrize("noise", [0, 10, 25])
def test_a_blank_ground_is_taken_as_fixed_however_noisy(project, noise):
    pictures = np.random.default_rng(0).normal(120, noise, (40, 160, 200, 1)).repeat(3, axis=3)
    write_video(project.root / "blank.mp4", pictures.clip(0, 255).astype(np.uint8), 30)
    video = with_masks(project, project.root / "blank.mp4", lambda frame: [block(2 * frame, 20)])
    assert camera_of(project, video).state == "unknown" and measures(project, video)["distance"] == pytest.approx(78)


def near_and_far(frame, picture):
    """The lowest third of the picture is a nearer bank, which passes faster."""
    return np.vstack([picture[:192], other_ground(3 * frame)[192:]])


@pytest.mark.parametrize(
    ("changed", "reason"),
    [
        (near_and_far, "does not move as one"),
        (lambda frame, picture: picture if frame < 70 else other_ground(0), "through 2.3 s, where there is a cut"),
        (lambda frame, picture: picture if frame < 60 else cv2.GaussianBlur(picture, (0, 0), 25), "blank or blurred"),
    ],
    ids=["parallax", "cut", "blur"],
)
def test_what_cannot_be_measured_against_the_background_is_null(project, changed, reason):
    video = tracked(project, Recording(replace(SCENE, pan=50)), changed=changed)
    update_setup(project, video, zones=[{"name": "all", "outline": rectangle(0, 0, 288, 288)}])
    found = measures(project, video)
    kept = {"time tracked", "time bridged", "time merged", "mean area"}
    assert {name for name, value in found.items() if value is not None} == kept
    assert reason in omissions(project, "from kinematics")[0]
    assert sql.query(project, "select count(coalesce(x, speed_px_s, zone_bits)) from kinematics")[0][0].as_py() == 0
    assert not len(sql.query(project, "from occupancy"))
    if changed is not near_and_far:  # A trial that ends in time is measured.
        update_setup(project, video, stop_s=1.9)
        assert measures(project, video)["distance"] > 50


def test_the_reason_is_given_wherever_a_measure_is_withheld(project):
    video = tracked(project, Recording(replace(SCENE, animals=2, frames=40, pan=50)), changed=near_and_far)
    others = [tracked(project, Recording(replace(SCENE, frames=20, pan=30 * n, pan_s=2)), f"{n}.mp4") for n in (0, 1)]
    for each, group in zip([video, *others], "aab", strict=True):
        update_setup(project, each, metadata={"group": group})
    reason = "moves, and the background does not move as one"
    assert f"a.mp4 {reason}" in cli("analyse", project.root, "movement").stdout
    page, problems = report_html(project)
    assert page.count(f"a.mp4 {reason}") >= 4 and not problems
    for figure in ("trajectories", "outlines"):
        assert (chart := draw(project, figure, video="a.mp4")).figure is None and reason in chart.note
    result = compare(project, "mean speed", "group")
    assert reason in result.left_out["a.mp4"] and "1.mp4 moves, so places" in result.verdict
    assert "a.mp4" not in compare(project, "mean area", "group").left_out
    animals = animals_of(project, video)
    between = Measure(subject=Who(individual=animals.individuals[0]), partner=Who(individual=animals.individuals[1]))
    assert not np.isnan(animals.distance(between)).any()
    with pytest.raises(UserError, match=reason):
        features(animals, [between])
    analyse(project, "movement", settings={"camera": "fixed"})
    assert measures(project, video)["distance"] > 0


def test_zones_drawn_on_the_first_frame_hold_after_a_nudge_before_the_trial(project):
    recording = shifted(replace(SCENE, frames=60), 20j * (np.arange(60) > 10))
    update_setup(project, video := tracked(project, recording), start_s=1)
    assert column(project, video, "y") == pytest.approx(recording.moves.y[30:, 0], abs=2)


def test_a_video_that_is_not_at_hand_is_measured_as_well_as_is_known(project, tmp_path):
    recording = Recording(replace(SCENE, frames=60, follows=True))
    path = locate(project, video := tracked(project, recording))
    truth = np.abs(np.diff(recording.moves.x[:, 0] + 1j * recording.moves.y[:, 0])).sum()
    shutil.move(path, away := tmp_path / "away")
    assert measures(project, video)["distance"] < truth / 2 and "not at hand" in camera_of(project, video).note
    shutil.move(away, path)
    assert measures(project, video)["distance"] == pytest.approx(truth, rel=0.03)
    write_bundle(project, tmp_path / "results.zip")
    shutil.unpack_archive(tmp_path / "results.zip", tmp_path / "bundle")
    assert measures(Project.open(tmp_path / "bundle"), video)["distance"] == pytest.approx(truth, rel=0.03)
    path.unlink()
    update_setup(project, video, mm_per_px=2)
    assert measures(project, video)["distance"] == pytest.approx(2 * truth, rel=0.03)


@pytest.mark.parametrize(
    "name", ["zebrafish/test_A.avi", "flies/flies.mp4", "mice/mice.mp4", "cuttlefish/cuttlefish.mp4"]
)
def test_real_fixed_cameras_are_found_fixed_even_if_no_animal_is_masked(project, data, name):
    video = with_masks(project, data / name, lambda frame: [Mask(0, 0, np.ones((9, 9), bool))])
    assert not camera_of(project, video).moves


@pytest.mark.parametrize(("name", "state"), [("camel", "followed"), ("goat", "withheld"), ("dog", "withheld")])
def test_real_moving_cameras(project, data, name, state):
    """The camel's camera only turns. The goat's rocks pass a far hillside, and the dog runs behind trees."""
    masks = np.load(data / "natural" / name / "masks.npz")["masks"]
    video = with_masks(project, data / "natural" / name / "video.mp4", lambda frame: [Mask.trimmed(masks[frame] > 0)])
    assert camera_of(project, video).state == state


def test_a_crop_that_follows_a_worm_over_a_blank_ground_gives_no_distance(project, data):
    with VideoReader(project, add_video(project, data / "worm" / "worm.mp4")) as reader:
        masks = [Mask.trimmed(picture[..., 0] < 125) for _, picture in reader.frames()]
    video = with_masks(project, data / "worm" / "worm.mp4", lambda frame: [masks[frame]])
    assert measures(project, video)["distance"] is None and "follow the animal" in camera_of(project, video).note
