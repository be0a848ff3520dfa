"""What a video's earlier result says about tracking it again: whether there is need, and how many animals it has."""

from datetime import timedelta
from typing import Any

from octron_engine.segment.inference import ModelChoice
from octron_engine.segment.ladder.order import Order
from octron_engine.segment.parts import recoverable
from octron_engine.settings import LinkSettings, TrackSettings
from octron_engine.track.link import animal_kinds, arenas_digest, counts_by_kind
from storage import results
from storage.arenas import read_arenas
from storage.errors import UserError
from storage.verdicts import read_verdict
from storage.videos import Video

# These decide where the work is done, and not what it finds.
_WHERE: dict[str, Any] = {
    "cluster": True,
    "segment": {"workers": True, "device": True},
    "link": {"device": True},
    "sam": {"device": True, "folder": True},
}


def with_count(choice: ModelChoice, video: Video, link: LinkSettings) -> LinkSettings:
    """The settings, with the video's last count of animals if they give none and it suits the model."""
    if link.animals is not None or not (run := results.current_run(choice.project, video)):
        return link
    last, kinds = run.settings.get("animals"), animal_kinds(choice.labels)
    if isinstance(last, dict):
        last = {kind: count for kind, count in last.items() if kind in kinds}
    elif len(kinds) > 1:
        last = None
    return LinkSettings(**dict(link) | {"animals": last})


def order_for(choice: ModelChoice, video: Video, settings: TrackSettings) -> Order:
    return Order(
        choice, video, settings, counts_by_kind(choice.labels, with_count(choice, video, settings.link).animals)
    )


def is_finished(choice: ModelChoice, video: Video, settings: TrackSettings) -> bool:
    """Whether the video has the result that these settings ask for.

    Settings that are all defaults accept any result, unless a model was trained or a mask corrected since.
    """
    project = choice.project
    try:
        run, masks = results.current_run(project, video), results.current_segmentation(project, video)
        if not (run and masks and results.tracks_version(project, video)) or masks.missing_parts():
            return False
        plain = settings.model_dump(exclude=_WHERE) == TrackSettings().model_dump(exclude=_WHERE)
        if masks.run.model.startswith("imported"):
            return plain
        arenas = read_arenas(project, video)
        if run.arenas is None:  # Release 0.2 did not note them.
            named = set(results.read_links(project, video, run)["arena"].drop_null().unique().to_pylist())
            same_arenas = bool(named) == bool(arenas) and named <= {arena.name for arena in arenas}
        else:
            same_arenas = run.arenas == arenas_digest(arenas)
        if not same_arenas or run.revision != masks.run.revision or recoverable(masks):
            return False
    except UserError:
        return False
    order, verdict = order_for(choice, video, settings), read_verdict(masks)
    if verdict and verdict.corrected != order.corrected:
        return False
    if plain:
        trained = choice.model.record.created + timedelta(seconds=choice.model.report().seconds)
        return masks.run.model == choice.name or run.created > trained
    wanted = with_count(choice, video, settings.link).model_dump(mode="json", exclude={"device"})
    same_masks = verdict.key == order.key if verdict else run.segmentation == choice.run_id
    return same_masks and wanted.items() <= run.settings.items()
