"""How quickly the dashboard answers in Chromium, on a copy of a project that has been annotated and tracked.

python -m benchmarks.dashboard PROJECT
"""

import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

from octron_engine.video.proxy import make_proxy, playable_file
from storage.annotations import annotated_videos
from storage.project import Project
from storage.videos import Location, locate, save_video
from tests.browser.helpers import QUIET, Player, visit

# Milliseconds in the page, from an input event to the animation frame after the player's state has changed.
STOPWATCH = """([root, event]) => {
  const saved = root.querySelector(".saved"), frame = root.dataset.frame;
  window.timing = new Promise((resolve) => addEventListener(event, ({ timeStamp }) => {
    const done = () => (event === "keydown" ? root.dataset.frame !== frame : saved.textContent === "All saved");
    setTimeout(() => resolve(Infinity), 20000);
    const check = () => requestAnimationFrame(() => (done() ? resolve(performance.now() - timeStamp) : check()));
    check();
  }, { once: true, capture: true }));
}"""


def timed(player: Player, event: str, action: Callable[[], object]) -> float:
    player.page.evaluate(STOPWATCH, [player.root.element_handle(), event])
    action()
    return float(player.page.evaluate("window.timing"))


def switch(page: Page, name: str) -> float:
    started = time.perf_counter()
    visit(page, name)
    page.locator("h1", has_text="copy" if name == "Project" else name).wait_for()
    page.wait_for_selector("[data-test-script-state=notRunning]")
    return 1000 * (time.perf_counter() - started)


def measure(page: Page, project: Project) -> dict[str, list[float]]:
    annotations = annotated_videos(project)[0]
    page.goto(f"{page.url.split('?')[0]}annotate?video={annotations.video.id}")
    player, key = Player(page, annotations.video), next(iter(annotations.objects))
    page.keyboard.press("1")
    times: dict[str, list[float]] = {name: [] for name in ("first prompt", "further click", "step on", "step back")}
    for frame in [frame for frame in annotations.frames() if key in annotations.masks(frame)][1:9]:
        mask = annotations.masks(frame)[key]
        player.go(frame)
        page.wait_for_timeout(500)
        times["first prompt"].append(timed(player, "pointerup", lambda mask=mask: player.drag(*mask.box)))
        for offset in (0, 2):
            x, y = mask.centroid
            times["further click"].append(timed(player, "pointerup", lambda x=x + offset, y=y: player.click(x, y)))
    for name, arrow in (("step on", "ArrowRight"), ("step back", "ArrowLeft")):
        for _ in range(30):
            times[name].append(timed(player, "keydown", lambda arrow=arrow: page.keyboard.press(arrow)))
            page.wait_for_timeout(60)
    for name in page.get_by_test_id("stSidebarNav").get_by_role("link").all_inner_texts() * 3:
        times.setdefault(f"to {name}", []).append(switch(page, name))
        page.wait_for_timeout(700)
    return times


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        source = Project.open(sys.argv[1])
        project, video = (
            Project.open(shutil.copytree(source.root, Path(scratch, "copy"))),
            annotated_videos(source)[0].video,
        )
        save_video(
            project, video.model_copy(update={"location": Location.of(project, locate(source, video).resolve())})
        )
        if not playable_file(project, video):
            make_proxy(project, video)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        command = [
            sys.executable,
            "-m",
            "octron_engine.cli",
            "app",
            str(project.root),
            f"--port={port}",
            "--no-browser",
        ]
        server = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        try:
            time.sleep(5)
            page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET).new_page()
            page.goto(f"http://127.0.0.1:{port}/")
            for name, values in measure(page, project).items():
                print(f"{name:16} median {statistics.median(values):6.0f} ms   first {values[0]:6.0f} ms")
        finally:
            server.kill()


if __name__ == "__main__":
    main()
