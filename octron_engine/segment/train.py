"""Use case: train a model on the project's annotations, and score it on frames that it has not seen."""

import time

from octron_engine import __version__
from octron_engine.core.devices import pick_device
from octron_engine.core.progress import Progress, prefixed, silent
from octron_engine.models import families
from octron_engine.models.metrics import Comparison, evaluate
from octron_engine.models.protocol import detect
from octron_engine.models.training import Training, compare
from octron_engine.models.unknown import Unknowns
from octron_engine.segment.accuracy import curve_sizes
from octron_engine.segment.dataset import Dataset, build_dataset, with_images
from octron_engine.segment.keypoint_errors import error_caption, error_table, score_keypoints
from octron_engine.segment.pictures import side_by_side
from octron_engine.settings import KEYPOINT_CUTOFF, SegmentSettings, TrainSettings
from octron_engine.video.reader import frame_times
from storage.errors import UserError
from storage.files import atomic
from storage.models import KeypointScore, Model, Report, create_model, find_model
from storage.project import Project

NEARBY_S = 30


def train(
    project: Project, settings: TrainSettings = TrainSettings(), progress: Progress = silent, for_curve: bool = False
) -> Model:
    pick_device(settings.device)
    progress("Collecting annotations")
    dataset = build_dataset(project, settings)
    if settings.model != "compact":
        from octron_engine.models.yolo.weights import starting_point

        starting_point(settings, progress)  # Fail before a model folder is made.
    elif settings.weights:
        raise UserError("The compact model always trains from scratch; --weights is for the YOLO models.")
    model = create_model(
        project,
        settings.model,
        labels=dataset.labels,
        settings=settings.model_dump(mode="json"),
        split={part: [sample.ref for sample in samples] for part, samples in dataset.parts.items()},
        annotations=dataset.digest,
        version=__version__,
        for_curve=for_curve,
        keypoints=dataset.poses.names,
        masks=dataset.poses.masks,
    )
    return _run(model, dataset, settings, progress)


def resume_training(project: Project, name: str | None = None, progress: Progress = silent) -> Model:
    """Continue an interrupted training, by default the latest, from its last finished epoch."""
    model = find_model(project, name, done=False)
    if any(path.is_symlink() for path in (model.folder, *model.folder.rglob("*"))):
        raise UserError(f"{model.id} holds links, through which training could write elsewhere. Train a new model.")
    settings = TrainSettings(**model.record.settings)
    dataset = build_dataset(project, settings)
    if dataset.digest != model.record.annotations:
        raise UserError(f"The annotations have changed since {model.id} was started. Train a new model instead.")
    return _run(model, dataset, settings, progress)


def learning_curve(project: Project, settings: TrainSettings, progress: Progress = silent) -> list[Model]:
    """Models trained on random subsets of several sizes. None gets a second round, which would blur the sizes."""
    available = len(build_dataset(project, settings.model_copy(update={"max_frames": None})).parts["train"])
    subsets = [settings.model_copy(update={"max_frames": n, "second_round": False}) for n in curve_sizes(available)]
    return [train(project, subset, prefixed(progress, f"{subset.max_frames} frames"), True) for subset in subsets]


def _run(model: Model, dataset: Dataset, settings: TrainSettings, progress: Progress) -> Model:
    started = time.monotonic()
    with dataset.project.lock(f"model-{model.id}", busy=f"{model.id} is already being trained."):
        training = Training(model, dataset, Unknowns(dataset), settings, pick_device(settings.device), progress)
        families.fitter(settings.model)(training)
        cache = dataset.project.compiled if settings.model == "compact" else None  # Quick while PyTorch is loaded.
        segmenter = families.load_model(model, SegmentSettings(confidence=0.01, device=settings.device), cache)
        comparisons: list[Comparison] = []
        errors: list[KeypointScore] = []
        for sample, image in with_images(dataset.project, dataset.parts["test"]):
            progress("Scoring on held-out frames", len(comparisons), len(dataset.parts["test"]))
            comparisons.append(compare(sample, detect(segmenter, image), training.unknowns.of(sample, image)))
            errors += score_keypoints(sample, comparisons[-1].predicted, dataset.poses.names)
        report = evaluate(comparisons, [label.name for label in dataset.labels])
        report = (report if dataset.poses.masks else _without_masks(report)).model_copy(
            update={"keypoints": tuple(errors)}
        )
        for rank, score in enumerate(report.worst()):
            worst = comparisons[report.frames.index(score)]
            ((_, image),) = with_images(dataset.project, [s for s in dataset.parts["test"] if s.ref == worst.ref])
            with atomic(model.picture(rank)) as temporary:
                temporary.write_bytes(side_by_side(image, worst))
        notes = [meaning_of_scores(dataset), *dataset.poses.notes, *training.notes]
        if dataset.poses.names and comparisons and not errors:
            notes.append("No held-out frame has keypoints that a person placed, so their error is not known.")
        annotated = {(sample.video.id, sample.frame) for samples in dataset.parts.values() for sample in samples}
        if suspects := len(training.unknowns.suspect_frames & annotated):
            notes.append(
                f"In {suspects} annotated frames something moves that looks like an animal but has no "
                f"{'mask' if dataset.poses.masks else 'keypoints'}. "
                "It was not taught as background; if it is an animal, annotate it."
            )
        model.finish(report.model_copy(update={"notes": tuple(notes), "seconds": time.monotonic() - started}))
    return model


def _without_masks(report: Report) -> Report:
    """Stand-ins show whether animals were found, and nothing about outlines."""
    blank = dict.fromkeys(("mask_iou", "map50", "map50_95"))
    by_label = {label: scores.model_copy(update=blank) for label, scores in report.by_label.items()}
    overall = report.overall.model_copy(update=blank)
    return report.model_copy(update={"overall": overall, "by_label": by_label, "frames": (), "precision_at_recall": {}})


def meaning_of_scores(dataset: Dataset) -> str:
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


def summary(model: Model, cutoff: float = KEYPOINT_CUTOFF) -> str:
    report = model.report()
    named = {title: getattr(report.overall, name) for name, title in model.score_names.items()}
    lines = [f"Trained {model.id} on {len(model.record.split['train'])} frames in {report.seconds:.0f} s."]
    if report.held_out_frames:
        figures = ", ".join(f"{name} {'n/a' if value is None else f'{value:.3f}'}" for name, value in named.items())
        lines.append(f"On {report.held_out_frames} held-out frames: {figures}.")
    if report.keypoints:
        table = error_table(report.keypoints, cutoff).to_string(index=False, float_format="{:.2f}".format, na_rep="-")
        lines += [error_caption(cutoff), table]
    return "\n".join([*lines, *report.notes])
