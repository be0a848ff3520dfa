import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from octron_engine.models.protocol import Detection
from octron_engine.settings import LinkSettings
from octron_engine.tables import sql
from octron_engine.track.evaluate import score
from octron_engine.track.link import link_video
from octron_engine.track.review.moments import Moment
from octron_engine.track.review.proofread import Proofreader, edit
from octron_engine.track.review.queue import Quality, quality, review_queue
from storage import results, schemas
from storage.errors import UserError
from storage.labels import Label
from tests.helpers import SHOAL, block, cli, idf1, store_detections, tracks

FISH = [Label(name="fish")]


def lanes(frame, shift=0):
    """Three fish in lanes at y = 0, 50 and 100. The last is missing in frames 20 to 39."""
    return [
        Detection("fish", block(2 * frame + shift, y), 0.9) for y in (0, 50, 100) if y < 100 or not 20 <= frame < 40
    ]


@pytest.fixture
def edits(project, video):
    link_video(store_detections(project, video, FISH, lanes), LinkSettings(animals=3, tracker="motion"))
    return Proofreader(project, video)


def names(edits):
    return {
        (row.frame, row.y0): row.individual
        for row in tracks(edits.project, edits.video).dropna(subset="y0").itertuples()
    }


who, when = st.sampled_from(["fish_1", "fish_2", "fish_3"]), st.integers(0, 59)
actions = st.tuples(st.sampled_from(["swap", "merge", "delete", "split", "undo"]), who, who, when)


@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(actions, max_size=5))
def test_edits_equal_a_plain_model_and_undo_back_to_the_raw_result(edits, actions):
    raw = results.read_links(edits.project, edits.video, results.current_run(edits.project, edits.video))
    history = [names(edits)]
    for action, a, b, frame in actions:
        arguments = {"swap": (a, b, frame), "merge": (a, b), "delete": (a, frame), "split": (a, frame), "undo": ()}[
            action
        ]
        try:
            new = getattr(edits, action)(*arguments)
        except UserError:
            assert names(edits) == history[-1]
            continue
        if action == "undo":
            history.pop()
        else:
            change = {"swap": {a: b, b: a}, "merge": {a: b}, "delete": {a: None}, "split": {a: new.other}}[action]
            after = {k: change.get(v, v) if k[0] >= frame or action == "merge" else v for k, v in history[-1].items()}
            history.append({key: name for key, name in after.items() if name})
        assert names(edits) == history[-1]
        assert not tracks(edits.project, edits.video).duplicated(["frame", "individual"]).any()
    while edits.history():
        edits.undo()
    assert names(edits) == history[0]
    assert results.read_links(edits.project, edits.video, results.current_run(edits.project, edits.video)).equals(raw)


def test_a_filled_gap_is_flagged_and_leaves_the_queue(edits):
    (moment,) = review_queue(edits.project, edits.video)
    assert (moment.kind, moment.individual, moment.start_frame, moment.stop_frame) == (
        "missing",
        "fish_3",
        19,
        40,
    )
    edits.interpolate("fish_3", 19, 40)
    query = """select count(*) as n, count(area) as masks, max(abs(x - 2 * frame - 4.5)) as off
        from tracks where interpolated"""
    assert sql.query(edits.project, query).to_pylist() == [{"n": 20, "masks": 0, "off": pytest.approx(0)}]
    assert sql.query(edits.project, "select doubtful_moments, edits from quality").to_pylist() == [
        {"doubtful_moments": 0, "edits": 1}
    ]


def test_moments_and_the_summary_have_the_fields_of_their_views():
    assert ["video", *Moment.model_fields] == schemas.MOMENTS.names
    assert sorted(["video", *Quality.model_fields]) == sorted(schemas.QUALITY.names)


@pytest.mark.parametrize(
    ("change", "done"),
    [
        ({}, ["Confirmed fish_3 in frames 19 to 40", "Filled fish_3's gaps in frames 19 to 40", "Split fish_4 from"]),
        ({"start_frame": 40}, ["Confirmed fish_3"]),
        ({"kind": "crossing", "partner": "fish_1"}, ["Confirmed fish_3 and fish_1", "Swapped fish_3 and fish_1"]),
        ({"kind": "jump"}, ["Confirmed fish_3", "Split fish_4 from fish_3 at frame 40"]),
        ({"kind": "size"}, ["Confirmed fish_3", "Deleted fish_3 in frames 19 to 40"]),
        ({"kind": "extra"}, ["Confirmed fish_3", "Deleted fish_3 in frames 0 to 59"]),
        ({"kind": "extra", "individual": None}, ["Confirmed"]),
    ],
)
def test_each_kind_of_moment_has_its_own_answers(edits, change, done):
    (moment,) = review_queue(edits.project, edits.video)
    for make, start in zip(edits.answers(moment.model_copy(update=change)).values(), done, strict=True):
        assert str(make()).startswith(start)
        edits.undo()


def test_an_edit_is_made_by_its_name_and_returned(edits):
    project, video = edits.project, edits.video
    for action, who, frames, done in [
        ("swap", ["fish_1", "fish_2"], [30], "Swapped fish_1 and fish_2 from frame 30"),
        ("split", ["fish_1"], [10], "Split fish_4 from fish_1 at frame 10"),
        ("merge", ["fish_4", "fish_1"], [], "Merged fish_4 into fish_1"),
        ("rename", ["fish_3", "Wanda"], [], "Renamed fish_3 to Wanda"),
        ("interpolate", ["Wanda"], [], "Filled Wanda's gaps in frames 0 to 59"),
        ("confirm", ["fish_1", "Wanda"], [3, 9], "Confirmed fish_1 and Wanda in frames 3 to 9"),
        ("delete", ["fish_2"], [50], "Deleted fish_2 in frames 50 to 59"),
    ]:
        made = edit(project, video, action, who, *frames)
        assert (str(made), made) == (done, edits.history()[-1])
    assert str(edit(project, video, "undo")) == f"Undid: {done}"
    for arguments, complaint in [
        (("swap", ["fish_1"]), "wrong number of names"),
        (("confirm", []), "wrong number of names"),
        (("split", ["fish_1"], 5, 9), "takes no --to"),
        (("history",), "There is no edit history"),
    ]:
        with pytest.raises(UserError, match=complaint):
            edit(project, video, *arguments)
    assert quality(project, video).edits == 6


@pytest.mark.parametrize("tracker", ["identity", "bytetrack"])
@pytest.mark.parametrize("new_masks", [False, True])
def test_linking_again_keeps_a_persons_edits(edits, tracker, new_masks):
    edits.swap("fish_1", "fish_2", 30)
    edits.rename("fish_3", "Wanda")
    edits.delete("fish_1", 5, 9)
    edits.interpolate("Wanda", 0, 59)
    before = names(edits)
    for _ in range(2):
        segmentation = results.current_segmentation(edits.project, edits.video)
        if new_masks:
            segmentation = store_detections(edits.project, edits.video, FISH, lambda frame: lanes(frame, 1)[::-1])
        carried = link_video(segmentation, LinkSettings(animals=3, tracker=tracker, appearance=False))
        assert carried.edits and not carried.lost and "carried over" in str(carried)
        assert names(edits) == before
        assert tracks(edits.project, edits.video).interpolated.sum() == 20


def test_edits_that_cannot_be_carried_over_are_reported(edits):
    edits.swap("fish_1", "fish_2", 30)
    elsewhere = store_detections(edits.project, edits.video, FISH, lambda frame: lanes(frame, 60))
    carried = link_video(elsewhere, LinkSettings(tracker="motion"))
    assert (carried.edits, carried.masks, carried.lost) == (1, 4, 4) and "4 of the 4 masks" in str(carried)


def plant_swaps(segmentation, count, seed):
    """Exchange names in the raw result where two animals pass closest. Returns each swap's frame and place."""
    project, video, rng = segmentation.project, segmentation.video, np.random.default_rng(seed)
    found = tracks(project, video)
    pairs = found.merge(found, on="frame").query("individual_x < individual_y and 30 < frame < 570")
    pairs = pairs.assign(apart=np.hypot(pairs.x_x - pairs.x_y, pairs.y_x - pairs.y_y)).sort_values("apart")
    pairs, planted = pairs[pairs.apart < 0.5 * SHOAL.length].drop_duplicates(["individual_x", "individual_y"]), []
    for pair in pairs.iloc[rng.permutation(len(pairs))[:count]].itertuples():
        a, b = found.set_index("detection").individual[[pair.detection_x, pair.detection_y]]
        later = found.frame >= pair.frame
        found.loc[later, "individual"] = found.individual[later].replace({a: b, b: a})
        planted.append((pair.frame, pair.x_x, pair.y_x))
    run = results.current_run(project, video)
    links = results.read_links(project, video, run)
    links = links.set_column(1, links.field(1), pa.array(found.sort_values("detection").individual))
    results.save_links(project, video, run, links, [], results.tracks_version(project, video))
    return planted


@pytest.mark.parametrize("seed", [0, 1])
def test_planted_swaps_come_first_in_the_queue(shoal, seed):
    segmentation, _ = shoal
    planted = plant_swaps(segmentation, 10, seed)
    first = review_queue(segmentation.project, segmentation.video)[:20]
    listed = [
        any(m.start_frame <= frame <= m.stop_frame and np.hypot(m.x - x, m.y - y) < SHOAL.length for m in first)
        for frame, x, y in planted
    ]
    assert len(listed) == 10 and sum(listed) >= 9


def test_answering_the_queue_repairs_the_tracks(shoal):
    segmentation, truth = shoal
    project, video = segmentation.project, segmentation.video
    right = idf1(truth, tracks(project, video), 24)
    plant_swaps(segmentation, 3, 2)
    assert idf1(truth, tracks(project, video), 24) < right - 0.05
    for _ in range(3):
        worst = review_queue(project, video)[0]
        Proofreader(project, video).swap(worst.individual, worst.partner, worst.frame)
    assert idf1(truth, tracks(project, video), 24) == pytest.approx(right, abs=0.005)


def test_a_new_solve_obeys_a_person_even_against_appearance(shoal):
    segmentation, _ = shoal
    project, video = segmentation.project, segmentation.video
    Proofreader(project, video).swap("squid_1", "squid_2", 300)
    edited = tracks(project, video).query("frame in (299, 300)")
    link_video(segmentation, LinkSettings(animals=8))
    again = tracks(project, video)
    assert again.query("frame in (299, 300)").detection.tolist() == edited.detection.tolist()
    assert again.individual.nunique() == 8 and not again.duplicated(["frame", "individual"]).any()


def test_scores_worked_by_hand():
    truth = pd.DataFrame(
        [(n, name, 0, y) for n in range(10) for name, y in (("a", 0), ("b", 100))],
        columns=["frame", "individual", "x", "y"],
    )
    swapped = truth.assign(individual=np.where((truth.frame >= 7) == (truth.individual == "a"), "one", "two"))
    scores = score(truth, swapped, 5)
    assert (scores["IDF1"], scores["MOTA"], scores["switches"]) == pytest.approx((0.7, 0.9, 2))
    assert scores["HOTA"] == pytest.approx(np.sqrt(0.7 * 7 / 13 + 0.3 * 3 / 17))
    assert score(truth, truth.iloc[:0], 5)["IDF1"] == 0


def test_the_edit_and_evaluate_commands(edits, tmp_path):
    tracks(edits.project, edits.video).to_csv(tmp_path / "truth.csv")
    assert "Swapped" in cli("edit", edits.project.root, "pair.mp4", "swap", "fish_1", "fish_2", "--from", 45).stdout
    header, row = cli("evaluate", edits.project.root, "pair.mp4", "--truth", tmp_path / "truth.csv").stdout.splitlines()
    assert dict(zip(header.split()[1:], row.split()[2:], strict=True))["IDF1"] == str(130 / 160)
