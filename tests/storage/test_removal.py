"""Removing videos, trials, models, annotators and names, and restoring them. Duplicates, and tracking again."""

import io
import shutil
import time
import zipfile

import numpy as np
import pytest

from octron_engine.api import Results, Study, Unconfirmed, UserError
from octron_engine.jobs.store import start_job
from octron_engine.multiview.reconstruct import camera_group, reconstruct
from octron_engine.segment import accuracy
from octron_engine.video.add import add_video, add_videos, store_upload
from octron_engine.workflows.check import find_problems
from octron_engine.workflows.remove import remove
from storage import cameras, evaluation, results
from storage.annotations import Annotations, Change
from storage.arenas import Arena, save_arenas
from storage.in_use import using
from storage.individuals import read_individuals, update_individuals
from storage.labels import ObjectKey
from storage.models import create_model, list_models
from storage.setups import update_setup
from storage.videos import find_video, list_videos, locate
from tests.cameras.rigs import store
from tests.helpers import annotate_truth, block, cli
from tests.storage.test_history import places, walkers


def stored(project):
    """The content of every file that is not a cache or the history."""
    files = {path.relative_to(project.root): path for path in project.root.rglob("*") if path.is_file()}
    return {name: path.read_bytes() for name, path in files.items() if name.parts[0] not in ("cache", "history")}


@pytest.fixture
def study(project, pair, pair_file, tmp_path):
    """A linked video with tracks, an edit, a set-up, annotations and a painting, beside another recording."""
    study, video = Study(project.root), add_video(project, shutil.copy(pair_file, tmp_path / "secret.mp4"))
    study.import_(walkers(tmp_path / "first.csv", 10), "secret.mp4")
    study.import_(walkers(tmp_path / "other.csv", 20), "other", fps=10)
    study.edit("secret.mp4", "swap", "ann", "bob", first=20)
    study.setup("secret.mp4", metadata={"group": "hidden"})
    study.measures()
    label = next(iter(annotate_truth(project, video, pair, [0]).objects)).label
    accuracy.draw_evaluation_set(project, [video], 2)
    work = accuracy.paintings(project, video, evaluation.add_annotator(project, "Ada"))
    work.write([Change(ObjectKey(label, label), 5, "mask", mask=block(3, 4))])
    return study


def test_a_removed_video_is_gone_everywhere_and_comes_back_whole(study, tmp_path):
    project, video, file = study.project, find_video(study.project, "secret.mp4"), tmp_path / "secret.mp4"
    study.export("bundle", tmp_path / "before.zip")
    before, (content, written) = stored(project), (file.read_bytes(), file.stat().st_mtime_ns)
    step = cli("remove", project.root, "secret.mp4").stdout.split("step ")[1].split()[0]
    assert (file.read_bytes(), file.stat().st_mtime_ns) == (content, written)
    assert not [name for name in stored(project) if video.id in str(name)] and not find_problems(project)
    for view in ("videos", "frames", "tracks", "keypoints", "measures", "quality"):
        assert study.sql(f"select distinct video from {view}").video.tolist() == ["other"]
    with zipfile.ZipFile(study.export("bundle", tmp_path / "after.zip")) as bundle:
        packed = b"".join(name.encode() + bundle.read(name) for name in bundle.namelist())
    assert not any(word.encode() in packed for word in ("secret", "hidden", video.id))
    with pytest.raises(UserError, match="has been removed"):
        study.restore(study.history("secret.mp4").step[1])

    study.restore(step)
    assert stored(project) == before and places(study, "secret.mp4") == {"ann": 110, "bob": 10}
    with pytest.raises(UserError, match="nothing to restore"):
        study.restore(step)


def test_a_bundle_has_no_replaced_tracks(study, tmp_path):
    study.import_(walkers(tmp_path / "wrong-file.csv", 70), "other")
    study.restore(study.history().step[0])
    with zipfile.ZipFile(study.export("bundle", tmp_path / "out.zip")) as bundle:
        assert not any(b"wrong-file" in bundle.read(name) for name in bundle.namelist())
    assert places(Results(tmp_path / "out.zip"), "other") == {"ann": 20, "bob": 120}


def test_a_video_added_again_starts_afresh_and_either_version_can_be_had(study, tmp_path):
    project, removal = study.project, study.remove("secret.mp4").step.name
    (added,) = add_videos(project, [tmp_path / "secret.mp4"])
    assert "removed before" in added.message
    assert study.tracks("secret.mp4").empty and not Annotations(project, added.result.video).entries()
    study.setup("secret.mp4", metadata={"group": "new"})
    swap = study.restore(removal).step.name
    assert places(study, "secret.mp4") == {"ann": 110, "bob": 10} and study.videos().group[1] == "hidden"
    study.restore(swap)
    assert study.tracks("secret.mp4").empty and study.videos().group[1] == "new"


def test_two_recordings_never_get_one_name(study, tmp_path):
    removal = study.remove("other").step.name
    study.import_(walkers(tmp_path / "new.csv", 50), "other", fps=10)
    with pytest.raises(UserError, match="another video called other"):
        study.restore(removal)


def test_what_is_in_use_or_unknown_is_refused_and_nothing_goes(study):
    before = stored(study.project)
    with using(study.project, "Tracking", ["secret.mp4"]):
        assert "in use (Tracking)" in cli("remove", study.project.root, "other", "secret.mp4", check=False).stderr
    for wrong in ({"model": "../videos"}, {"annotator": "Bea"}, {"name": "nobody"}):
        with pytest.raises(UserError, match="There is no"):
            study.remove("other", **wrong)
    assert stored(study.project) == before


def test_an_annotator_and_a_name_come_back_with_what_was_theirs(study):
    project = study.project
    update_individuals(project, {"ann": {"sex": "f"}})
    paintings = {name: content for name, content in stored(project).items() if name.parts[0] == "evaluation"}
    step = study.remove(annotator="Ada", name="ann").step.name
    assert not evaluation.annotators(project) and not read_individuals(project)
    assert "ann" not in set(study.keypoints().individual) and sorted(places(study, "other").values()) == [20, 120]
    study.restore(step)
    assert paintings.items() <= stored(project).items() and read_individuals(project) == {"ann": {"sex": "f"}}
    assert places(study, "other") == {"ann": 20, "bob": 120} and places(study, "secret.mp4")["ann"] == 110


@pytest.mark.parametrize("order", [1, -1])
def test_a_video_and_its_annotator_come_back_in_either_order(study, order):
    before, steps = stored(study.project), [study.remove("secret.mp4"), study.remove(annotator="Ada")]
    for removed in steps[::order]:
        study.restore(removed.step.name)
    assert stored(study.project) == before


def test_a_trial_goes_without_its_views_and_a_view_only_with_its_trial(project):
    study, path = Study(project.root), np.random.default_rng(0).normal(size=(60, 1, 1, 3)).cumsum(axis=0) * 5 + 300
    for name, axes in (("top", [0, 1]), ("front", [0, 2])):
        store(project, name, path[..., axes], ["one"], keypoints=("nose",))
    group = camera_group(name="trial", views=[{"video": "top"}, {"video": "front"}])
    reconstruct(project, group)
    study.edit("trial", "rename", "one", "Ada")
    with pytest.raises(Unconfirmed):
        reconstruct(project, group)
    points = study.keypoints("trial")
    with pytest.raises(UserError, match="view of the 3D trial"):
        study.remove("top")
    for going, left in ((["trial"], ["front", "top"]), (["top", "trial"], ["front"])):
        step = study.remove(*going).step.name
        assert study.videos().video.tolist() == left and not cameras.groups(project)
        study.restore(step)
        assert study.keypoints("trial").equals(points)


def test_a_duplicate_never_costs_a_video_its_file(project, pair_file, tmp_path):
    def upload():
        return add_video(project, store_upload(project, "a.mp4", io.BytesIO(pair_file.read_bytes())))

    own = locate(project, upload())
    add_video(project, duplicate := shutil.copy(pair_file, tmp_path / "copy.mp4"))
    duplicate.unlink()
    assert locate(project, upload()) == own and list(project.videos.rglob("*.mp4")) == [own]
    step = (study := Study(project.root)).remove("a.mp4").step.name
    assert not own.exists()
    study.restore(step)
    assert locate(project, *list_videos(project)).read_bytes() == pair_file.read_bytes()


@pytest.mark.parametrize("deleted", [0, 1])
def test_either_of_two_linked_copies_may_be_deleted(project, pair_file, tmp_path, deleted):
    files = [shutil.copy(pair_file, tmp_path / name) for name in ("a.mp4", "b.mp4")]
    add_videos(project, files)
    files.pop(deleted).unlink()
    assert locate(project, *list_videos(project)).samefile(files[0])


def test_a_corrected_frame_rate_can_be_taken_back(study, tmp_path):
    last = study.tracks("secret.mp4").time_s.max()
    study.add(tmp_path / "secret.mp4", fps=3)
    assert study.tracks("secret.mp4").time_s.max() == pytest.approx(13)
    study.restore(study.history().step[0])
    assert study.tracks("secret.mp4").time_s.max() == last


def test_plain_track_leaves_finished_videos_and_tracking_again_asks_and_keeps_the_count(trained):
    study, (video,), (model,) = Study(trained.root), list_videos(trained), list_models(trained)

    def run():
        return results.current_run(trained, video)

    study.track(animals=2, tracker="motion")
    first, names = run(), sorted(set(study.tracks().individual))
    study.edit(video.name, "swap", *names, first=30)
    proofread = study.tracks()
    study.track()
    study.track(animals=2, tracker="motion")
    assert "already tracked" in cli("track", trained.root).stdout and run() == first
    with pytest.raises(Unconfirmed, match="1 edit"):
        study.track(video.name, tracker="motion", replace=False)
    study.track(video.name, tracker="motion", replace=True)
    assert run().id != first.id and run().expected == 2
    study.restore(study.history().step[0])
    assert run() == first and study.tracks().equals(proofread)

    study.edit(video.name, "undo")
    save_arenas(trained, video, [Arena(name="dish", outline=((0, 0), (256, 0), (256, 256), (0, 256)))])
    assert study.track(tracker="motion").expected[0] == 2 and set(study.tracks().arena) == {"dish"}
    study.track(tracker="motion", animals={})
    assert run().expected is None

    before, tracks, step = stored(trained), study.tracks(), study.remove(model=model.id).step.name
    assert not list_models(trained) and study.tracks().equals(tracks) and not find_problems(trained)
    fields = {name: value for name, value in model.record if name not in ("id", "created")}
    assert create_model(trained, **fields).id != model.id
    study.restore(step)
    assert before.items() <= stored(trained).items()


def test_imported_labels_can_be_taken_back(study, tmp_path):
    def placed():
        log = Annotations(study.project, find_video(study.project, "secret.mp4"))
        return [point.at for own in log.points(7).values() for point in own.values()], len(log.entries())

    (file := tmp_path / "labels.csv").write_text("frame,individual,bodypart,x,y\n7,Eve,nose,30,40\n")
    study.import_(file, "secret.mp4", purpose="annotations")
    for expected in ([], [(30, 40)]):
        study.restore(study.history().step[0])
        assert placed() == (expected, 2)


def test_a_tab_left_open_stores_nothing_for_what_was_removed_and_shows_what_is_there(study, tmp_path):
    project, video = study.project, find_video(study.project, "secret.mp4")
    tabs = [Annotations(project, video, root) for root in (evaluation.annotators(project)[0].root, None)]
    for tab, going in zip(tabs, ({"annotators": ["Ada"]}, {"videos": [video]}), strict=True):
        key = next(iter(tab.objects))
        remove(project, **going)
        with pytest.raises(UserError, match="has been removed"):
            tab.write([Change(key, 9, "mask", mask=block(1, 1))])
    with pytest.raises(UserError, match="has been removed"):
        update_setup(project, video, mm_per_px=2)
    assert not [name for name in stored(project) if video.id in str(name)]
    study.add(tmp_path / "secret.mp4")
    tabs[1].refresh()
    assert not tabs[1].entries()


def test_a_job_keeps_its_video_until_it_ends_and_a_damaged_video_can_go(study):
    project = study.project
    with project.lock(f"movement-{find_video(project, 'other').id}"):  # The job has to wait for this.
        job = start_job(project, "analyse", "Moving", name="movement", videos=["other"], settings={"smoothing_s": 0.4})
        while job.status().state == "waiting":
            time.sleep(0.1)
        with pytest.raises(UserError, match=r"in use \(Moving\)"):
            study.remove("other")
        for path in project.lake.glob(f"*/video_id={find_video(project, 'secret.mp4').id}/**/*.parquet"):
            path.write_bytes(b"damaged")
        study.remove("secret.mp4")
    while job.status().active:
        time.sleep(0.1)
    study.remove("other")
    assert job.status().state == "done" and not list_videos(project)
