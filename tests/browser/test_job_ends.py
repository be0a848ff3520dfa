"""The page is drawn again when a job ends. That must cost the user nothing."""

import psutil
from playwright.sync_api import expect

from octron_engine.jobs.store import Job, JobRequest, Status, Worker
from storage.files import new_id, now
from tests.browser.helpers import fill, settled, visit
from tests.helpers import add_video


def running_job(project):
    """One that lasts until the test reports its end."""
    request = JobRequest(id=new_id(), task="add", title="Adding", arguments={}, created=now())
    job = Job(project.jobs / request.id, request)
    job.report(Status(state="running", stage="Working"))
    request.write(job.folder / "request.json")
    Worker(pid=(own := psutil.Process()).pid, started=own.create_time()).write(job.folder / "worker.json")
    return job


class SlowLine:
    """The page's connection to its server, in which what the page sends can be held up."""

    def __init__(self, page):
        self.page, self.held = page, None
        page.route_web_socket("**/_stcore/stream", self._connect)

    def _connect(self, socket):
        self.server = socket.connect_to_server()
        socket.on_message(lambda message: self.server.send(message) if self.held is None else self.held.append(message))


def test_a_sidebar_click_and_unsaved_input_outlast_the_end_of_a_job(serve, page, project, pair_file):
    line, job = SlowLine(page), running_job(project)
    page.goto(serve("app", project.root)[0])
    page.get_by_text("Import from another tool").click()
    fill(page, "Frames/s, without a video", 50)
    settled(page)
    (path := page.get_by_label("Or its path on this computer")).press_sequentially("half typ")
    add_video(project, pair_file)
    job.report(Status(state="done"))
    expect(page.get_by_text("Next: annotate")).to_be_visible()
    settled(page)
    page.keyboard.type("ed")
    expect(path).to_have_value("half typed")
    expect(page.get_by_label("Frames/s, without a video")).to_have_value("50.000")

    for delay_ms in (15, 40, 80):
        job = running_job(project)
        visit(page, "Export")
        expect(page.get_by_text("Working")).to_be_visible()
        settled(page)
        line.held = []
        while not line.held:  # Until the page asks how the job is doing.
            page.wait_for_timeout(50)
        visit(page, "Compare")
        page.wait_for_timeout(100)
        (*questions, click), line.held = line.held, None
        job.report(Status(state="done"))
        for question in questions:
            line.server.send(question)
        page.wait_for_timeout(delay_ms)
        line.server.send(click)
        settled(page)
        expect(page.locator("h1")).to_have_text("Compare", timeout=10_000)
