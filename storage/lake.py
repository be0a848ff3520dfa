"""Hive-partitioned Parquet: `lake/<table>/video_id=<id>/[run=<id>/]part*.parquet`. Every read verifies checksums.

A table that has to be worked out in order to be read, and cannot be written, is held in this program's memory instead.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import pyarrow as pa
import pyarrow.parquet as pq

from storage import seals
from storage.damage import Signature, damaged, signature
from storage.errors import UserError
from storage.files import atomic
from storage.folders import Unwritable
from storage.project import Project
from storage.videos import Video

if TYPE_CHECKING:
    import pyarrow.dataset as ds

ROW_GROUP = 65_536
WHOLE_BYTES = 256e6  # A larger dataset is not read through first. Its footers are verified, and each page that is used.

Result = TypeVar("Result")
_held: dict[Path, tuple[Signature, pa.Buffer]] = {}  # Each stands in for the file that had this signature.
_holding = ContextVar("holding", default=False)
_verdicts: dict[Path, tuple[Signature, bool]] = {}  # Whether the file with this signature is whole.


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
    if _holding.get():
        with pq.ParquetWriter(memory := pa.BufferOutputStream(), schema.with_metadata(notes), **options) as out:
            yield out
        _held[path] = signature(path), memory.getvalue()
        return
    with atomic(path) as temporary:
        with pq.ParquetWriter(temporary, schema.with_metadata(notes), **options) as out:
            yield out
            out.add_key_value_metadata(seals.BLANK)
        seals.seal(temporary)
    release(path)


def write(path: Path, table: pa.Table, **notes: str) -> None:
    with writer(path, table.schema, **notes) as out:
        out.write_table(table, row_group_size=ROW_GROUP)


def stored_or_held(work: Callable[[], Result]) -> Result:
    """Do work that writes tables which can be made again. If it cannot write, do it again with them held in memory."""
    with suppress(Unwritable):
        return work()
    token = _holding.set(True)
    try:
        return work()
    finally:
        _holding.reset(token)


def held(path: Path) -> pa.Buffer | None:
    """The content that stands in for a file, unless the file has been written since."""
    then, content = _held.get(path, ((), None))
    return content if content is not None and then == signature(path) else None


def held_paths(project: Project) -> list[Path]:
    return [path for path in list(_held) if path.is_relative_to(project.lake) and held(path) is not None]


def release(path: Path) -> None:
    _held.pop(path, None)


def exists(path: Path) -> bool:
    return path.is_file() or held(path) is not None


def _reads_through(path: Path) -> bool:
    """The nearest thing to a seal for a file that has none."""
    with pq.ParquetFile(path, page_checksum_verification=True) as file:
        return sum(map(len, file.iter_batches())) == file.metadata.num_rows


def _is_sound(path: Path, whole: bool) -> bool:
    now = signature(path)
    if (verdict := _verdicts.get(path)) and verdict[0] == now:
        return verdict[1] and seals.is_unbroken(path, whole=False) is not False
    if (unbroken := seals.is_unbroken(path, whole)) is None:
        return pq.read_schema(path) is not None
    if whole:
        _verdicts[path] = now, unbroken
    return unbroken


@contextmanager
def source(path: Path, whole: bool = True) -> Iterator[Path | pa.Buffer]:
    """What to read a table from, verified `whole` or else as far as its footer. Failing inside means it is damaged."""
    if (content := held(path)) is not None:
        yield content
        return
    try:
        if not _is_sound(path, whole):
            raise pa.ArrowInvalid("Its checksum is wrong.")
        yield path
    except (pa.ArrowException, OSError, UnicodeError) as error:
        if isinstance(error, MemoryError):
            raise
        if getattr(error, "errno", None) is None:  # It is not the system that failed, so trying again will not help.
            _verdicts[path] = signature(path), False
        raise damaged(path, "is damaged" if path.exists() else "is missing") from error


def verify(path: Path) -> None:
    """Read all of a file now, whatever was found before. It is a `UserError` if it is damaged."""
    _verdicts.pop(path, None)
    with source(path) as own:
        if own is path and not (seals.is_unbroken(path, whole=False) or _reads_through(path)):
            raise pa.ArrowInvalid("It has lost rows.")


def read(path: Path, columns: list[str] | None = None) -> pa.Table:
    with source(path) as own, pq.ParquetFile(own, page_checksum_verification=True) as file:
        if len(table := file.read(columns)) != file.metadata.num_rows:
            raise pa.ArrowInvalid("It has lost rows.")
        return table


def dataset(paths: Sequence[Path], schema: pa.Schema | None = None, encoded: Sequence[str] = ()) -> "ds.Dataset":
    """Files to scan as one table, inside `scanning`. The `encoded` columns stay dictionaries, which is quicker."""
    import pyarrow.dataset as ds
    from pyarrow.fs import LocalFileSystem

    checked = ds.ParquetFragmentScanOptions(page_checksum_verification=True)
    kind = ds.ParquetFileFormat(ds.ParquetReadOptions(dictionary_columns=encoded), checked)
    whole = sum(path.stat().st_size for path in paths if path.is_file()) <= WHOLE_BYTES
    fragments, failures, disk = [], list[UserError](), LocalFileSystem()
    for path in paths:
        try:
            with source(path, whole) as own:
                fragments.append(kind.make_fragment(str(path), disk) if own is path else kind.make_fragment(own))
        except UserError as error:  # Go on, so that one pass finds them all.
            failures.append(error)
    if failures:
        raise failures[0]
    schema = schema or schema_of(paths[0])
    words = pa.dictionary(pa.int32(), pa.string())
    schema = pa.schema([column.with_type(words) if column.name in encoded else column for column in schema])
    return ds.FileSystemDataset(fragments, schema, kind, disk)


@contextmanager
def scanning(paths: Sequence[Path]) -> Iterator[None]:
    """A scan that fails does not say in which file. Find out, and name it."""
    try:
        yield
    except Exception as error:
        cause = error.__cause__ or error
        from_arrow = isinstance(cause, pa.ArrowException | OSError) and getattr(cause, "errno", None) is None
        if from_arrow or "reading the stream" in str(error) or "arrow_scan" in str(error):  # As DuckDB words it.
            for path in paths:
                verify(path)
        raise


def schema_of(path: Path) -> pa.Schema:
    with source(path, whole=False) as own:
        return pq.read_schema(own)


def notes(path: Path) -> dict[str, str]:
    """The notes in a file's footer; none if there is no such file."""
    if not exists(path):
        return {}
    with source(path, whole=False) as own:
        return {name.decode(): value.decode() for name, value in (pq.read_schema(own).metadata or {}).items() if value}


def note(path: Path, name: str) -> str | None:
    return notes(path).get(name)
