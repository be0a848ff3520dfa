import io
import json
import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_bipartite_matching
from typer.testing import CliRunner

from octron_engine.behaviour.detect import detect, forget
from octron_engine.behaviour.evaluate import score
from octron_engine.behaviour.scoring import count
from octron_engine.behaviour.settings import Grid, Recipe, Rule
from octron_engine.behaviour.summary import undecided
from octron_engine.behaviour.sweep import compare_proportions, sweep
from octron_engine.behaviour.truth import Truth
from octron_engine.cli import app
from octron_engine.core.intervals import runs
from octron_engine.exchange.imports import import_path
from octron_engine.plots.dashboards import pins_of
from octron_engine.plots.registry import draw
from octron_engine.video.absent import absent_video
from storage.errors import UserError
from storage.events import observed_spans, read_events
from storage.marks import Mark, add_mark
from storage.project import Project
from tests.behaviour.helpers import A_TO_B, boris, near_in

RECIPE = Recipe(behavior="clean", measure=A_TO_B, rule=Rule(max_distance=6, min_frames=1))


@pytest.fixture
def video(project):
    video = near_in(project, 100, (10, 19), (22, 25), (40, 49), (80, 89))
    detect(project, video, RECIPE)
    return video


def mark(project, video, kind, span=(0, 0), **more):
    add_mark(project, video, Mark(kind=kind, behaviors=["clean"], subject="a", partner="b", span=span, **more))


def labels(project, video):
    events = read_events(project, video).to_pandas()
    return events[events.source == "labels"][["start_frame", "stop_frame"]].to_numpy().tolist()


def scores(project, video, *names):
    found = score(project, {video: RECIPE})[0].scores()
    return pytest.approx([found[name] for name in names], nan_ok=True)


@given(st.lists(st.tuples(st.booleans(), st.booleans()), min_size=1, max_size=40))
def test_counts_equal_those_made_one_by_one(frames):
    predicted, true = np.array(frames).T
    everywhere = np.ones(len(frames), bool)
    counts = count(runs(predicted), Truth(runs(true), runs(~everywhere), everywhere, ~everywhere, everywhere * 0.5))
    claimed, verdicts = set(), []
    for first, last in runs(predicted):
        touched = {start for start, stop in runs(true) if start <= last and stop >= first}
        verdicts.append("correct" if touched - claimed else "duplicate" if touched else "wrong")
        claimed |= touched
    assert [counts.correct, counts.duplicate, counts.wrong] == list(
        map(verdicts.count, ("correct", "duplicate", "wrong"))
    )
    assert counts.missed == len(runs(true)) - len(claimed)
    cells = [counts.true_positive, counts.false_positive, counts.false_negative, counts.true_negative]
    assert cells == [frames.count(cell) for cell in ((True, True), (True, False), (False, True), (False, False))]
    assert counts.to_watch_s == predicted.sum() / 2


def watched_whole(states, points=(), frames=3000, fps=30):
    everywhere, spans = np.ones(frames, bool), (np.array(own, int).reshape(-1, 2) for own in (states, points))
    return Truth(*spans, everywhere, ~everywhere, everywhere / fps)


@pytest.mark.parametrize(
    ("bouts", "states", "points", "precision", "recall"),
    [
        ([(0, 2999)], [(100, 159), (900, 959), (2000, 2059)], [], 0, 0),
        ([(0, 2999)], [(1000, 1999)], [], 0, 0),
        ([(0, 2999)], [], [(500, 500)], 0, 0),
        ([(0, 2999)], [(20, 2980)], [], 1, 1),
        ([(100, 229)], [(100, 159), (170, 229)], [], 1, 0.5),
        ([(100, 109), (120, 129)], [(100, 159)], [], 0.5, 1),
        ([(100, 249), (900, 1050)], [(100, 159), (900, 959)], [], 0.5, 0.5),  # Twice 60 frames and 30 more is 150.
        ([(450, 569)], [], [(500, 500)], 1, 1),
    ],
)
def test_a_bout_finds_one_event_of_about_its_length(bouts, states, points, precision, recall):
    found = count(np.array(bouts), watched_whole(states, points)).scores()
    assert (found["event_precision"], found["event_recall"], found["missed"]) == (precision, recall, 0)


def test_bouts_and_events_are_matched_as_scipy_matches_them():
    rng = np.random.default_rng(0)
    for _ in range(400):
        bouts, events = (runs(np.cumsum(rng.random(120) < rng.uniform(0.03, 0.7)) % 2 == 1) for _ in range(2))
        fits = [[a <= d and c <= b and b - a + 1 <= 2 * (d - c + 1) + 12 for c, d in events] for a, b in bouts]
        graph = csr_array(np.array(fits, int).reshape(len(bouts), len(events)))
        wanted = (maximum_bipartite_matching(graph) >= 0).sum()
        assert count(bouts, watched_whole(events, frames=120)).matched == wanted


def observation(path, files, events, **more):
    """A BORIS project. `files` gives each one's length, and `events` the start and stop of each bout of cleaning."""
    marks = [[time, "", "clean", "", ""] for event in events for time in event]
    about = {"file": {"1": list(files)}, "media_info": {"length": files}, "events": marks} | more
    codes = {"0": {"code": "clean", "type": "State event"}}
    path.write_text(json.dumps({"behaviors_conf": codes, "observations": {"one": about}}))
    return path


@pytest.mark.parametrize(
    ("length", "more", "precision"),
    [
        (100, {}, 2 / 10),
        (100, None, 2 / 10),  # As release 0.2 stored it.
        (60, {}, 2 / 6),
        (100, {"observation time interval": [20, 70]}, 2 / 5),
        (100, {"observation time interval": [20, 0], "time offset": 500}, 2 / 8),
    ],
)
def test_a_boris_observation_counts_for_its_whole_length(project, tmp_path, length, more, precision):
    video = near_in(project, 5000, *[(start, start + 49) for start in range(250, 5000, 500)])
    detect(project, video, RECIPE)
    if more is None:
        boris(project, video, "clean", [(2250, 2299), (2750, 2799)])
    else:
        events = np.array([(45, 45.98), (55, 55.98)]) + more.get("time offset", 0)
        import_path(project, observation(tmp_path / "a.boris", {"posed": length}, events.tolist(), **more))
    assert scores(project, video, "precision", "event_precision", "recall") == [precision, precision, 1]


def test_an_interval_runs_on_across_files_even_where_nothing_happened(project, tmp_path):
    videos = [absent_video(project, name, 100, 10) for name in "abc"]
    files, limit = dict.fromkeys("abc", 10), {"observation time interval": [4, 13]}
    import_path(project, observation(tmp_path / "a.boris", files, [(5, 6)], **limit))
    assert [observed_spans(project, video, "boris").tolist() for video in videos] == [[[40, 99]], [[0, 29]], []]


def test_only_watched_frames_are_scored(project, video):
    boris(project, video, "clean", [(12, 27), (60, 63)], subject="the cleaner", observed=(12, 63))
    names = "precision", "recall", "specificity", "correct", "wrong", "missed", "duplicate"
    assert scores(project, video, *names) == [12 / 22, 12 / 20, 22 / 32, 1, 1, 1, 1]
    assert "frames 12 to 63" in score(project, {video: RECIPE})[1][1]
    CliRunner().invoke(app, ["watched", str(project.root), "--labels", "clean"])
    assert scores(project, video, *names) == [12 / 34, 12 / 20, 58 / 80, 1, 2, 1, 1]
    mark(project, video, "review", (10, 19), kept=(10, 19))
    table = pd.read_csv(io.StringIO(CliRunner().invoke(app, ["score", str(project.root), "--format", "csv"]).stdout))
    assert table.set_index("score").iloc[:, 1][["accuracy", "f1", "to_watch"]].tolist() == [
        0.7,
        24 / 54,
        pytest.approx(0.34),
    ]


def test_reviewing_candidates_gives_labels_and_no_recall(project, video):
    mark(project, video, "review", (10, 19), kept=(12, 19))
    mark(project, video, "review", (40, 49))
    assert labels(project, video) == [[12, 19]]
    assert undecided(project, video, RECIPE).tolist() == [[22, 25], [80, 89]]
    unknown = "recall", "specificity", "missed", "event_recall"
    assert scores(project, video, "correct", "wrong", *unknown) == [1, 1, *[math.nan] * 4]
    with pytest.raises(UserError, match="watched"):
        sweep(project, [video], {"own": A_TO_B}, ["clean"], Grid())
    mark(project, video, "undo")
    assert undecided(project, video, RECIPE).tolist() == [[22, 25], [40, 49], [80, 89]]
    forget(project, video, RECIPE)
    assert labels(project, video) == [[12, 19]]


def test_point_events_count_by_event_alone(project, video):
    for frame in (15, 30, 45):
        mark(project, video, "point", (frame, frame))
    with pytest.raises(UserError, match="Labels alone"):
        score(project, {video: RECIPE})
    mark(project, video, "watched", (0, 59))
    assert scores(project, video, "correct", "wrong", "missed", "precision") == [2, 1, 1, math.nan]


@settings(max_examples=12)
@given(
    st.lists(
        st.tuples(st.sampled_from(["state", "state", "erase", "undo"]), st.integers(0, 30), st.integers(0, 6)),
        max_size=8,
    )
)
def test_undo_returns_to_the_labels_before(tmp_path_factory, steps):
    project = Project.create(tmp_path_factory.mktemp("marks"))
    video, history = absent_video(project, "v", 40, 10), [[]]
    for kind, first, length in steps:
        try:
            mark(project, video, kind, (first, first + length))
        except UserError:
            assert kind != "state"
        else:
            history = history[:-1] if kind == "undo" else [*history, labels(project, video)]
        assert labels(project, video) == history[-1]
        covered = [frame for start, stop in history[-1] for frame in range(start, stop + 1)]
        assert len(covered) == len(set(covered))
        assert kind == "undo" or (first in covered) == (kind == "state")


def test_the_sweep_and_the_overview(project, video):
    boris(project, video, "clean", [(10, 25), (20, 25), (80, 89)])
    mark(project, video, "watched", (0, 99))
    table, _ = sweep(
        project, [video], {"own": A_TO_B}, ["clean"], Grid(distances=[6], min_frames=[1, 5], margins=[0, 3])
    )
    assert table[["true_positive", "duplicate"]].to_numpy().tolist() == [[24, 1], [26, 0], [20, 0], [20, 0]]
    pins = {pin.figure: pin.parameters for pin in pins_of(project)}
    assert len(draw(project, "event_ethogram", **pins["event_ethogram"]).data) == 7
    budget = draw(project, "time_budget", **pins["time_budget"]).data
    assert budget.share.tolist() == pytest.approx([0.26, 0.34]) and budget.events.tolist() == [3, 4]


def test_the_four_tests_agree_with_scipy():
    found = compare_proportions((18, 11), (30, 25))
    chi = stats.chi2_contingency([[18, 12], [11, 14]], correction=False)
    t = stats.ttest_ind([1] * 18 + [0] * 12, [1] * 11 + [0] * 14)
    names = "pearson", "pearson_p", "adjusted_pearson", "pooled_t", "pooled_t_p", "z_p"
    expected = chi.statistic, chi.pvalue, chi.statistic * 54 / 55, t.statistic, t.pvalue, chi.pvalue
    assert [found[name] for name in names] == pytest.approx(expected)
    assert math.isnan(compare_proportions((3, 2), (3, 2))["z_p"])
