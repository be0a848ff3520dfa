"""Use case: score the events that rules and classifiers found against people's labels."""

from collections.abc import Mapping, Sequence

import pandas as pd

from octron_engine.behaviour.classifier import read_classifier
from octron_engine.behaviour.detect import current_bouts, recipes
from octron_engine.behaviour.folds import learnt_frames
from octron_engine.behaviour.scoring import Counts, score_bouts, score_table
from octron_engine.behaviour.settings import Recipe
from octron_engine.behaviour.truth import read_truths
from storage.damage import despite_damage
from storage.errors import UserError
from storage.project import Project
from storage.videos import Video, undamaged


def score(project: Project, sets: Mapping[Video, Recipe], behaviors: Sequence[str] = ()) -> tuple[Counts, list[str]]:
    """Score one stored set of each video, by default against the labels of its own name."""
    first = next(iter(sets.values()))
    truths = read_truths(project, list(sets), behaviors or [first.behavior], first.measure.pair)
    notes: list[str] = []
    for video, truth in truths.items():
        if name := sets[video].classifier:
            trained = learnt_frames(project, video, read_classifier(project, name).frames)
            truths[video] = truth.only(~trained)
            notes = ["Frames that the classifier learnt from, in any view, are left out."] if trained.any() else notes
    if not any(truth.judged.any() for truth in truths.values()):
        raise UserError("The classifier learnt from every labelled frame here. Its held-out scores come with training.")
    counts, more = score_bouts({video: current_bouts(project, video, sets[video]) for video in truths}, truths)
    return counts, more + notes


@despite_damage
def score_all(
    project: Project, videos: Sequence[Video], behaviors: Sequence[str] = (), name: str | None = None
) -> tuple[pd.DataFrame, list[str]]:
    """A column of scores for each source, behaviour and pair, or only for events called `name`; and notes on them."""
    sets, scores, notes = dict[str, dict[Video, Recipe]](), {}, []
    for video in undamaged(videos):
        for recipe in (recipe for recipe in recipes(project, video) if name in (None, recipe.behavior)):
            sets.setdefault(str(recipe), {})[video] = recipe
    for title, own in sets.items():
        try:
            counts, said = score(project, own, behaviors)
            scores[title] = counts.scores()
        except UserError as error:
            said = [str(error)]
        notes += [f"{title}: {note}" for note in said]
    if not scores:
        raise UserError(notes[0] if notes else "There are no such events to score. Run: octron-lab interactions")
    return score_table(scores), notes
