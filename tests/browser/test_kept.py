"""Views, lists and unsaved forms outlast a visit to another page and a reload, and belong to their tab."""

from playwright.sync_api import expect

from storage.setups import read_setup
from storage.videos import find_video
from tests.browser.helpers import draw_on_canvas, fill, settled, visit
from tests.faults.conftest import _five, five  # noqa: F401

VIEWS = {"Identities": "Parts", "Accuracy": "2 Paint", "Events": "Summary", "Interactions": "Sweep", "Set-up": "Zones"}


def test_views_lists_and_drafts_are_kept(five, page, serve):  # noqa: F811
    video = find_video(five, "a.mp4")
    page.goto(serve("app", five.root)[0])
    visit(page, "Track")
    page.get_by_role("button", name="Clear all").click()
    settled(page)
    for name, view in VIEWS.items():
        visit(page, name)
        page.get_by_role("radio", name=view).click()
        settled(page)
    draw_on_canvas(page, video, (10, 10, 50, 50))
    fill(page, "Name of the zone", "nest")
    settled(page)
    (twin := page.context.new_page()).goto(page.url)
    fill(twin, "Name of the zone", "den")
    settled(twin)
    page.reload()
    settled(page)
    visit(page, "Track")
    expect(page.get_by_role("combobox", name="Tracker")).to_be_visible()
    expect(page.get_by_role("button", name="Clear all")).to_have_count(0)
    for name, view in VIEWS.items():
        visit(page, name)
        expect(page.get_by_role("radio", name=view)).to_be_checked()
    settled(page)
    page.get_by_role("button", name="Add the zone").click()
    expect(page.get_by_text("Saved.")).to_be_visible()
    assert [zone.name for zone in read_setup(five, video).zones] == ["nest"]
