import json

import pandas as pd
import pytest
from playwright.sync_api import expect

from storage.videos import list_videos
from tests.browser.helpers import Player, choose, fill, settled, visit

BOUTS = (20, 59), (100, 139), (200, 239)


def test_from_import_to_reviewed_and_exported_events(serve, page, project, tmp_path):
    gaps = [10 if any(first <= frame <= last for first, last in BOUTS) else 200 for frame in range(300)]
    lines = ["scorer" + ",model" * 6, "individuals" + ",a" * 3 + ",b" * 3, "bodyparts" + ",head" * 6]
    lines += ["coords" + ",x,y,likelihood" * 2, *(f"{at},50,50,1,{50 + gap},50,1" for at, gap in enumerate(gaps))]
    (path := tmp_path / "tank.csv").write_text("\n".join(lines))
    page.goto(serve("app", project.root)[0])
    page.get_by_text("Import from another tool").click()
    fill(page, "Or its path on this computer", path)
    fill(page, "Frames/s, without a video", 50)
    settled(page)
    page.get_by_role("button", name="Import", exact=True).click()
    expect(page.get_by_text("Next: see the results")).to_be_visible()

    visit(page, "Interactions")
    fill(page, "Nearer than (px)", 30)
    expect(page.get_by_text("3 bouts, 2.40 s of 6.00 s left to watch")).to_be_visible()
    page.get_by_role("button", name="Keep as events").click()
    page.get_by_role("link", name="Review them").click()

    def press(key, then):
        page.keyboard.press(key)
        expect(page.get_by_text(then)).to_be_visible()

    expect(page.get_by_text("3 left to review")).to_be_visible()
    press("y", "2 left to review")
    press("y", "1 left to review")
    press("z", "2 left to review")
    press("x", "Last: Rejected interaction, frames 100 to 139.")
    player = Player(page, list_videos(project)[0])
    expect(player.root.get_by_role("button", name="Pause")).to_be_visible()
    page.keyboard.press("Home")
    player.at(0)
    player.go(210)
    press("i", "Frames 210 to 239")
    press("y", "Nothing is left to review.")

    page.get_by_role("radio", name="Label").click()
    expect(page.get_by_role("button", name="interaction (1)")).to_be_visible()
    choose(page, "Subject", "b")
    settled(page)
    player.go(270)
    press("1", "from frame 270")
    player.go(280)
    press("1", "Last: Labelled interaction, frames 270 to 280.")
    page.get_by_role("button", name="I watched the whole video").click()
    expect(page.get_by_text("Last: Watched")).to_be_visible()

    def download(name):
        with page.expect_download() as file:
            page.get_by_role("button", name=name).first.click()
        return file.value.path()

    page.get_by_role("radio", name="Summary").click()
    expect(page.get_by_text("Durations of events")).to_be_visible()
    events = pd.read_csv(download("CSV"))[["subject", "start_frame", "stop_frame"]]
    assert events.to_numpy().tolist() == [["a", 20, 59], ["a", 210, 239], ["b", 270, 280]]
    (observation,) = json.loads(download("BORIS project").read_bytes())["observations"].values()
    assert [mark[0] for mark in observation["events"]] == pytest.approx([0.4, 1.18, 4.2, 4.78, 5.4, 5.6])

    visit(page, "Interactions")
    expect(page.get_by_text("300 of 300 frames are scored.")).to_be_visible()
    expect(page.get_by_text("70 frames")).to_be_visible()
