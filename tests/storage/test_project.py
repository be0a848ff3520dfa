import shutil

import pytest

from octron_engine.video.add import add_video, add_videos, store_upload
from octron_engine.video.writer import write_video
from octron_engine.workflows.projects import create_project, project_status
from storage.errors import UserError
from storage.files import atomic
from storage.project import Project
from storage.videos import find_video, list_videos, locate


def test_a_newer_format_is_refused(project):
    manifest = project.root / "project.json"
    manifest.write_text(manifest.read_text().replace('"format": 1', '"format": 99'))
    with pytest.raises(UserError, match="Upgrade"):
        Project.open(project.root)


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (tmp_path / "a").write_text("old")
    with pytest.raises(ZeroDivisionError), atomic(tmp_path / "a") as temporary:
        temporary.write_text("new")
        raise ZeroDivisionError
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("a", "old")]


def test_a_project_moves_with_its_videos(pair_file, tmp_path):
    project = Project.create(tmp_path / "study" / "project")
    add_video(project, shutil.copy(pair_file, tmp_path / "study" / "魚 [1].v2.mp4"))
    moved = Project.open(shutil.move(tmp_path / "study", tmp_path / "elsewhere") / "project")
    assert locate(moved, list_videos(moved)[0]).resolve() == tmp_path / "elsewhere" / "魚 [1].v2.mp4"


def test_a_replaced_video_is_noticed_and_the_original_relinks(project, pair, pair_file, tmp_path):
    path = shutil.copy(pair_file, tmp_path / "clip.mp4")
    first = add_video(project, path)
    write_video(path, [pair.frame(0)[0]] * 3, 10)
    with pytest.raises(UserError, match="replaced"):
        locate(project, first)
    assert add_video(project, path).name == "clip (2).mp4" == find_video(project, path).name
    assert locate(project, add_video(project, pair_file)).resolve() == pair_file
    assert [video.name for video in list_videos(project)] == ["clip (2).mp4", "clip.mp4"]


def test_one_bad_file_does_not_stop_a_batch(project, pair_file, tmp_path):
    (tmp_path / "notes.mp4").write_text("not a video")
    bad, good = add_videos(project, [tmp_path / "notes.mp4", pair_file])
    assert bad.failed and "notes.mp4" in bad.message
    assert not good.failed and len(list_videos(project)) == 1


def test_a_project_is_named_inside_its_folder_and_says_what_comes_next(tmp_path, pair_file):
    for name in ("", "..", "a/b"):
        with pytest.raises(UserError, match="no slashes"):
            create_project(tmp_path, name)
    project = create_project(tmp_path, "study")
    with pair_file.open("rb") as content:
        path = store_upload(project, "../pair.mp4", content)
    assert path.parent.parent == project.videos and add_video(project, path).name == "pair.mp4"
    assert project_status(project).next_step == "annotate"


def test_a_trained_project_is_ready_to_track(trained):
    status = project_status(trained)
    assert (status.next_step, status.tracked, list(status.annotated_frames.values())) == ("track", [], [20])
