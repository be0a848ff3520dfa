import math

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from typer.testing import CliRunner

from octron_engine.analysis.settings import MovementSettings
from octron_engine.behaviour.bouts import apply_rule
from octron_engine.behaviour.detect import detect
from octron_engine.behaviour.distances import animals_of, edge_distance, presets
from octron_engine.behaviour.settings import Measure, Recipe, Rule, Who
from octron_engine.cli import app
from octron_engine.models.protocol import Detection
from octron_engine.tables import sql
from octron_engine.track.adopt import adopt
from octron_engine.track.review.proofread import Proofreader
from octron_engine.video.absent import absent_video
from storage.analysis_settings import choose_settings
from storage.errors import UserError
from storage.events import read_events
from storage.labels import Label
from storage.masks import Mask
from storage.setups import update_setup
from tests.behaviour.helpers import A_TO_B, near_in, posed
from tests.helpers import block, omissions, store_detections

NAN = math.nan
GONE = (NAN, NAN, NAN, NAN)


def brute_force(distances, most, least, margin):
    count = len(distances)

    def near(frame):
        return 0 <= frame < count and distances[frame] < most

    found = [
        [i, j]
        for i in range(count)
        for j in range(i + least - 1, count)
        if not near(i - 1) and not near(j + 1) and all(map(near, range(i, j + 1)))
    ]
    while pairs := [(a, b) for a in found for b in found if a[0] < b[0] and b[0] - a[1] <= margin]:
        a, b = pairs[0]
        found = [each for each in found if each not in (a, b)] + [[a[0], max(a[1], b[1])]]
    return sorted(found)


@settings(max_examples=300)
@given(st.lists(st.sampled_from([0, 1, 1, 2, 3, NAN]), max_size=40), *map(st.integers, (1, 1, 0), (3, 5, 6)))
def test_the_rule_equals_brute_force(distances, most, least, margin):
    found = apply_rule(np.array(distances, float), Rule(max_distance=most, min_frames=least, margin=margin))
    assert found.tolist() == brute_force(distances, most, least, margin)


@given(arrays(bool, (5, 6)), arrays(bool, (6, 4)), st.integers(0, 20), st.integers(0, 20))
def test_edge_distance_is_that_of_the_closest_pixels(one, other, x, y):
    one[2, 2] = other[1, 1] = True
    closest = min(math.dist(a + 8, b + (y, x)) for a in np.argwhere(one) for b in np.argwhere(other))
    assert edge_distance(Mask.trimmed(one, 8, 8), Mask.trimmed(other, x, y)) == pytest.approx(closest)


def test_distances_use_the_keypoints_that_are_present_and_sure(project):
    a = [[(0, 0, NAN, 1), (6, 0, NAN, 0.9)], [(0, 0, NAN, 1), GONE], [(0, 0, NAN, 0.2), (6, 0, NAN, NAN)], [GONE] * 2]
    choose_settings(project, "movement", MovementSettings(longest_gap_s=0))
    animals = animals_of(project, posed(project, a=a, b=[[(3, 4, NAN, 1), (3, 12, NAN, 1)]] * 4))

    def distances(**changes):
        return pytest.approx(animals.distance(A_TO_B.model_copy(update=changes)).tolist(), nan_ok=True)

    assert distances() == [4, 4, 4, NAN], "the centre stays at (3, 0) while either keypoint is out"
    assert distances(min_confidence=0.95) == [5, 5, 5, NAN]
    assert distances(partner_point="centroid") == [8, 8, 8, NAN]
    assert distances(subject=animals.who("a:p1"), partner=animals.who("b:p0")) == [5, NAN, 5, NAN]
    for wrong, message in (("c", "no individual c. It has: a, b"), ("a:nose", "no keypoint nose")):
        with pytest.raises(UserError, match=message):
            animals.who(wrong)


def test_the_presets_in_3d(project):
    a = [(x, 0, 0, 1) for x in (0, 2, 8, 10)]
    b = [(5, 3, 4, 1), (5, 9, 4, 1), (5, 6, 12, 1), (5, 6, 12, 1), (1, 0, 2, 1), (1, 0, 1, 1)]
    animals = animals_of(project, posed(project, a=[a], b=[b]))
    measures = presets(Measure(subject=animals.who("a:p0,p1,p2,p3"), partner=animals.who("b:p0,p1,p2,p3,p4")))
    assert [animals.distance(own)[0] for own in measures.values()] == pytest.approx([10, math.hypot(4, 2), 2, 1])


def test_masks_with_skipped_frames(project):
    video = absent_video(project, "masks", 20, 10, (200, 50))

    def fish(frame):
        return [Detection("fish", block(x, 0), 0.9) for x in (0, 14 if 6 <= frame <= 9 else 100)]

    segmentation = store_detections(project, video, (Label(name="fish"),), fish, stride=3)
    adopt(segmentation, segmentation.measures()["detection"].to_numpy(), pa.array(["a", "b"] * 7), "known")
    for point, near in (("edge", 5), ("centroid", 14), ("nearest", 14)):
        measure = Measure(subject=Who(individual="a"), partner=Who(individual="b"), partner_point=point)
        assert animals_of(project, video).distance(measure).tolist() == [near + 86] * 6 + [near] * 6 + [near + 86] * 8
        assert np.isnan(animals_of(project, video).distance(measure.model_copy(update={"min_confidence": 0.95}))).all()


def bouts(project):
    query = "select start_frame, stop_frame from events"
    return [tuple(row.values()) for row in sql.query(project, query).to_pylist()]


def test_the_command_stores_events_in_real_seconds_and_replaces_its_own(project):
    near_in(project, 100, (10, 19), (22, 23), (26, 35), (90, 99))
    command = f"interactions {project.root} posed --subject a --partner b:p0 --max-distance 6 --min-frames 10"
    assert "3 bouts, 0.60 s of 2.00 s" in CliRunner().invoke(app, command.split()).stdout
    CliRunner().invoke(app, [*command.split(), "--margin", "7"])
    first, last = sql.query(project, "from events").to_pylist()
    assert [first[name] for name in ("source", "behavior", "subject", "partner")] == ["rule", "interaction", "a", "b"]
    assert [first[name] for name in ("start_s", "stop_s", "duration_s")] == pytest.approx([0.2, 0.7, 0.52])
    assert (last["start_frame"], last["stop_frame"]) == (90, 99)


def test_computed_events_are_never_stale(project):
    video = near_in(project, 100, (10, 29), (60, 79))
    detect(project, video, Recipe(measure=A_TO_B, rule=Rule(max_distance=6, min_frames=5)))
    Proofreader(project, video).delete("b", 10, 14)
    assert len(read_events(project, video)) == 0
    assert bouts(project) == [(15, 29), (60, 79)]
    update_setup(project, video, stop_s=1.4)
    assert bouts(project) == [(15, 29), (60, 69)]
    Proofreader(project, video).rename("b", "c", 0)
    assert bouts(project) == [] and "no individual b" in omissions(project, "from events")[0]
    Proofreader(project, video).undo()
    assert bouts(project) == [(15, 29), (60, 69)]


def test_a_gap_too_long_to_bridge_is_not_near_until_it_is_filled(project):
    choose_settings(project, "movement", MovementSettings(longest_gap_s=0.02))
    here = [(10, 10, NAN, 1)]
    video = posed(project, a=[here] * 20, b=[here] * 9 + [[GONE]] * 2 + [here] * 9)
    detect(project, video, Recipe(measure=A_TO_B, rule=Rule(max_distance=6, min_frames=5)))
    for gaps, expected in (({"method": "time"}, [(0, 19)]), (None, [(0, 8), (11, 19)])):
        update_setup(project, video, gaps=gaps)
        assert bouts(project) == expected
