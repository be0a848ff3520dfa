"""Linking a stored segmentation into named individuals. No network that looks at whole frames runs here."""

import logging
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from octron_engine import __version__
from octron_engine.core.progress import Progress, silent
from octron_engine.settings import LinkSettings
from octron_engine.track.given import with_given
from octron_engine.track.kind import KindLinker
from octron_engine.track.names import name_tracks
from octron_engine.track.observations import Identities, Observations, observations_by_kind
from octron_engine.track.parts import attach
from octron_engine.track.review.carry import Carried, CarriedEdits, carry_over
from octron_engine.track.review.queue import refresh_queue
from octron_engine.track.trackers import TRACKERS, tracker_name
from storage import history, results, schemas
from storage.annotations import Annotations
from storage.arenas import Arena, read_arenas
from storage.detections import Segmentation
from storage.errors import UserError
from storage.files import digest, new_id, now
from storage.individuals import update_individuals
from storage.labels import Label
from storage.wording import option

log = logging.getLogger(__name__)


def animal_kinds(labels: Sequence[Label]) -> list[str]:
    """The kinds of animal that these labels belong to, each of which has its own count."""
    return list(dict.fromkeys(label.kind for label in labels if label.role != "scenery"))


def counts_by_kind(labels: Sequence[Label], animals: int | dict[str, int] | None) -> dict[str, int]:
    """The `animals` setting by kind, having checked it against a model's labels."""
    kinds = animal_kinds(labels)
    if isinstance(animals, int):
        if len(kinds) > 1:
            example = " ".join(option(f"--animals {kind}=N", f"Number of animals ({kind})") for kind in kinds)
            raise UserError(f"The model knows several kinds of animal, so give a count for each: {example}.")
        return dict.fromkeys(kinds, animals)
    if unknown := (animals or {}).keys() - kinds:
        raise UserError(f"The model has no kind of animal called {min(unknown)}. It has: {', '.join(kinds)}.")
    return animals or {}


def arenas_digest(arenas: Sequence[Arena]) -> str:
    return digest([arena.model_dump(mode="json") for arena in arenas])


def compute_links(
    segmentation: Segmentation,
    settings: LinkSettings,
    progress: Progress = silent,
    carried: Carried = Carried(),
    arenas: Sequence[Arena] | None = None,
) -> tuple[results.LinkRun, pa.Table]:
    """A run and its `schemas.LINKS`, which name the detections. Nothing is stored but learnt embeddings."""
    project, video = segmentation.project, segmentation.video
    tracker = tracker_name(settings.tracker, settings.options)
    log.info("Linking %s with the %s tracker and %d pinned names", video.name, tracker, len(carried.pins))
    counts = counts_by_kind(segmentation.run.labels, settings.animals)
    arenas = read_arenas(project, video) if arenas is None else arenas
    measures = segmentation.measures()
    measures = measures.filter(pc.invert(pc.is_in(measures["detection"], pa.array(carried.dropped, pa.int64()))))
    annotations = Annotations(project, video)
    tables, appearance, expected = [schemas.LINKS.empty_table()], dict[str, str](), list[int | None]()
    for kind, (main, *parts) in observations_by_kind(segmentation, measures).items():
        progress(f"Linking {video.name}")
        scenery = main.label.role == "scenery"
        count, own_arenas = counts.get(kind), [] if scenery else arenas
        linker = KindLinker(segmentation, main, own_arenas, count, settings, progress, carried.pins)
        owners = linker.link(TRACKERS["motion" if scenery else tracker])
        owners = with_given(annotations, main, owners, linker.arena_names)
        owners, names = name_tracks(annotations, main, owners, carried.pins, carried.names)
        arena_of = dict(zip(owners.number.tolist(), linker.arena_names, strict=True))
        tables += [_table(main, owners, names, arena_of)]
        tables += [_table(part, attach(main, owners, part), names, arena_of) for part in parts]
        appearance |= {kind: linker.embeddings_key} if linker.embeddings_key else {}
        expected += [] if scenery else [arena.animals or count for arena in arenas] or [count]
    run = results.LinkRun(
        id=new_id(),
        created=now(),
        segmentation=segmentation.run.id,
        tracker=tracker,
        settings=settings.model_dump(mode="json"),
        appearance=appearance,
        expected=sum(filter(None, expected)) if all(expected) else None,
        revision=segmentation.run.revision,
        arenas=arenas_digest(arenas),
        version=__version__,
    )
    return run, pa.concat_tables(tables)


def _table(seen: Observations, found: Identities, names: dict[int, str], arenas: dict[int, str | None]) -> pa.Table:
    rows = np.flatnonzero(found.number >= 0)
    numbers, position = np.unique(found.number[rows], return_inverse=True)
    columns = [seen.column("detection")[rows]]
    columns += [pa.array([texts[n] for n in numbers.tolist()], pa.string()).take(position) for texts in (names, arenas)]
    for values in (found.confidence, found.doubt):
        columns.append(pa.array(np.broadcast_to(values, len(seen))[rows].astype("f4"), from_pandas=True))
    return pa.table(columns, schema=schemas.LINKS)


def link_video(
    segmentation: Segmentation, settings: LinkSettings = LinkSettings(), progress: Progress = silent
) -> CarriedEdits:
    """Link, and make the result the video's current one. Returns what became of any edits. Earlier results stay."""
    project, video = segmentation.project, segmentation.video
    with history.step():
        while True:
            carried = carry_over(segmentation)
            run, links = compute_links(segmentation, settings, progress, carried)
            # If somebody edited the tracks meanwhile, link again with that edit too.
            if results.save_links(project, video, run, links, carried.edits(), replacing=carried.version):
                break
        objects, given = Annotations(project, video).objects.values(), links["individual"].unique().to_pylist()
        annotated = (item.individual for item in objects if item.label.role != "scenery" and not item.from_tracks)
        update_individuals(project, {name: {} for name in annotated if name in given})
    refresh_queue(project, video)
    return carried.summary
