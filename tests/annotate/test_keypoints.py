import itertools
import math
import shutil

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from octron_engine.annotate.carry import carry_keypoints
from octron_engine.annotate.editor import Editor
from octron_engine.exchange.import_request import ImportRequest
from octron_engine.exchange.keypoint_labels import import_keypoint_labels
from storage.annotations import Annotations, Keypoint, project_keypoints
from storage.errors import UserError
from storage.labels import ObjectKey
from storage.project import Project
from tests.helpers import add_video, annotate_truth

SQUID = ObjectKey("squid", "squid1")
HEADER = "frame,individual,bodypart,x,y\n"
folders = itertools.count()


def imported(project, text, name="labels.csv"):
    (project.root / name).write_text(text, encoding="utf-8")
    return import_keypoint_labels(ImportRequest(project, project.root / name))


def places(annotations, frame):
    return {key: {name: p.at for name, p in own.items()} for key, own in annotations.points(frame).items()}


def test_keypoints_follow_the_masks_and_never_replace_a_persons(project, video, pair):
    annotations = annotate_truth(project, video, pair, range(0, 60, 4))
    Editor(annotations).define_keypoints(SQUID, list(pair.keypoints(0, 0)))
    for name, at in pair.keypoints(0, 0).items():
        Editor(annotations).place_keypoint(SQUID, 0, name, Keypoint(at=at))
    assert carry_keypoints(annotations) == 14
    carried = [(n, name, point) for n in range(4, 60, 4) for name, point in annotations.points(n)[SQUID].items()]
    errors = [math.dist(point.at, pair.keypoints(frame, 0)[name]) for frame, name, point in carried]
    assert len(errors) == 56 and all(point.carried for _, _, point in carried)
    assert np.quantile(errors, 0.75) < 2 and max(errors) < pair.scene.length / 4

    Editor(annotations).place_keypoint(SQUID, 56, "tip", Keypoint())
    Editor(annotations).confirm_keypoints(SQUID, 56)
    checked = annotations.points(56)
    carry_keypoints(annotations)
    assert annotations.points(56) == checked and not any(point.carried for point in checked[SQUID].values())
    assert "tip" not in annotations.points(52)[SQUID]
    Editor(annotations).delete_range(0, 59, prompted=False)
    assert annotations.frames() == [0, 56]


def test_a_colleagues_keypoints_merge_and_follow_a_new_name(project, video, pair_file, tmp_path):
    other = Project.create(tmp_path / "theirs")
    add_video(other, pair_file)
    imported(project, HEADER + "0,a,head,1,2")
    imported(other, HEADER + "0,a,tail,3,4\n5,a,tail,5,6")
    shutil.copytree(other.annotations / video.id, project.annotations / "copy")
    annotations = Annotations(project, video)
    Editor(annotations).rename(ObjectKey("animal", "a"), "b")
    assert places(annotations, 5) == {("animal", "b"): {"tail": (5, 6)}}
    assert places(annotations, 0) == {("animal", "b"): {"head": (1, 2), "tail": (3, 4)}}


EDITS = st.tuples(st.sampled_from("ab"), st.sampled_from([None, Keypoint(), Keypoint(at=(1, 2)), Keypoint(at=(9, 3))]))


@settings(max_examples=12, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(EDITS, max_size=6))
def test_undo_retraces_every_placing(project, video, tmp_path, edits):
    annotations = Annotations(project, video, tmp_path / str(next(folders)))
    key, history = Editor(annotations).add("squid"), [{}]
    for name, point in edits:
        Editor(annotations).place_keypoint(key, 3, name, point)
        history.append({n: p for n, p in (history[-1] | {name: point}).items() if p})
    for expected in reversed(history):
        assert annotations.points(3).get(key, {}) == expected
        annotations.undo()


def test_a_long_table_gives_one_label_for_each_set_of_keypoints(project, video):
    Editor(Annotations(project, video)).add("wrasse", "w")
    rows = ["0;w;mouth;1,5;2;1", "0;t;eye;3;4;1", "0;t;fin;5;6;0", "0;u;fin;7;8;1", "0;u;eye;;;", "4;t;fin;9;9;1"]
    imported(project, "\n".join(["Title", "Frame;Individual;Bodypart;X;Y;Visible", *rows]))
    annotations = Annotations(project, video)
    assert project_keypoints(project) == {"animal": ("eye", "fin"), "wrasse": ("mouth",)}
    assert places(annotations, 0) == {
        ("wrasse", "w"): {"mouth": (1.5, 2)},
        ("animal", "t"): {"eye": (3, 4), "fin": None},
        ("animal", "u"): {"eye": None, "fin": (7, 8)},
    }
    imported(project, HEADER + "0,u,eye,2,2\n9,u,fin,3,3")
    annotations.refresh()
    assert places(annotations, 0)["animal", "u"] == {"eye": (2, 2), "fin": (7, 8)}
    annotations.undo()
    annotations.undo()
    assert annotations.frames() == [] and project_keypoints(project) == {}


def test_deeplabcut_labels_find_their_video_and_frames(project, video):
    lines = ["scorer,,,A,A,A,A", "bodyparts,,,head,head,tail,tail", "coords,,,x,y,x,y"]
    lines += ["labeled-data,pair,img0042.png,10.5,20,,", "labeled-data,pair,img0007.png,1,2,3,4"]
    imported(project, "\n".join(lines), "CollectedData_A.csv")
    annotations = Annotations(project, video)
    assert annotations.frames() == [7, 42]
    assert list(places(annotations, 42).values()) == [{"head": (10.5, 20), "tail": None}]
    with pytest.raises(UserError, match="labels the video other"):
        imported(project, "\n".join(lines).replace("pair", "other"), "CollectedData_A.csv")


@pytest.mark.parametrize(
    ("rows", "problem"),
    [
        ("60,a,head,1,1", "60"),
        ("1,a,head,900,1", "outside the picture"),
        ("0,a,head,2,2", "somewhere else"),
        ("1,a,Head,2,2", "two keypoints"),
        ("1,a,head,2,", "y is empty"),
    ],
)
def test_a_bad_table_is_refused_whole(project, video, rows, problem):
    with pytest.raises(UserError, match=problem):
        imported(project, f"{HEADER}0,a,head,1,1\n{rows}")
    assert not Annotations(project, video).objects
