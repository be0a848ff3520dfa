"""The SQL views as tidy files (one view in a file, or in a folder every view that has rows), and the bundle."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from octron_engine.exchange.bundle import write_bundle
from octron_engine.exchange.export_request import ExportRequest
from octron_engine.formats.table import write_csv
from octron_engine.tables import sql
from octron_engine.tables.views import VIEWS
from storage.errors import UserError


def export_bundle(request: ExportRequest, path: Path) -> None:
    write_bundle(request.project, path, request.progress)


def export_tables(request: ExportRequest, target: Path) -> None:
    named, in_folder = request.settings.table, target.is_dir()
    if named and named not in VIEWS:
        raise UserError(f"There is no table {named}. Choose from: {', '.join(VIEWS)}.")
    everything, omissions = in_folder and not named, list[str]()
    for view in VIEWS if everything else [named or "tracks"]:
        path = target / f"{view}{request.suffix}" if in_folder else target
        if _write(request, view, path, (lacking := list[str]()).append) == 0 and everything:
            path.unlink()
        else:
            omissions += lacking
    for omission in dict.fromkeys(omissions):
        request.warn(omission)


def _write(request: ExportRequest, view: str, path: Path, warn: sql.Warn) -> int:
    """Returns the number of rows."""
    query, parameters, sizes = f"select * from {view}", [], []
    if view != "individuals":
        query, parameters = f"{query} where list_contains(?, video)", [[video.name for video in request.videos]]

    def counted(reader: pa.RecordBatchReader) -> Iterator[pa.RecordBatch]:
        for batch in reader:
            request.progress(f"Writing {view}")
            sizes.append(len(batch))
            yield batch

    with sql.stream(request.project, query, parameters, time_limit_s=0, warn=warn) as reader:
        if request.suffix == ".csv":
            with path.open("w", encoding="utf-8", newline="") as file:
                write_csv(reader.schema.names, counted(reader), file)
        else:
            with pq.ParquetWriter(path, reader.schema, compression="zstd") as out:
                for batch in counted(reader):
                    out.write_batch(batch)
    return sum(sizes)
