"""Linking a stored segmentation into named individuals. No network that looks at whole frames runs here."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from octron_engine import __version__
from octron_engine.progress import Progress, silent
from octron_engine.settings import LinkSettings
from octron_engine.track.names import annotated_names, numbered_names
from octron_engine.track.observations import Identities, Observations
from octron_engine.track.parts import attach
from octron_engine.track.trackers import TRACKERS, Job, tracker_name
from storage import results, schemas
from storage.annotations import Annotations
from storage.detections import Segmentation
from storage.errors import UserError
from storage.files import new_id, now
from storage.labels import Label


def counts_by_kind(labels: Sequence[Label], animals: int | dict[str, int] | None) -> dict[str, int]:
    kinds = list(dict.fromkeys(label.kind for label in labels if label.role != "scenery"))
    if isinstance(animals, int):
        if len(kinds) > 1:
            example = " ".join(f"--animals {kind}=N" for kind in kinds)
            raise UserError(f"The model knows several kinds of animal, so give a count for each: {example}.")
        return dict.fromkeys(kinds, animals)
    if unknown := (animals or {}).keys() - kinds:
        raise UserError(f"The model has no kind of animal called {min(unknown)}. It has: {', '.join(kinds)}.")
    return animals or {}


def observations(segmentation: Segmentation, table: pa.Table) -> Observations:
    return Observations(
        table, segmentation.frames, segmentation.video.fps / segmentation.run.stride, segmentation.masks
    )


def compute_links(segmentation: Segmentation, settings: LinkSettings, progress: Progress = silent) -> pa.Table:
    video, labels = segmentation.video, segmentation.run.labels
    tracker = TRACKERS[tracker_name(settings.tracker, settings.options)]
    counts, measures = counts_by_kind(labels, settings.animals), segmentation.measures()
    annotations = Annotations(segmentation.project, video)
    taken = {key.individual for key in annotations.objects}
    tables = [schemas.LINKS.empty_table()]
    for kind in dict.fromkeys(label.kind for label in labels):
        progress(f"Linking {video.name}")
        own = {label: measures.filter(pc.field("label") == label.name) for label in labels if label.kind == kind}
        seen = {label: observations(segmentation, table) for label, table in own.items() if len(table)}
        if not seen:
            continue
        # The whole animal if it has a label, or else its largest part, is tracked; the other parts follow it.
        main = max(seen, key=lambda label: (label.role != "part", seen[label].area @ seen[label].confidence))
        job = Job(seen[main], counts.get(kind), settings.options)
        owners = (TRACKERS["motion"] if main.role == "scenery" else tracker).link(job)
        names = annotated_names(annotations, main.name, seen[main], owners.number)
        fresh = numbered_names(kind, taken)
        for number in dict.fromkeys(owners.number[owners.number >= 0].tolist()):
            names[number] = names.get(number) or next(fresh)
        for label, parts in seen.items():
            tables.append(_table(parts, owners if label == main else attach(seen[main], owners, parts), names))
    return pa.concat_tables(tables)


def _table(seen: Observations, identities: Identities, names: dict[int, str]) -> pa.Table:
    rows = np.flatnonzero(identities.number >= 0)
    numbers, position = np.unique(identities.number[rows], return_inverse=True)
    individual = pa.array([names[number] for number in numbers.tolist()], pa.string()).take(position)
    sure = np.full(len(rows), np.nan) if identities.confidence is None else identities.confidence[rows]
    return pa.table(
        [seen.column("detection")[rows], individual, pa.array(sure, pa.float32(), mask=np.isnan(sure))],
        schema=schemas.LINKS,
    )


def link_video(
    segmentation: Segmentation, settings: LinkSettings = LinkSettings(), progress: Progress = silent
) -> None:
    """Link, and make the result the video's current one. Earlier results stay in the lake."""
    links = compute_links(segmentation, settings, progress)
    run = results.LinkRun(
        id=new_id(),
        created=now(),
        segmentation=segmentation.run.id,
        tracker=tracker_name(settings.tracker, settings.options),
        settings=settings.model_dump(mode="json"),
        version=__version__,
    )
    results.save_links(segmentation.project, segmentation.video, run, links)
