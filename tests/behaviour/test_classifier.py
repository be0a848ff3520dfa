from dataclasses import replace

import numpy as np
import pytest

from octron_engine.behaviour import classifier
from octron_engine.behaviour.detect import current_bouts, recipes
from octron_engine.behaviour.evaluate import score
from octron_engine.behaviour.folds import folds_of, learnt_frames
from octron_engine.behaviour.train import learn
from octron_engine.behaviour.truth import read_truths
from octron_engine.core.intervals import runs
from octron_engine.track.adopt import store_poses
from octron_engine.track.review.proofread import Proofreader
from octron_engine.video.absent import absent_video
from storage.cameras import CameraGroup, save_group
from storage.errors import UserError
from storage.marks import Mark, add_mark
from storage.replicates import replicate_of
from tests.behaviour.encounters import FPS, TANK, encounters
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


def trial(project, name, **offsets):
    recording, views = absent_video(project, name, 1, FPS), [{"video": v, "offset_s": s} for v, s in offsets.items()]
    save_group(project, recording, CameraGroup(name=name, views=views))
    return recording


def test_two_cameras_of_one_trial_do_not_teach_each_other_random_labels(project):
    poses, views = encounters(5_000)[0], []
    starts = 1_000 + 100 * np.flatnonzero(np.random.default_rng(0).random(40) < 0.3)
    for name, late in (("top", 0), ("front", 1_000)):  # The front camera was started 20 s later.
        views.append(video := absent_video(project, name, 5_000 - late, FPS, TANK))
        own = {who: replace(p, points=p.points[late:], confidence=p.confidence[late:]) for who, p in poses.items()}
        store_poses(project, video, own, "simulated")
        boris(project, video, "noise", [(start, start + 99) for start in (starts - late).tolist()])
    trial(project, "trial", top=21, front=1)
    learnt = learn(project, views, dict(list(STRATEGIES.items())[:1]), ["noise"])
    scores = learnt.held_out["classifier"].scores()
    assert "time blocks" in learnt.notes[0] and scores["recall"] + scores["specificity"] < 1.25 and scores["f1"] < 0.5
    # Of the 9,000 frames watched, a quarter is reached at 1,000 + 1,250 / 2 of the top view, and half 1,125 later.
    second = folds_of(project, read_truths(project, views, ["noise"], ("cleaner", "client")))[0][1]
    assert [runs(own).tolist() for own in second.tested] == [[[1625, 2749]], [[625, 1749]]]
    assert (second.usable[0][1_000:] == second.usable[1]).all() and not second.usable[0][1_480:2_895].any()
    assert runs(learnt_frames(project, views[1], {views[0].id: [(900, 1_099)]})).tolist() == [[0, 99]]


def test_a_replicate_is_never_split_between_folds(project):
    videos = [simulated_pair(project, 1_500, 0, name) for name in "abcde"]
    recording = trial(project, "trial", a=0, b=0)
    for video in videos[1:3]:
        Proofreader(project, video).rename("client", "Ada")
    assert list(replicate_of(project, [*videos, recording]).values()) == [*["c + trial"] * 3, "d", "e", "c + trial"]
    assert len(set(replicate_of(project, [videos[0], videos[2]]).values())) == 1, "Ada is named only in the other view"
    folds, _ = folds_of(project, read_truths(project, videos, ["cleaning"], ("cleaner", "client")))
    assert [[int(own.all()) for own in fold.tested] for fold in folds] == [
        [1, 1, 1, 0, 0],
        [0, 0, 0, 1, 0],
        [0] * 4 + [1],
    ]
