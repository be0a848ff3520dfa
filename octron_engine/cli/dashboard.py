"""Commands that open the dashboard: app, demo."""

import os
import secrets
import socket
import subprocess
import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from octron_engine.cli.shared import ConsoleProgress
from octron_engine.exchange.bundle import open_project_or_bundle
from octron_engine.settings import Sample
from storage.errors import UserError
from storage.project import MANIFEST, Project

commands = typer.Typer()
Port = Annotated[int | None, Option(min=1, max=65535, help="By default the first free one from 8501.")]
Browser = Annotated[bool, Option(help="Open the dashboard in the web browser.")]
LOOPBACK = "127.0.0.1"


@commands.command()
def demo(
    name: Annotated[
        Sample, Argument(metavar="[NAME]", help="simulated, or zebrafish: real footage, 6 MB to download.")
    ] = "simulated",
    project: Annotated[Path | None, Option(help="Where to keep it; by default under octron-lab in your home.")] = None,
    dashboard: Annotated[bool, Option(help="Follow it in the dashboard, or else run it here.")] = True,
    port: Port = None,
    browser: Browser = True,
) -> None:
    """Run the whole pipeline on a sample, with the dashboard."""
    from octron_engine.jobs.store import list_jobs, start_job
    from storage.tracked import tracked_videos
    from storage.videos import list_videos

    folder = project or Path.home() / "octron-lab" / ("demo" if name == "simulated" else f"demo-{name}")
    opened = Project.open(folder) if (folder / MANIFEST).exists() else Project.create(folder)
    if not dashboard:
        from octron_engine.workflows.demo import run_demo

        print(run_demo(opened, name, ConsoleProgress()))
        return
    port = _free_port(port)
    finished = 0 < len(tracked_videos(opened)) == len(list_videos(opened))
    if not finished and not any(job.status().active for job in list_jobs(opened)):
        start_job(opened, "demo", "Demo", sample=name)
    _serve(opened, port, browser)


@commands.command()
def app(
    project: Annotated[
        Path | None, Argument(metavar="[PROJECT]", help="The project or results bundle to open.")
    ] = None,
    port: Port = None,
    share: Annotated[
        bool, Option("--share", help="Serve dashboards and SQL read-only, to holders of a token.")
    ] = False,
    address: Annotated[str, Option(help="With --share: this computer's address or name on the network.")] = LOOPBACK,
    browser: Browser = True,
) -> None:
    """Open the dashboard. It listens on this computer only, unless it is shared at another address."""
    if address != LOOPBACK and not share:
        raise UserError("Another --address needs --share, which is read-only and asks for a token.")
    if share and not project:
        raise UserError("Name the project to share.")
    opened, port = open_project_or_bundle(project) if project else None, _free_port(port, address)
    token = secrets.token_urlsafe(24) if share else ""
    if share:
        print(f"Anyone with this link can view: http://{address}:{port}/?token={token}", flush=True)
        if address == LOOPBACK:
            print("It works on this computer only. For others, add --address with its address.", file=sys.stderr)
    _serve(opened, port, browser and not share, address, token)


def _free_port(wanted: int | None, address: str = LOOPBACK) -> int:
    for port in [wanted] if wanted else range(8501, 8601):
        with socket.socket() as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, os.name == "posix")
            try:
                probe.bind((address, port))
            except OSError:
                continue
            return port
    raise UserError(
        f"Cannot listen at {address} on port {wanted or 8501}: the port is in use, or that is not this computer."
    )


def _serve(project: Project | None, port: int, browser: bool, address: str = LOOPBACK, token: str = "") -> None:
    engine = Path(__file__).parents[1]
    # A wheel carries the dashboard inside the package; a checkout has it alongside.
    folder = engine / "dashboard" if (engine / "dashboard" / "app.py").is_file() else engine.parent
    command = [sys.executable, "-P", "-m", "streamlit", "run", str(folder / "app.py"), f"--server.port={port}"]
    command += [f"--server.address={address}", f"--server.headless={not browser}"]
    if token:  # The token guards every route, so any host name will do; and viewers see no tracebacks.
        command += ["--server.allowedHosts=*", "--logger.hideWelcomeMessage=true", "--client.showErrorDetails=none"]
    os.environ["OCTRON_LAB_TOKEN"] = token
    os.environ["OCTRON_LAB_PROJECT"] = str(project.root) if project else ""
    if os.name == "posix":
        os.execv(sys.executable, command)
    raise typer.Exit(subprocess.call(command))
