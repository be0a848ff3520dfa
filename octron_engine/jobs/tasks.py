"""What a background job can do."""

from dataclasses import dataclass

from octron_engine.core.registry import Lazy, Registry


@dataclass(frozen=True)
class Task:
    """`run(project, progress=..., **arguments)` is a use case. The user is shown its result as text."""

    run: Lazy
    queued: bool = True  # Heavy tasks take turns; the others start at once.
    idle: bool = False  # It gets only the processor time that nothing else wants.
    answers: bool = False  # Its result is a `Record`, which is kept for a page to show.


TASKS = Registry(
    "task",
    {
        "demo": Task(Lazy("workflows.demo:run_demo")),
        "add": Task(Lazy("video.add:add_videos"), queued=False),
        "proxy": Task(Lazy("video.proxy:make_proxy"), queued=False, idle=True),
        "propagate": Task(Lazy("annotate.annotate:propagate"), queued=False),
        "suggest": Task(Lazy("annotate.suggest:suggest_frames"), queued=False),
        "train": Task(Lazy("segment.train:train")),
        "resume": Task(Lazy("segment.train:resume_training")),
        "accuracy": Task(Lazy("segment.accuracy:score_models")),
        "curve": Task(Lazy("segment.train:learning_curve")),
        "track": Task(Lazy("track.track:track")),
        "correct": Task(Lazy("track.correct:carry_corrections")),
        "analyse": Task(Lazy("analysis.registry:analyse")),
        "classifier": Task(Lazy("behaviour.train:learn"), queued=False),
        "reconstruct": Task(Lazy("multiview.reconstruct:reconstruct"), queued=False),
        "match": Task(Lazy("jobs.answers:match_videos"), answers=True),
        "trackers": Task(Lazy("jobs.answers:compare_trackers"), answers=True),
        "import": Task(Lazy("exchange.imports:import_path"), queued=False),
        "export": Task(Lazy("exchange.exports:exported"), queued=False),
    },
)
