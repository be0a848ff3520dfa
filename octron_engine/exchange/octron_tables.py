"""OCTRON writes a table for each track. Those of one video that are imported one by one make one result."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from storage import results, runs, schemas
from storage.detections import Segmentation
from storage.edits import Edit
from storage.project import Project
from storage.videos import Video, unused_name

MODEL = "imported (OCTRON)"
_ROWS = schemas.DETECTIONS.append(pa.field("individual", pa.string()))


@dataclass(frozen=True)
class EarlierTracks:
    """Detections with the names that they were imported under, and the edits made since. By default there are none."""

    rows: pa.Table = field(default_factory=_ROWS.empty_table)
    edits: Sequence[Edit] = ()
    labels: Sequence[str] = ()
    stride: int = 0
    files: str = ""

    def counts_in(self, frames: pd.Series) -> np.ndarray:
        """How many detections each of these frames has."""
        return np.asarray(self.rows["frame"].to_pandas().value_counts().reindex(frames, fill_value=0))

    def free(self, names: pd.Series) -> pd.Series:
        """The names, changed where an edit has used one, since the edit would otherwise apply to it too."""
        taken = {name for edit in self.edits for name in (edit.individual, edit.other)}
        return names.map({name: unused_name(name, taken) for name in names.unique()})


def tracks_to_join(project: Project, path: Path, names: set[str], video: Video) -> EarlierTracks | None:
    """The video's result, if `path` is a lone table, and the result is from OCTRON's tables of other tracks."""
    if not (path.is_file() and (run := results.current_run(project, video))):
        return None
    found, links = Segmentation.load(project, video, run.segmentation), runs.read_links(project, video, run)
    if found.run.model != MODEL or found.run.masks or names & set(links["individual"].unique().to_pylist()):
        return None
    detections = found.between(0, video.frame_count).replace_schema_metadata()
    owners = links["individual"].take(pc.index_in(detections["detection"], links["detection"]))
    labels, files = [label.name for label in found.run.labels], str(found.run.settings["file"])
    rows = detections.append_column("individual", owners).cast(_ROWS)
    return EarlierTracks(rows, runs.edit_log(project, video, run), labels, found.run.stride, files)
