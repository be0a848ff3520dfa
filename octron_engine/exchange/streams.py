"""Folders, queries and bundles as files that are handed over piece by piece, and never held whole."""

import codecs
import io
import zipfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from octron_engine.exchange.bundle import write_bundle
from octron_engine.formats.table import write_csv, write_rows
from octron_engine.tables import sql
from storage.project import Project
from storage.scratch import scratch_folder

PIECE_BYTES = 1 << 20


class _Pipe(io.RawIOBase):
    """A file that holds only what was written since it was last emptied."""

    def __init__(self) -> None:
        self._held = bytearray()

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._held += data
        return len(data)

    def emptied(self) -> bytes:
        held, self._held = self._held, bytearray()
        return bytes(held)


def _pieces(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        yield from iter(partial(file.read, PIECE_BYTES), b"")


def zipped(folder: Path) -> Iterator[bytes]:
    """A zip file that unpacks to the folder. Text is packed; videos, pictures and Parquet would gain nothing."""
    pipe, paths = _Pipe(), sorted(folder.rglob("*"))
    with zipfile.ZipFile(pipe, "w") as archive:
        archive.write(folder, folder.name)
        for path in paths:
            entry = zipfile.ZipInfo.from_file(path, path.relative_to(folder.parent), strict_timestamps=False)
            if entry.is_dir():
                archive.writestr(entry, b"")
                continue
            if path.suffix in (".csv", ".txt", ".json"):
                entry.compress_type = zipfile.ZIP_DEFLATED
            with archive.open(entry, "w") as member:
                for piece in _pieces(path):
                    member.write(piece)
                    yield pipe.emptied()
    yield pipe.emptied()


def bundled(project: Project) -> Iterator[bytes]:
    with scratch_folder(project.root) as folder:
        write_bundle(project, path := Path(folder, "bundle.zip"))
        yield from _pieces(path)


def query_csv(project: Project, query: str) -> Iterator[bytes]:
    """With the mark by which Excel knows UTF-8."""
    pipe = _Pipe()
    text = io.TextIOWrapper(pipe, "utf-8", newline="", write_through=True)  # type: ignore[type-var]
    with sql.stream(project, query, use="display") as reader:
        pipe.write(codecs.BOM_UTF8)
        write_csv(reader.schema.names, [], text)
        for batch in reader:
            write_rows(batch, text)
            yield pipe.emptied()
    yield pipe.emptied()


def query_parquet(project: Project, query: str) -> Iterator[bytes]:
    pipe = _Pipe()
    with sql.stream(project, query, use="parquet") as reader:
        names = sql.distinct_names(reader.schema.names)
        with pq.ParquetWriter(pipe, pa.schema(zip(names, reader.schema.types, strict=True))) as out:
            for batch in reader:
                out.write_batch(batch.rename_columns(names))
                yield pipe.emptied()
    yield pipe.emptied()
