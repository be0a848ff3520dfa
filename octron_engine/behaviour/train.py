"""Use case: learn one behaviour from labels, test it beside the best rule, and find it in videos."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa

from octron_engine.behaviour.classifier import Classifier, classifier_path
from octron_engine.behaviour.detect import detect
from octron_engine.behaviour.folds import FOLDS, folds_of
from octron_engine.behaviour.held_out import held_out_scores
from octron_engine.behaviour.learning import DOUBTS, FeatureTable, best_rule, examples_of, grow_trees
from octron_engine.behaviour.settings import Measure, Recipe
from octron_engine.behaviour.truth import Truth, watched_truths
from octron_engine.core.intervals import runs
from octron_engine.core.progress import Progress, silent
from storage import history, lake
from storage.damage import despite_damage
from storage.errors import UserError
from storage.files import new_id
from storage.project import Project
from storage.videos import Video, undamaged

POINT_S = 0.25  # A point event is learnt as this long before and after it.


def _in_use(project: Project) -> set[str]:
    """The classifiers that any video's events come from. It is a `UserError` if damage hides some."""
    notes = (lake.note(path, "recipe") for path in project.lake.glob("events/video_id=*/[!.]*.parquet"))
    return {name for note in notes if note and (name := json.loads(note).get("classifier"))}


def _widened(truth: Truth, fps: float) -> Truth:
    around = (truth.points + round(POINT_S * fps) * np.array([-1, 1])).clip(0, len(truth.watched) - 1)
    return replace(truth, states=np.concatenate([truth.states, around]), points=truth.points[:0])


def rivals_of(measure: Measure) -> dict[str, Measure]:
    """A measure, and the same keypoints measured the other way."""
    points = ["edge"] if measure.partner_point == "edge" else [measure.partner_point, "nearest", "centroid"]
    return {point: measure.model_copy(update={"partner_point": point}) for point in points}


@despite_damage
def learn(
    project: Project,
    videos: Sequence[Video],
    measures: Mapping[str, Measure],
    behaviors: Sequence[str],
    name: str = "",
    progress: Progress = silent,
) -> Classifier:
    """Learn from those of the videos that have labels, and store events called `name` for all of them.

    The rule may use any of the measures, and the classifier sees them all.
    """
    chosen, videos = list(measures.values()), undamaged(videos)
    labelled = watched_truths(project, videos, behaviors, chosen[0].pair)
    truths = [_widened(truth, video.fps) for video, truth in labelled.items()]
    progress("Measuring")
    tables = [FeatureTable.of(project, video, chosen) for video in labelled]
    if len({own.axes for own in tables}) > 1:
        raise UserError("Some of these videos are tracked in 2D and some in 3D. Choose those of one kind.")
    folds, split = folds_of(project, dict(zip(labelled, truths, strict=True)))
    held_out = held_out_scores(tables, truths, folds, progress)
    how = f"Each of {len(folds)} groups of {split} was scored by a classifier and a rule chosen on the others."
    progress("Learning from all the labels", FOLDS, FOLDS + 1)
    examples = examples_of(tables, truths, [truth.judged for truth in truths])
    model, notes = grow_trees(examples), [how, *(note for truth in truths for note in truth.notes)]
    if any(len(truth.points) for truth in labelled.values()):
        notes.append(f"A point event counts as lasting from {POINT_S} s before it to {POINT_S} s after.")
    classifier = Classifier(
        measures=tuple(chosen),
        rule=best_rule([own.doubt(model) for own in tables], truths, DOUBTS, tables[0].fps)[1],
        axes=tables[0].axes,
        frames={video.id: runs(truth.judged).tolist() for video, truth in zip(labelled, truths, strict=True)},
        held_out=held_out,
        notes=tuple(notes),
    )
    recipe = Recipe(behavior=name or behaviors[0], measure=chosen[0], classifier=new_id())
    table = pa.table({f"column{number}": values for number, values in enumerate(examples.T)})
    lake.write(classifier_path(project, str(recipe.classifier)), table, classifier=classifier.model_dump_json())
    before = set[str]()
    with suppress(UserError):  # No classifier is then removed.
        before = _in_use(project)
    with history.step(f"Learnt “{recipe.behavior}” from the labels"):
        for done, video in enumerate(videos):
            progress("Finding events", done, len(videos))
            detect(project, video, recipe)
        for replaced in before and before - _in_use(project):
            history.remove_file(project, classifier_path(project, replaced), "a classifier that no events use")
    return classifier
