"""Use case: train a model on the project's annotations, and score it on frames that it has not seen."""

import logging
import time
from collections.abc import Sequence
from dataclasses import replace

from octron_engine import __version__
from octron_engine.core.devices import pick_device
from octron_engine.core.progress import Progress, prefixed, silent
from octron_engine.models.families import FAMILIES
from octron_engine.models.protocol import CONFIDENT, Segmenter, detect
from octron_engine.models.training import Dataset, Sample, Training, Unknowns, with_images
from octron_engine.segment.accuracy import ScoredModels, score_models
from octron_engine.segment.dataset import build_dataset
from octron_engine.segment.inference import compile_folder
from octron_engine.segment.keypoint_errors import error_caption, error_table, score_keypoints
from octron_engine.segment.metrics import FramePrediction, compare, evaluate
from octron_engine.segment.pictures import side_by_side
from octron_engine.settings import KEYPOINT_CUTOFF, SegmentSettings, TrainSettings
from octron_engine.video.reader import frame_times
from storage.errors import UserError
from storage.files import atomic
from storage.in_use import using
from storage.models import KeypointScore, Model, Report, create_model, find_model
from storage.project import Project
from storage.videos import list_videos

log = logging.getLogger(__name__)
NEARBY_S = 30  # With held-out frames this close to training frames, the notes warn that the scores say little.
LADDER_NOTE = "Trained while tracking, on the annotations and on model-labelled frames. SAM 2 judges it on each video."
PAPER_SIZES = 60, 120, 240, 480, 960  # Training frames of the OCTRON paper's learning curve.


class TrainedModel(Model):
    """A model whose training has finished. It prints as its summary."""

    def summary(self, cutoff: float = KEYPOINT_CUTOFF) -> str:
        """Its scores and notes. The table of keypoint errors keeps those with a confidence of `cutoff` or more."""
        report = self.report()
        named = {title: getattr(report.overall, name) for name, title in self.score_names.items()}
        lines = [f"Trained {self.id} on {len(self.record.split['train'])} frames in {report.seconds:.0f} s."]
        if report.held_out_frames:
            figures = ", ".join(f"{name} {'n/a' if value is None else f'{value:.3f}'}" for name, value in named.items())
            lines.append(f"On {report.held_out_frames} held-out frames: {figures}.")
        if report.keypoints:
            table = error_table(report.keypoints, cutoff).to_string(
                index=False, float_format="{:.2f}".format, na_rep="-"
            )
            lines += [error_caption(cutoff), table]
        return "\n".join([*lines, *report.notes])

    def __str__(self) -> str:
        return self.summary()


def train(
    project: Project,
    settings: TrainSettings = TrainSettings(),
    progress: Progress = silent,
    for_curve: bool = False,
    lessons: Sequence[Sample] | None = None,
) -> TrainedModel:
    """Train a new model. One that is `for_curve`, or that the ladder gives `lessons`, never becomes the default.

    With lessons no frame is held out: SAM 2 judges the model on each video instead.
    """
    settings = settings.model_copy(update={"model": FAMILIES.name_of(settings.model)})
    pick_device(settings.device)
    progress("Collecting annotations")
    dataset = build_dataset(project, settings, gaps=lessons is None)
    if lessons is not None:
        everything = [sample for samples in (*dataset.parts.values(), lessons) for sample in samples]
        dataset = replace(dataset, parts={"train": everything, "val": [], "test": []})
    if check := FAMILIES[settings.model].check:
        check(settings, progress)  # Fail before a model folder is made.
    model = create_model(
        project,
        settings.model,
        labels=dataset.labels,
        settings=settings.model_dump(mode="json"),
        split={part: [sample.ref for sample in samples] for part, samples in dataset.parts.items()},
        annotations=dataset.digest,
        version=__version__,
        for_curve=for_curve,
        by_ladder=lessons is not None,
        keypoints=dataset.poses.names,
        masks=dataset.poses.masks,
    )
    return _run(model, dataset, settings, progress)


def resume_training(project: Project, name: str | None = None, progress: Progress = silent) -> TrainedModel:
    """Continue an interrupted training, by default the latest, from its last finished epoch."""
    model = find_model(project, name, done=False)
    if any(path.is_symlink() for path in (model.folder, *model.folder.rglob("*"))):
        raise UserError(f"{model.id} holds links, through which training could write elsewhere. Train a new model.")
    settings = TrainSettings(**model.record.settings)
    dataset = build_dataset(project, settings)
    if dataset.digest != model.record.annotations:
        raise UserError(f"The annotations have changed since {model.id} was started. Train a new model instead.")
    return _run(model, dataset, settings, progress)


def learning_curve(project: Project, settings: TrainSettings, progress: Progress = silent) -> ScoredModels:
    """Train on random subsets of the paper's sizes, or of halvings if there are too few frames, and score them all."""
    available = len(build_dataset(project, settings.model_copy(update={"max_frames": None})).parts["train"])
    sizes = [size for size in PAPER_SIZES if size <= available]
    for size in sizes if len(sizes) >= 3 else sorted({max(1, available >> shift) for shift in range(4)}):
        subset = settings.model_copy(update={"max_frames": size, "second_round": False})  # It would blur the sizes.
        train(project, subset, prefixed(progress, f"{size} frames"), for_curve=True)
    return score_models(project, progress)


def _run(model: Model, dataset: Dataset, settings: TrainSettings, progress: Progress) -> TrainedModel:
    started, family, project = time.monotonic(), FAMILIES[settings.model], dataset.project
    in_use = using(project, f"Training {model.id}", [model.id, *(video.name for video in list_videos(project))])
    with project.lock(f"model-{model.id}", busy=f"{model.id} is already being trained."), in_use:
        epochs, device = settings.epochs or family.epochs, pick_device(settings.device)
        log.info("Training %s for %d epochs on %s; left out: %s", model.id, epochs, device, dict(dataset.left_out))
        family.fit(training := Training(model, dataset, Unknowns(dataset), settings, epochs, device, progress))
        scoring = SegmentSettings(confidence=0.01, device=settings.device)  # Average precision needs the faint ones.
        cache = compile_folder(project, scoring) if family.quick_to_compile else None
        report = _score(training, family.load(model, scoring, cache))
        model.finish(
            report.model_copy(update={"notes": _notes(training, report), "seconds": time.monotonic() - started})
        )
    return TrainedModel(model.folder, model.record)


def _score(training: Training, segmenter: Segmenter) -> Report:
    """Also stores pictures of the worst frames."""
    dataset, test = training.dataset, training.dataset.parts["test"]
    frames, errors = list[FramePrediction](), list[KeypointScore]()
    for sample, image in with_images(dataset.project, test):
        training.progress("Scoring on held-out frames", len(frames), len(test))
        frames.append(compare(sample, detect(segmenter, image), training.unknowns.of(sample, image)))
        errors += score_keypoints(sample, frames[-1].predicted, dataset.poses.names)
    report = evaluate(frames, [label.name for label in dataset.labels]).model_copy(update={"keypoints": tuple(errors)})
    if not dataset.poses.masks:
        return _without_masks(report)
    for rank, score in enumerate(report.worst()):
        worst = frames[report.frames.index(score)]
        ((_, image),) = with_images(dataset.project, [sample for sample in test if sample.ref == worst.ref])
        predicted = [found.mask for found in worst.predicted if found.confidence >= CONFIDENT]
        with atomic(training.model.picture(rank)) as temporary:
            temporary.write_bytes(side_by_side(image, [mask for _, mask in worst.truth], predicted))
    return report


def _notes(training: Training, report: Report) -> tuple[str, ...]:
    dataset = training.dataset
    notes = [
        LADDER_NOTE if training.model.record.by_ladder else _meaning_of_scores(dataset),
        *dataset.poses.notes,
        *training.notes,
    ]
    if dataset.poses.names and report.held_out_frames and not report.keypoints:
        notes.append("No held-out frame has keypoints that a person placed, so their error is not known.")
    annotated = {(sample.video.id, sample.frame) for samples in dataset.parts.values() for sample in samples}
    if suspects := len(training.unknowns.suspect_frames & annotated):
        notes.append(
            f"In {suspects} annotated frames something moves that looks like an animal but has no "
            f"{'mask' if dataset.poses.masks else 'keypoints'}. "
            "It was not taught as background; if it is an animal, annotate it."
        )
    return tuple(notes)


def _without_masks(report: Report) -> Report:
    """Stand-ins show whether animals were found, and nothing about outlines."""
    blank = dict.fromkeys(("mask_iou", "map50", "map50_95"))
    by_label = {label: scores.model_copy(update=blank) for label, scores in report.by_label.items()}
    overall = report.overall.model_copy(update=blank)
    return report.model_copy(update={"overall": overall, "by_label": by_label, "frames": (), "precision_at_recall": {}})


def _meaning_of_scores(dataset: Dataset) -> str:
    test = dataset.parts["test"]
    if not test:
        return "There were too few annotated frames to hold any out, so this model has no scores."
    source, labels = ("the annotations",) * 2 if dataset.poses.names else ("SAM 2", "SAM 2's masks")
    if dataset.by_video:
        return f"The scores measure agreement with {labels}, not with the truth, on videos that were not trained on."
    gaps = []
    for video in {sample.video for sample in test}:
        times = frame_times(dataset.project, video)
        trained = times[[sample.frame for sample in dataset.parts["train"] if sample.video == video]]
        gaps += [abs(trained - times[sample.frame]).min() for sample in test if sample.video == video and len(trained)]
    if gaps and min(gaps) < NEARBY_S:
        return (
            f"The scores only measure agreement with {source} on nearby frames, {min(gaps):.2g} to {max(gaps):.2g} s "
            "from training frames. They do not show accuracy over the whole recording."
        )
    return f"The scores measure agreement with {labels}, not with the truth, at other times of the training videos."
