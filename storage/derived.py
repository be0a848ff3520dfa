"""The one rule for what is out of date.

Whatever is computed from other results declares its inputs as a `Derivation`. It is stored with a stamp, a digest of
those inputs, and is current while they give the same stamp. When they change it is withheld, and never deleted.
"""

import logging
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field, replace
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pyarrow as pa
from numpy.typing import ArrayLike
from pydantic import BaseModel, JsonValue

from storage import damage, earlier_stamps, lake
from storage.analysis_settings import chosen_settings
from storage.errors import UserError
from storage.files import Record, digest
from storage.project import Project
from storage.setups import read_setup
from storage.videos import Video

log = logging.getLogger(__name__)
Columns = Mapping[str, ArrayLike]
Tables = Mapping[str, Columns | pa.Table]


@dataclass(frozen=True)
class Derivation:
    """Some tables of the lake that are made together for each video, and everything that they are made from.

    Raise `version` whenever the algorithm's results change. Each of `sources` names the state of something stored for
    the video, and `pooled` that of something made from all the videos; None means that it is missing or out of date.
    `setup` lists the fields of the set-up that are read. Its or the settings' `ignored` fields do not count.
    """

    name: str
    version: int
    tables: Mapping[str, pa.Schema] = field(default_factory=dict)
    sources: tuple[Callable[[Project, Video], JsonValue], ...] = ()
    pooled: Callable[[Project], JsonValue] = lambda project: ""
    upstream: tuple["Derivation", ...] = ()
    setup: tuple[str, ...] = ()
    settings: type[BaseModel] = Record
    ignored: tuple[str, ...] = ()

    def without(self, *fields: str) -> "Derivation":
        """As an upstream of something that reads none of the columns that these fields decide."""
        return replace(self, ignored=(*self.ignored, *fields))

    def for_many(self) -> "Derivation":
        """For one pass over many videos, in which `pooled` is looked at only once."""
        return replace(self, pooled=cache(self.pooled))


def _notes(path: Path) -> dict[str, str]:
    """A damaged table has none, and so counts as missing."""
    with suppress(UserError):
        return lake.notes(path)
    return {}


def damage_in(project: Project, video: Video, derivation: Derivation, whole: bool = False) -> UserError | None:
    """What is wrong with its tables, if their footers or, with `whole`, any of their bytes are damaged."""
    try:
        for path in filter(lake.exists, (lake.part(project, table, video) for table in derivation.tables)):
            with lake.source(path, whole):
                pass
    except UserError as error:
        return error
    return None


def tell_damaged(project: Project, left_out: Iterable[Video], derivation: Derivation) -> None:
    """Say which of the videos that are left out of a result are so because its tables are damaged."""
    for video in sorted(left_out, key=lambda video: video.name):
        if error := damage_in(project, video, derivation):
            damage.tell(video.name, str(error))


def last_notes(project: Project, video: Video, derivation: Derivation) -> dict[str, str]:
    """The `settings` (JSON) and product `version` that it was last made with, current or not; none if it never was."""
    return _notes(lake.part(project, next(iter(derivation.tables)), video)) if derivation.tables else {}


def settings_of(project: Project, derivation: Derivation) -> Any:
    """The project's settings for it."""
    if not (fields := derivation.settings.model_fields):
        return derivation.settings()
    chosen = chosen_settings(project).get(derivation.name, {})
    return derivation.settings(**{name: value for name, value in chosen.items() if name in fields})


def stamp(project: Project, video: Video, derivation: Derivation) -> str | None:
    """A digest of the inputs as they are now; None if one is missing."""
    inputs = [source(project, video) for source in derivation.sources] + [derivation.pooled(project)]
    inputs += [stamp(project, video, upstream) for upstream in derivation.upstream]
    if None in inputs:
        return None
    if read := set(derivation.setup) - set(derivation.ignored):
        inputs.append(read_setup(project, video).model_dump(mode="json", include=read))
    settings = settings_of(project, derivation).model_dump(mode="json", exclude=set(derivation.ignored))
    return digest([derivation.name, derivation.version, settings, *inputs])


def is_current(project: Project, video: Video, derivation: Derivation, notes: Mapping[str, str] | None = None) -> bool:
    """Whether what is stored was made from the inputs as they are now.

    `notes` are those of a result that is not kept in the derivation's tables. Its stamp is the one called `stamp`.
    """
    found = [_notes(lake.part(project, table, video)) for table in derivation.tables] if notes is None else [notes]
    if not all(found):
        return False
    if any("stamp" in own for own in found):
        wanted = stamp(project, video, derivation)
        return wanted is not None and all(own.get("stamp") == wanted for own in found)
    return derivation.version <= earlier_stamps.SHOWN_UNTIL.get(derivation.name, 0) and all(
        earlier_stamps.holds(project, video, derivation.name, own, derivation.pooled) for own in found
    )


def is_superseded(project: Project, video: Video, derivation: Derivation) -> bool:
    """Whether the tables are of release 0.2, by an algorithm that has changed. They are shown until it is run again."""
    return derivation.version > 1 and (notes := last_notes(project, video, derivation)) != {} and "stamp" not in notes


def current_videos(project: Project, videos: Iterable[Video], derivation: Derivation) -> list[Video]:
    derivation = derivation.for_many()
    return [video for video in videos if is_current(project, video, derivation)]


def making(project: Project, video: Video, derivation: Derivation) -> AbstractContextManager[None]:
    """Keep others from making it at the same time."""
    return project.lock(f"{derivation.name}-{video.id}")


def ensure(
    project: Project, video: Video, derivation: Derivation, compute: Callable[[Any], Tables], hold: bool = True
) -> bool:
    """Unless the tables are current, store what `compute(settings)` gives for each. Says whether it had to.

    Columns are put in the order of the table's schema, NaN becomes NULL, and `video` is filled in. Tables that cannot
    be written are held in memory or, without `hold`, are an error.
    """

    def needed() -> bool:
        if damage_in(project, video, derivation, whole=True):
            return True
        return not is_current(project, video, derivation) or is_superseded(project, video, derivation)

    def write() -> None:
        for name, schema in derivation.tables.items():
            lake.write(lake.part(project, name, video), _table(tables[name], schema, video), **notes)

    for name in () if hold else derivation.tables:
        lake.release(lake.part(project, name, video))
    if not needed():
        return False
    with making(project, video, derivation):
        if not needed():
            return False
        log.info("Computing %s for %s, where it is missing or out of date", derivation.name, video.name)
        before, settings = stamp(project, video, derivation), settings_of(project, derivation)
        tables = compute(settings)
        # If an input changed meanwhile, nothing says which state of it was read.
        notes = {"stamp": before if before and before == stamp(project, video, derivation) else "unknown"}
        notes |= {"settings": settings.model_dump_json(), "version": version("octron-lab")}
        if hold:
            lake.stored_or_held(write)
        else:
            write()
    return True


def _table(columns: Columns | pa.Table, schema: pa.Schema, video: Video) -> pa.Table:
    if isinstance(columns, pa.Table):
        return columns
    own = pa.schema([column for column in schema if column.name != "video"])
    arrays = [pa.array(columns[column.name], from_pandas=True) for column in own]
    arrays = [
        array.cast(kind) if len(array) else pa.array([], kind) for array, kind in zip(arrays, own.types, strict=True)
    ]
    return pa.table([pa.repeat(video.name, len(arrays[0])), *arrays], schema=schema)


def out_of_date(derivation: Derivation, video: Video | None = None) -> UserError:
    where = f" of {video.name}" if video else ""
    return UserError(f"The {derivation.name} analysis{where} is missing or out of date. Run it again.")


def path_of(project: Project, video: Video, derivation: Derivation, table: str) -> Path:
    """The file of one of the tables, if they are current."""
    if not is_current(project, video, derivation):
        raise damage_in(project, video, derivation) or out_of_date(derivation, video)
    return lake.part(project, table, video)


def read(
    project: Project, video: Video, derivation: Derivation, table: str, columns: list[str] | None = None
) -> pa.Table:
    return lake.read(path_of(project, video, derivation, table), columns)
