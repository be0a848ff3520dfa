"""The analyses by name, and the use case that runs one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from pydantic import InstanceOf

from octron_engine.analysis import derivations
from octron_engine.core.progress import Progress, silent
from octron_engine.core.registry import Lazy, Registry
from octron_engine.settings import Settings
from storage import derived, history
from storage.analysis_settings import choose_settings
from storage.damage import despite_damage
from storage.derived import Derivation
from storage.errors import UserError
from storage.project import Project
from storage.results import has_masks
from storage.tracked import find_tracked
from storage.videos import Video


@dataclass(frozen=True)
class Analysis:
    """`measure(project, video, progress, settings)` gives the tables of `derivation` for one video.

    `fit(project, videos, settings, progress)` first does what concerns all the videos, and gives a `Pooled`.
    A `quick` analysis needs no masks, and is redone whenever it is needed.
    """

    derivation: Derivation
    measure: Lazy
    fit: Lazy | None = None
    quick: bool = False
    cleaned: bool = True  # Whether it reads cleaned tracks, and so is measured against the background.

    def ensure(self, project: Project, video: Video, progress: Progress = silent) -> None:
        """Redo it as it was last done, if it is missing or out of date."""
        derived.ensure(project, video, self.derivation, partial(self.measure, project, video, progress))


ANALYSES = Registry(
    "analysis",
    {
        "movement": Analysis(
            derivations.MOVEMENT, Lazy("analysis.movement:measure"), Lazy("analysis.movement:fit"), quick=True
        ),
        "occupancy": Analysis(derivations.OCCUPANCY, Lazy("analysis.occupancy:measure"), quick=True),
        "posture": Analysis(derivations.POSTURE, Lazy("analysis.posture:measure")),
        "shape": Analysis(derivations.SHAPE, Lazy("analysis.shape:measure"), Lazy("analysis.shape:fit")),
        "pattern": Analysis(
            derivations.PATTERN, Lazy("analysis.pattern.pattern:measure"), Lazy("analysis.pattern.pattern:fit")
        ),
        "regions": Analysis(
            derivations.REGIONS, Lazy("analysis.regions:measure"), Lazy("analysis.regions:fit"), cleaned=False
        ),
    },
)


@dataclass(frozen=True)
class Analysed:
    """The names of the videos that were `computed`, and of those `kept` because nothing that they need had changed."""

    analysis: str
    computed: list[str]
    kept: list[str]
    finding: str = ""

    def __str__(self) -> str:
        kept = f" Already up to date: {len(self.kept)}." if self.kept else ""
        count = len(self.computed)
        return f"Analysed {self.analysis} in {count} video{'s' * (count != 1)}.{kept} {self.finding}".strip()


@despite_damage
def analyse(
    project: Project,
    name: str,
    videos: Sequence[Video] | None = None,
    settings: Mapping[str, object] | InstanceOf[Settings] | None = None,  # A job's JSON must stay a mapping.
    progress: Progress = silent,
    hold: bool = False,
) -> Analysed:
    """Run an analysis on tracked videos, by default all, wherever it is not current.

    The settings that are given become the project's, for every video; the others stay as they were. With `hold`,
    results that cannot be written are held in memory for this program to read.
    """
    from octron_engine.trajectories.camera import camera_notes  # Slow to import, and listing does without it.

    if not hold:
        project.require_writable()
    analysis, finding = ANALYSES[name], ""
    derivation, computed, kept = analysis.derivation.for_many(), list[str](), list[str]()
    videos = find_tracked(project, [video.name for video in videos or ()])
    if not analysis.quick and not (videos := [video for video in videos if has_masks(project, video)]):
        raise UserError(f"The {name} analysis needs masks, and these tracks have none.")
    given = settings if isinstance(settings, Settings) else derivation.settings(**settings or {})
    chosen = derivation.settings(
        **dict(derived.settings_of(project, derivation)) | given.model_dump(exclude_unset=True)
    )
    with history.step():
        if analysis.fit:
            videos, chosen, finding = analysis.fit(project, videos, chosen, progress)
        if chosen != derived.settings_of(project, derivation):
            choose_settings(project, derivation.name, chosen)
    for done, video in enumerate(videos):
        progress(f"Analysing {derivation.name}", done, len(videos))
        ran = derived.ensure(project, video, derivation, partial(analysis.measure, project, video, progress), hold)
        (computed if ran else kept).append(video.name)
    cameras = camera_notes(project, videos) if analysis.cleaned else []
    return Analysed(derivation.name, computed, kept, "\n".join([finding, *cameras]).strip())
