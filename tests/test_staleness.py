"""After any sequence of edits and settings, a view equals a computation from scratch or is withheld."""

import shutil
import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from octron_engine.analysis.derivations import POSTURE
from octron_engine.analysis.pattern.pattern import name_clusters
from octron_engine.analysis.posture import flip
from octron_engine.analysis.registry import ANALYSES, analyse
from octron_engine.behaviour.detect import detect
from octron_engine.behaviour.settings import Measure, Recipe, Rule, Who
from octron_engine.multiview.reconstruct import camera_group, reconstruct
from octron_engine.settings import LinkSettings
from octron_engine.tables import sql
from octron_engine.track.link import link_video
from octron_engine.track.review.proofread import Proofreader
from octron_engine.video.add import add_video
from octron_engine.workflows.simulate.recording import Recording
from storage import derived, lake
from storage.errors import UserError
from storage.project import Project
from storage.setups import update_setup, update_setups
from storage.tracked import tracked_videos
from storage.videos import find_video, list_videos
from tests import helpers
from tests.cameras import rigs
from tests.conftest import once

SLOW = ("posture", "shape", "pattern", "regions")
VIEWS = {"kinematics", "time_bins", "occupancy", "postures", "spectra", "shapes", "patterns", "regions", "measures"}
VIEWS |= {"events", "quality", "moments", "keypoints", "bouts"}
NEAR = Recipe(
    measure=Measure(subject=Who(individual="A"), partner=Who(individual="B")), rule=Rule(max_distance=120, min_frames=2)
)


@pytest.fixture(scope="module")
def analysed(pair, tmp_path_factory):
    """Two videos with masks, one with keypoints that have gaps, and every analysis."""

    def make(folder):
        project = Project.create(folder / "project")
        for seed, name in ((3, "one.mp4"), (4, "two.mp4")):
            segmentation, _ = helpers.simulated(project, Recording(replace(pair.scene, frames=24, seed=seed)), name)
            link_video(segmentation, LinkSettings(animals=2, tracker="motion"))
            video = segmentation.video
            for old, new in zip(helpers.tracks(project, video).individual.unique(), "AB", strict=True):
                Proofreader(project, video).rename(old, new)
            detect(project, video, NEAR)
        points = 300 * rigs.swim(np.arange(40) / 20, 2)[..., :2] + 300
        points[10:13, 0, 1] = np.nan
        rigs.store(project, "posed", points, "AB")
        for name in ANALYSES:
            analyse(
                project,
                name,
                settings={"epochs": 1, "min_cluster_size": 5, "min_samples": 2} if name == "pattern" else None,
            )
        return project

    return once(tmp_path_factory, "analysed", make)


def one(project):
    return find_video(project, "one.mp4")


def scale(project, n):
    update_setups(project, {video: {"mm_per_px": n / 10} for video in list_videos(project)})


def swap_and_undo(project, n):
    Proofreader(project, one(project)).swap("A", "B", n)
    Proofreader(project, one(project)).undo()


def relink(project, n):
    add_video(project, shutil.copy(project.root / "one.mp4", project.root / f"moved-{n}.mp4"))


def setup(**changes):
    return lambda project, n: update_setup(project, one(project), **{key: make(n) for key, make in changes.items()})


def setting(analysis, **changes):
    return lambda project, n: analyse(
        project, analysis, [one(project)], {key: make(n) for key, make in changes.items()}
    )


MOVING, HEADED = {"movement", "occupancy"}, {"posture", "shape", "pattern"}
# Each action, and all that it may put out of date. This is written from the manual, not from the declarations.
ACTIONS = {
    "swap": (lambda p, n: Proofreader(p, one(p)).swap("A", "B", 4 * n), MOVING | HEADED | {"events", "review"}),
    "delete": (
        lambda p, n: Proofreader(p, one(p)).delete("A", 5 * n, 5 * n + 1),
        MOVING | HEADED | {"events", "review"},
    ),
    "answer yes": (lambda p, n: Proofreader(p, one(p)).confirm(["A", "B"], n, n + 5), {"review"}),
    "swap and undo": (swap_and_undo, {"review"}),
    "relink": (relink, set()),
    "metadata": (setup(metadata=lambda n: {"group": str(n)}), set()),
    "stimuli": (setup(stimuli=lambda n: [{"name": "tap", "time_s": n / 10}]), set()),
    "window": (setup(start_s=lambda n: n / 20), MOVING | HEADED | {"events"}),
    "zones": (setup(zones=lambda n: [{"name": "z", "outline": [(0, 0), (90 * n, 0), (0, 250)]}]), {"movement"}),
    "arena": (setup(boundary=lambda n: {"x": 128, "y": 128, "radius": 100 + 9 * n}), {"occupancy"}),
    "scale": (scale, {"movement", "posture", "shape"}),
    "filling": (
        lambda p, n: update_setup(p, find_video(p, "posed"), gaps={"method": "time", "longest_s": n / 10}),
        MOVING | {"filling"},
    ),
    "flip": (lambda p, n: flip(p, one(p), "A"), HEADED),
    "smoothing": (setting("movement", smoothing_s=lambda n: n / 10), MOVING),
    "longest gap": (setting("movement", longest_gap_s=lambda n: n / 100), MOVING | HEADED | {"events"}),
    "posture method": (setting("posture", method=lambda n: "paper", min_confidence=lambda n: n / 100), HEADED),
    "shape of one video": (setting("shape", frames=lambda n: 10 * n), {"shape"}),
    "classes": (lambda p, n: name_clusters(p, {0: f"class {n}"}), {"pattern"}),
}
OWNER = {table: name for name, analysis in ANALYSES.items() for table in analysis.derivation.tables}
OWNER |= {"quality": "review", "moments": "review", "filled_keypoints": "filling", "events": "events"}


def bring_up_to_date(project):
    for name in ANALYSES:
        analyse(project, name)
    return shown(project)


def shown(project):
    return {view: sql.query(project, f"from {view} order by all").to_pandas() for view in VIEWS}


def from_scratch(project, folder):
    """Every view, from a copy that has only what people made, the models and the masks."""
    fresh = Project.open(shutil.copytree(project.root, folder))
    for table in OWNER:
        shutil.rmtree(fresh.lake / table, ignore_errors=True)
    fresh.shape_basis.unlink()
    for video in ("one.mp4", "two.mp4"):
        detect(fresh, find_video(fresh, video), NEAR)
    return bring_up_to_date(fresh)


def files(project):
    found = (path for table in OWNER for path in (project.lake / table).rglob("*.parquet"))
    return {path: (path.stat().st_ino, path.stat().st_mtime_ns) for path in found}


def assert_right_or_withheld(views, truth):
    for view, rows in views.items():
        keys = [key for key in ("video", "measure") if key in rows and (view == "measures" or key == "video")]
        wanted = (
            truth[view].merge(rows[keys].drop_duplicates())
            if view in ("measures", "postures", "spectra", "shapes", "patterns")
            else truth[view]
        )
        plain = [
            table.drop(columns="midline", errors="ignore").astype(object).fillna(np.nan).infer_objects()
            for table in (rows, wanted)
        ]
        pd.testing.assert_frame_equal(*plain, check_dtype=False, rtol=1e-3, atol=1e-3, obj=view)


STEPS = st.tuples(st.sampled_from(list(ACTIONS)), st.integers(1, 3), st.booleans())


@pytest.mark.filterwarnings("ignore:Downcasting")
@settings(max_examples=5)
@given(st.lists(STEPS, min_size=3, max_size=4))
@example([(name, 2, True) for name in ACTIONS])
def test_every_view_is_right_or_withheld_and_nothing_else_is_redone(analysed, steps):
    with tempfile.TemporaryDirectory() as scratch:
        project = Project.open(shutil.copytree(analysed.root, Path(scratch, "project")))
        bring_up_to_date(project)
        before, allowed = files(project), set()
        for number, (name, n, run_again) in enumerate(steps):
            act, affected = ACTIONS[name]
            allowed |= affected
            with suppress(UserError):  # Such as deleting the same frames twice.
                act(project, n)
            views, truth = shown(project), from_scratch(project, Path(scratch, str(number)))
            assert_right_or_withheld(views, truth)
            if run_again:
                views = bring_up_to_date(project)
                assert {view: len(rows) for view, rows in views.items()} == {v: len(rows) for v, rows in truth.items()}
                assert_right_or_withheld(views, truth)
                redone = {OWNER[path.parts[-3]] for path, state in files(project).items() if before.get(path) != state}
                assert redone <= allowed, name
                before, allowed = files(project), set()


def test_every_action_of_the_property_can_be_taken_and_changes_what_it_should(analysed, tmp_path):
    for name, (act, affected) in ACTIONS.items():
        project = Project.open(shutil.copytree(analysed.root, tmp_path / name))
        shown(project)
        before = files(project)
        act(project, 2)
        shown(project)
        redone = {OWNER[path.parts[-3]] for path, state in files(project).items() if before.get(path) != state}
        withheld = {each for each in SLOW if not derived.is_current(project, one(project), ANALYSES[each].derivation)}
        assert redone | withheld == affected, name


def test_a_new_version_of_an_algorithm_or_an_edit_during_the_work_is_never_current(analysed, tmp_path):
    project = Project.open(shutil.copytree(analysed.root, tmp_path / "project"))
    video, newer = one(project), replace(POSTURE, version=POSTURE.version + 1)
    assert derived.is_current(project, video, POSTURE) and not derived.is_current(project, video, newer)

    def interrupted(_):
        Proofreader(project, video).swap("A", "B", 5)
        return {table: lake.read(lake.part(project, table, video)) for table in POSTURE.tables}

    derived.ensure(project, video, newer, interrupted)
    Proofreader(project, video).undo()
    assert not derived.is_current(project, video, newer)


def test_looking_at_a_3d_result_whose_views_changed_deletes_nothing_and_undo_brings_it_back(project):
    paths = 500 * rigs.swim(np.arange(80) / 20, 2) + 500
    top = rigs.store(project, "top", paths[..., :2], "ab")
    rigs.store(project, "front", paths[..., ::2], "ab")
    reconstruct(project, camera_group(name="trial", views=[{"video": "top"}, {"video": "front"}]))
    query = "select count(*) as n from tracks join kinematics using (video, frame, individual) where video = 'trial'"
    assert sql.query(project, query)["n"][0].as_py() == 160
    Proofreader(project, top).confirm(["a", "b"], 0, 10)
    assert sql.query(project, query)["n"][0].as_py() == 160
    Proofreader(project, top).swap("a", "b", 40)
    stored = set(project.lake.rglob("*"))
    assert len(list_videos(project)) == 3 and len(tracked_videos(project)) == 2
    assert (
        sql.query(project, query)["n"][0].as_py() == 0
        and "its views have changed" in helpers.omissions(project, query)[0]
    )
    assert stored <= set(project.lake.rglob("*"))
    Proofreader(project, top).undo()
    assert sql.query(project, query)["n"][0].as_py() == 160
