"""Other tools measure in a file's own pixels, which may not be square. Everything stored here is in square ones."""

import json
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa

from octron_engine.core.resizing import Resizing
from octron_engine.video import pictures
from octron_engine.video.container import decoded, open_video, stamped_packets
from octron_engine.video.pixels import own_size
from storage import cameras, history, lake, results
from storage.arenas import Arena, read_arenas, save_arenas
from storage.bounds import is_3d
from storage.detections import Segmentation, masks_of
from storage.errors import UserError
from storage.files import new_id
from storage.project import Project
from storage.setups import Circle, Head, Point, read_setup, update_setup
from storage.videos import Video, locate

SQUARE = "square_pixels"  # Among the settings of imported tracks: whether their file was in square pixels.


def from_file(project: Project, video: Video) -> Resizing:
    """From the pixels of a video's file, upright, to those of its picture here."""
    own = shown = video.width, video.height
    if note := lake.note(lake.part(project, "frames", video), "own_size"):
        own = tuple(json.loads(note))
    elif video.location and video.codec != pictures.CODEC:  # Release 0.2 did not note it.
        with suppress(UserError):
            container, stream = open_video(locate(project, video))
            with container:
                own = next((own_size(frame) for frame, _ in decoded(stream, stamped_packets(container, stream))), own)
    return Resizing(own, shown)


def square_imported(project: Project, video: Video, absent: Video) -> None:
    """Tracks were imported as `absent`, before the video came. Bring them and its set-up into its picture."""
    stretch, run = from_file(project, video), results.current_run(project, video)
    if not (stretch and run) or is_3d(project, video) or (absent.width, absent.height) == stretch.target:
        return
    old = Segmentation.load(project, absent, run.segmentation)
    if old.run.settings.get(SQUARE):
        return
    new = Segmentation(project, video, old.run.model_copy(update={"id": new_id()}))
    for part in range(new.part_count):
        table = lake.read(old.part_path(part))
        new.write_part(part, _stretched(table, stretch, old.run.masks) if len(table) else table, [])
    new.save()
    links, edits = results.read_links(project, video, run), results.edit_log(project, video, run)
    moved = run.model_copy(update={"segmentation": new.run.id})
    with history.recording(project, "pixels", "Converted the imported coordinates to square pixels", video=video):
        results.save_links(project, video, moved, links, edits, results.tracks_version(project, video))
        _stretch_setup(project, video, stretch)


def _stretch_setup(project: Project, video: Video, stretch: Resizing) -> None:
    """A scale does not say in which direction it was measured, and is taken to be the width of a file's pixel."""

    def moved(points: Sequence[Point]) -> list[list[float]]:
        return list(stretch.points(points).tolist()) if points else []

    def placed(own: Circle | Head) -> dict[str, float]:
        return dict(own) | dict(zip("xy", moved([(own.x, own.y)])[0], strict=True))

    setup, factors = read_setup(project, video), stretch.factors
    wall = setup.boundary and placed(setup.boundary) | {"radius": setup.boundary.radius * np.sqrt(factors.prod())}
    update_setup(
        project,
        video,
        mm_per_px=setup.mm_per_px and setup.mm_per_px / factors.prod(),  # Only one of the factors is not 1.
        boundary=wall,
        landmarks=moved(setup.landmarks),
        zones=[{"name": zone.name, "outline": moved(zone.outline)} for zone in setup.zones],
        heads={name: placed(head) for name, head in setup.heads.items()},
    )
    if arenas := read_arenas(project, video):
        save_arenas(project, video, [Arena(**dict(own) | {"outline": moved(own.outline)}) for own in arenas])
    for recording, group in cameras.groups(project).items():
        views = list(group.views)
        for at, view in enumerate(views):
            if view.video == video.name and view.crop:
                first, last = moved([view.crop[:2], view.crop[2:]])
                views[at] = view.model_copy(update={"crop": (*first, *last)})
        if tuple(views) != group.views:
            cameras.save_group(project, recording, group.model_copy(update={"views": tuple(views)}))


def _stretched(detections: pa.Table, stretch: Resizing, masked: bool) -> pa.Table:
    rows = stretch.measures(detections.to_pandas())
    if masked:
        masks = [stretch.mask(mask) for mask in masks_of(detections)]
        rows[["x0", "y0", "x1", "y1", "area"]] = [(*mask.box, mask.area) for mask in masks]
        rows["mask"] = [mask.encode() for mask in masks]
    if "points" in rows:
        rows["points"] = [stretch.points(np.reshape(own, (-1, 4))).ravel() for own in rows.points]
    return pa.Table.from_pandas(rows, detections.schema, preserve_index=False).replace_schema_metadata()
