import numpy as np
import pytest

from octron_engine.behaviour import classifier
from octron_engine.behaviour.detect import current_bouts, recipes
from octron_engine.behaviour.evaluate import score
from octron_engine.behaviour.train import learn
from octron_engine.track.review.proofread import Proofreader
from storage.errors import UserError
from storage.marks import Mark, add_mark
from tests.behaviour.helpers import STRATEGIES, boris, simulated_pair


def test_it_halves_the_best_rules_false_positives_on_held_out_videos(project):
    videos = [simulated_pair(project, 10_000, seed, f"pair {seed}") for seed in (10, 11)]
    learnt = learn(project, videos, dict(list(STRATEGIES.items())[::3]), ["cleaning"])
    rule, matched = learnt.held_out["best rule"], learnt.held_out["classifier at the rule's recall"]
    assert "videos" in learnt.notes[0] and rule.scores()["recall"] > 0.5
    assert matched.true_positive >= rule.true_positive and matched.false_positive <= rule.false_positive / 2

    (recipe,) = recipes(project, videos[0])
    with pytest.raises(UserError, match="learnt from every labelled frame"):
        score(project, {videos[0]: recipe})
    before = current_bouts(project, videos[0], recipe)
    classifier._model.cache_clear()
    Proofreader(project, videos[0]).delete("client", 6_000, 9_999)
    after = current_bouts(project, videos[0], recipe)
    assert after[-1, 1] < 6_020 < before[-1, 1]
    assert after[after[:, 1] < 5_500].tolist() == before[before[:, 1] < 5_500].tolist()


def test_labels_unrelated_to_the_tracks_score_at_chance(project):
    video = simulated_pair(project, 4_000)
    starts = 100 * np.flatnonzero(np.random.default_rng(0).random(40) < 0.3)
    boris(project, video, "noise", [(start, start + 99) for start in starts.tolist()])
    add_mark(project, video, Mark(kind="watched", behaviors=["noise"], span=(0, 3_999)))
    learnt = learn(project, [video], dict(list(STRATEGIES.items())[:1]), ["noise"])
    scores = learnt.held_out["classifier"].scores()
    assert "time blocks" in learnt.notes[0] and scores["recall"] + scores["specificity"] < 1.25
