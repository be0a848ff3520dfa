"""The SQL views as tidy files: one view in a file, or in a folder every view that has rows."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from octron_engine.analysis.registry import prepare_for
from octron_engine.exchange.export_request import ExportRequest
from octron_engine.formats.csv_out import write_csv
from octron_engine.tables.views import VIEWS
from storage import sql
from storage.errors import UserError

Save = Callable[[Path, pa.Schema, Iterable[pa.RecordBatch]], None]


def csv(request: ExportRequest, target: Path) -> None:
    def save(path: Path, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
        with path.open("w", encoding="utf-8", newline="") as file:
            write_csv(schema.names, batches, file)

    _tables(request, target, ".csv", save)


def parquet(request: ExportRequest, target: Path) -> None:
    def save(path: Path, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
        with pq.ParquetWriter(path, schema, compression="zstd") as out:
            for batch in batches:
                out.write_batch(batch)

    _tables(request, target, ".parquet", save)


def _tables(request: ExportRequest, target: Path, suffix: str, save: Save) -> None:
    named, in_folder = request.settings.table, target.is_dir()
    if named and named not in VIEWS:
        raise UserError(f"There is no table {named}. Choose from: {', '.join(VIEWS)}.")
    everything, omissions = in_folder and not named, list[str]()
    for view in VIEWS if everything else [named or "tracks"]:
        path, lacking = target / f"{view}{suffix}" if in_folder else target, prepare_for(request.project, view)
        if _write(request, view, path, save) == 0 and everything:
            path.unlink()
        else:
            omissions += lacking
    for omission in dict.fromkeys(omissions):
        request.warn(omission)


def _write(request: ExportRequest, view: str, path: Path, save: Save) -> int:
    """Returns the number of rows."""
    query, parameters, sizes = f"select * from {view}", [], []
    if "video" in VIEWS[view](request.project).schema.names:
        query, parameters = f"{query} where list_contains(?, video)", [[video.name for video in request.videos]]

    def counted(reader: pa.RecordBatchReader) -> Iterator[pa.RecordBatch]:
        for batch in reader:
            request.progress(f"Writing {view}")
            sizes.append(len(batch))
            yield batch

    with sql.stream(request.project, query, parameters, time_limit_s=0) as reader:
        save(path, reader.schema, counted(reader))
    return sum(sizes)
