"""What running work is reading or writing, so that it is not removed meanwhile."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from storage.errors import UserError
from storage.files import Record, new_id
from storage.project import Project


class Use(Record):
    work: str
    names: tuple[str, ...] | None


@contextmanager
def using(project: Project, work: str, names: Iterable[str] | None = None) -> Iterator[None]:
    """Keep the videos and models of these names in the project, by default everything. `work` is a title."""
    path = project.cache / "uses" / f"{new_id()}.json"
    with ExitStack() as stack:
        with suppress(OSError):  # Nothing can be removed from a project that cannot be written to.
            stack.enter_context(project.lock(f"use-{path.stem}"))
            Use(work=work, names=None if names is None else tuple(names)).write(path)
            stack.callback(path.unlink, missing_ok=True)
        yield


def refuse_if_used(project: Project, name: str) -> None:
    for path in (project.cache / "uses").glob("[!.]*.json"):
        try:
            use = Use.read(path)
        except (UserError, FileNotFoundError):
            continue
        if use.names is None or name in use.names:
            busy = f"{name} is in use ({use.work}). Wait for that to finish, or stop it, and then try again."
            with project.lock(f"use-{path.stem}", busy):
                path.unlink(missing_ok=True)  # Its process has died.
