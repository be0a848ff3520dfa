from urllib.error import HTTPError
from urllib.request import Request, urlopen

import pandas as pd
import pytest
from playwright.sync_api import expect

from octron_engine.segment.train import train
from octron_engine.settings import TrainSettings
from octron_engine.workflows.simulate.recording import Recording
from storage.videos import list_videos
from tests.browser.helpers import run_query, visit
from tests.helpers import add_video, annotate_truth, idf1, tracks
from tests.segment.test_compact import Killed, kill_at


def test_an_interrupted_demo_goes_on_and_its_results_can_be_seen_and_queried(serve, page, project):
    """It stopped in a short training on exact masks. SAM 2's part is in the tests of the whole job."""
    recording = Recording()
    recording.write(project.videos / "simulated.mp4")
    annotate_truth(project, add_video(project, project.videos / "simulated.mp4"), recording, range(0, 450, 25))
    with pytest.raises(Killed):
        train(project, TrainSettings(epochs=8), kill_at("Training", 0))
    address, _ = serve("demo", "--project", project.root)
    page.goto(address)
    main = page.get_by_test_id("stMain")
    expect(main.get_by_text("Step 3 of 4")).to_be_visible(timeout=300_000)
    expect(main.get_by_text("3 individuals")).to_be_visible(timeout=900_000)

    visit(page, "Results")
    expect(page.locator(".legendtext")).to_have_text(["squid1", "squid2", "squid3"])
    expect(page.locator(".heatmaplayer image")).to_have_count(1)

    visit(page, "SQL")
    assert run_query(page, "select count(distinct individual) as answer from tracks") == ["answer", "3"]
    page.get_by_role("textbox", name="Query").fill("select * from read_text('project.json')")
    page.get_by_role("button", name="Run").click()
    expect(page.get_by_text("Permission Error")).to_be_visible()

    rows = [(n, *key, *mask.centroid) for n in range(0, 450, 10) for key, mask in recording.frame(n)[1].items()]
    truth = pd.DataFrame(rows, columns=["frame", "label", "individual", "x", "y"])
    assert idf1(truth, tracks(project, list_videos(project)[0]).query("frame % 10 == 0"), 8) > 0.97


def test_the_dashboard_listens_on_loopback_only_and_checks_the_host(serve):
    address, process = serve("app")
    sockets = [c for member in [process, *process.children(recursive=True)] for c in member.net_connections()]
    assert {connection.laddr.ip for connection in sockets if connection.status == "LISTEN"} == {"127.0.0.1"}
    with pytest.raises(HTTPError, match="403"):
        urlopen(Request(address, headers={"Host": "rebound.test"}))
