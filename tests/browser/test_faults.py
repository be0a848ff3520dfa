"""The pages of a project that is damaged or cannot be written to."""

from playwright.sync_api import expect
from pytest import approx

from octron_engine.analysis.registry import analyse
from storage import lake
from storage.videos import find_video
from tests.browser.helpers import run_query, settled, visit
from tests.faults.conftest import _five, five  # noqa: F401
from tests.faults.test_damage import flip_a_value


def test_pages_go_on_without_a_damaged_video_until_it_is_restored(five, page, serve):  # noqa: F811
    tracks, setup = (
        lake.part(five, "tracks", find_video(five, "a.mp4")),
        five.videos / f"{find_video(five, 'b.mp4').id}.setup.json",
    )
    whole = {path: path.read_bytes() for path in (tracks, setup)}
    flip_a_value(tracks, "x")
    setup.write_text("{")
    page.goto(serve("app", five.root)[0])
    visit(page, "Results")
    expect(page.locator(".js-plotly-plot")).to_have_count(2)
    settled(page)
    expect(page.get_by_test_id("stAlert")).to_contain_text(["b.mp4 is left out"])
    visit(page, "SQL")
    query = "select avg(x) from tracks join videos using (video)"
    assert float(run_query(page, query)[1]) == approx(4.5 + 10 * (4 + 5 + 7) / 3)
    expect(page.get_by_test_id("stAlert")).to_contain_text(["a.mp4 is left out", "b.mp4 is left out"])
    for path, content in whole.items():
        path.write_bytes(content)
    assert float(run_query(page, query)[1]) == approx(4.5 + 10 * (1 + 2 + 4 + 5 + 7) / 5)
    expect(page.get_by_test_id("stAlert")).to_have_count(0)


def test_a_button_that_cannot_write_gives_one_line(five, page, serve):  # noqa: F811
    analyse(five, "posture")
    (five.root / "history").rename(five.root.with_name("elsewhere"))
    (five.root / "history").symlink_to(five.root.with_name("elsewhere"))
    page.goto(serve("app", five.root)[0] + "/posture")
    page.get_by_role("button", name="Flip head and tail").click()
    expect(page.get_by_test_id("stAlert")).to_contain_text("nothing was written")
    settled(page)
    expect(page.get_by_role("heading", name="Posture")).to_be_visible()
