import os
import shutil
import socket
import subprocess
import sys
import time
from urllib.parse import urlsplit

import psutil
import pytest
from playwright.sync_api import expect, sync_playwright

from octron_engine.jobs.store import list_jobs
from storage.project import Project
from tests.browser.helpers import QUIET

expect.set_options(timeout=60_000)


@pytest.fixture(scope="session")
def browser():
    with sync_playwright() as playwright:
        path = shutil.which("chromium") or shutil.which("chromium-browser") or playwright.chromium.executable_path
        if not os.path.exists(path):
            pytest.skip("Chromium is not installed: python -m playwright install chromium")
        yield playwright.chromium.launch(executable_path=path, args=QUIET)


@pytest.fixture
def page(browser):
    """A laptop-sized tab. The test fails if a page shows a traceback, throws, or asks for anything not on loopback."""
    context = browser.new_context(viewport={"width": 1440, "height": 860})
    tab, faults = context.new_page(), []
    tab.set_default_timeout(90_000)
    tab.on("pageerror", lambda error: faults.append(error.stack))
    tab.on("request", lambda sent: urlsplit(sent.url).hostname in ("127.0.0.1", None) or faults.append(sent.url))
    yield tab
    faults += tab.get_by_test_id("stException").all_inner_texts()
    context.close()
    assert faults == []


@pytest.fixture
def serve(tmp_path):
    """Start the dashboard with an `octron-lab` command; returns its address and process."""
    started = []

    def start(*arguments):
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
        command = [sys.executable, "-m", "octron_engine.cli", *map(str, arguments), f"--port={port}", "--no-browser"]
        started.append(
            psutil.Popen(
                command, env=os.environ | {"XDG_CONFIG_HOME": str(tmp_path)}, stdout=subprocess.PIPE, text=True
            )
        )
        for _ in range(300):
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    return f"http://127.0.0.1:{port}", started[-1]
            time.sleep(0.1)
        raise TimeoutError("the dashboard did not start")

    yield start
    for manifest in tmp_path.rglob("project.json"):
        for job in list_jobs(Project(manifest.parent)):
            job.cancel()
    for process in started:
        for member in [*process.children(recursive=True), process]:
            member.kill()
        process.communicate()
