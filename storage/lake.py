"""Hive-partitioned Parquet: `lake/<table>/video_id=<id>/[run=<id>/]part*.parquet`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from storage.errors import ADVICE, UserError
from storage.files import atomic
from storage.project import Project
from storage.videos import Video

ROW_GROUP = 65_536


def partition(project: Project, table: str, video: Video) -> Path:
    return project.lake / table / f"video_id={video.id}"


def part(project: Project, table: str, video: Video) -> Path:
    """The one file of a table that holds a single current result for each video."""
    return partition(project, table, video) / "part.parquet"


def parts(project: Project, table: str) -> list[Path]:
    return sorted((project.lake / table).glob("video_id=*/part.parquet"))


@contextmanager
def writer(path: Path, schema: pa.Schema, **notes: str) -> Iterator[pq.ParquetWriter]:
    """Write a Parquet file in pieces. `notes` go into its footer, and so change together with the rows."""
    repeating = [field.name for field in schema if not pa.types.is_floating(field.type)]  # Measurements hardly repeat.
    options = {"compression": "zstd", "use_dictionary": repeating, "write_page_checksum": True}
    with atomic(path) as temporary, pq.ParquetWriter(temporary, schema.with_metadata(notes), **options) as out:
        yield out


def write(path: Path, table: pa.Table, **notes: str) -> None:
    with writer(path, table.schema, **notes) as out:
        out.write_table(table, row_group_size=ROW_GROUP)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowInvalid, OSError) as error:
        raise UserError(f"{path} is missing or damaged. {ADVICE}") from error


def read(path: Path, columns: list[str] | None = None) -> pa.Table:
    with reading(path), pq.ParquetFile(path, page_checksum_verification=True) as file:
        return file.read(columns)


def notes(path: Path) -> dict[str, str]:
    """The notes in a file's footer; none if there is no such file."""
    if not path.is_file():
        return {}
    with reading(path):
        return {name.decode(): value.decode() for name, value in (pq.read_schema(path).metadata or {}).items() if value}


def note(path: Path, name: str) -> str | None:
    return notes(path).get(name)
