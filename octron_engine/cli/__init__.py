"""The `octron-lab` command. Each command imports its use case when it runs, so that `--help` is instant."""

import atexit
import gc
import os
import sys
from functools import partial
from typing import Annotated

import typer

from octron_engine import __version__
from octron_engine.cli import behaviour, cameras, dashboard, exchange, history, identities, pipeline, results, upkeep
from octron_engine.core.progress import VERBOSE, start_logging
from storage import damage
from storage.errors import UserError

app = typer.Typer(
    help=f"octron-lab {__version__}: from one box an animal to tracks you can query and plot.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for _module in (dashboard, pipeline, identities, results, behaviour, cameras, exchange, history, upkeep):
    app.add_typer(_module.commands)


@app.callback()
def _options(
    verbose: Annotated[bool, typer.Option("--verbose", "-v", help="Log what is decided, and why.")] = False,
) -> None:
    if verbose:
        os.environ[VERBOSE] = "1"  # For the dashboard and its jobs, which are other processes.
    start_logging()


def main() -> None:
    gc.set_threshold(50_000)  # Collecting among fresh imports, here and at exit, would slow every short command.
    atexit.register(gc.freeze)
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    try:
        with damage.listener(partial(print, file=sys.stderr)):
            app()
    except BrokenPipeError:  # Whatever was reading, such as `head`, has had enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (UserError, OSError) as error:
        sys.exit(f"Error: {error}")
