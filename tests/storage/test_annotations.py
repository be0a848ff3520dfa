import shutil

import pytest
import zarr
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from octron_engine.core.objects import declarations
from storage.annotations import Annotations, Change
from storage.files import new_id
from storage.labels import Label, ObjectKey
from storage.project import Project
from tests.helpers import add_video, block

FISH = ObjectKey("fish", "a/b")


def started(project, video, root=None):
    annotations = Annotations(project, video, root)
    annotations.write(objects=declarations(annotations, [(Label(name="fish"), "a/b")]))
    return annotations


def test_masks_are_plain_zarr_and_survive_reopening(project, video):
    (entry,) = started(project, video).write([Change(FISH, 3, "mask", mask=block(5, 7, 4, 2))])
    assert Annotations(project, video).masks(3)[FISH].box == (5, 7, 8, 8)
    array = zarr.open_group(project.annotations / video.id / "masks.zarr", mode="r")[entry.mask.array]
    assert (array.shape, array.attrs["x0"], array.metadata.zarr_format) == ((2, 4), 5, 3)


def test_propagation_never_replaces_what_a_person_made(project, video):
    annotations = started(project, video)
    annotations.write([Change(FISH, 3, "mask", mask=block(0, 0)), Change(FISH, 4, "absent")])
    annotations.write([Change(FISH, frame, "mask", "propagated", block(50, 50)) for frame in (3, 4, 5)])
    found = [(entry.frame, entry.state, entry.source) for entry in annotations.entries()]
    assert found == [(3, "mask", "prompted"), (4, "absent", "prompted"), (5, "mask", "propagated")]
    assert annotations.masks(3)[FISH].x0 == 0


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.sampled_from(["undo", "redo"]) | st.tuples(st.integers(0, 2), st.booleans()), max_size=12))
def test_undo_and_redo_behave_like_a_stack_of_snapshots(project, video, actions):
    root = project.root / new_id()
    annotations, history, at = started(project, video, root), [{}, {}], 1
    for number, action in enumerate(actions):
        if action == "undo" and at > 1:
            at -= annotations.undo()
        elif action == "redo":
            assert annotations.redo() == (at < len(history) - 1)
            at = min(at + 1, len(history) - 1)
        elif action != "undo":
            frame, keep = action
            annotations.write([Change(FISH, frame, "absent" if keep else "cleared", note=str(number))])
            others = {key: note for key, note in history[at].items() if key != frame}
            history, at = [*history[: at + 1], others | ({frame: str(number)} if keep else {})], at + 1
        for view in (annotations, Annotations(project, video, root)):
            assert {entry.frame: entry.note for entry in view.entries()} == history[at]


@pytest.mark.parametrize("folder", ["{}", "{} copy"])
def test_a_colleagues_folder_merges_and_a_clash_keeps_both(project, video, pair_file, tmp_path, folder):
    other = Project.create(tmp_path / "theirs")
    theirs = started(other, add_video(other, pair_file))
    started(project, video).write([Change(FISH, frame, "mask", mask=block(1, 1)) for frame in (1, 2)])
    theirs.write([Change(FISH, frame, "mask", mask=block(9, 9)) for frame in (2, 3)])
    shutil.copytree(other.annotations / video.id, project.annotations / folder.format(video.id), dirs_exist_ok=True)
    merged = Annotations(project, video)
    assert merged.frames() == [1, 2, 3]
    assert [[merged.mask(entry).x0 for entry in clash] for clash in merged.clashes()] == [[1, 9]]
    merged.write([Change(FISH, 2, "mask", mask=block(1, 1))])
    assert merged.clashes() == []
