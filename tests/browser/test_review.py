import numpy as np
import pytest
from playwright.sync_api import expect

from octron_engine.track.review.queue import review_queue
from storage.arenas import read_arenas
from storage.videos import list_videos
from tests.browser.helpers import Player, draw_on_canvas, run_query, settled, visit
from tests.track.test_review import plant_swaps


def test_a_swap_is_fixed_with_one_key_seen_in_sql_and_undone(serve, page, shoal):
    segmentation, _ = shoal
    project, video = segmentation.project, segmentation.video
    query = "select individual from tracks where frame = 599 order by x"
    page.goto(serve("app", project.root)[0] + "/sql")
    right = run_query(page, query)
    plant_swaps(segmentation, 1, 0)
    wrong, worst = run_query(page, query), review_queue(project, video)[0]
    assert wrong != right

    visit(page, "Review")
    expect(page.get_by_text(worst.question)).to_be_visible()
    expect(Player(page, video).root.get_by_role("button", name="Pause")).to_be_visible()
    settled(page)
    page.keyboard.press("s")
    expect(page.get_by_text("Last: Swapped")).to_be_visible()
    visit(page, "SQL")
    assert run_query(page, query) == right

    visit(page, "Review")
    expect(page.get_by_text("Last: Swapped")).to_be_visible()
    settled(page)
    page.keyboard.press("z")
    expect(page.get_by_text(worst.question)).to_be_visible()
    Player(page, video).go(77)
    page.get_by_text("Edit by hand").click()
    expect(page.get_by_role("button", name="Swap from frame 77 on")).to_be_visible()
    settled(page)
    page.keyboard.press("a")
    expect(page.get_by_role("heading", name="Annotate")).to_be_visible()
    Player(page, video).at(77)
    visit(page, "SQL")
    assert run_query(page, query) == wrong


def test_an_arena_is_stored_where_it_was_drawn(serve, page, trained):
    (video,) = list_videos(trained)
    page.goto(serve("app", trained.root)[0] + "/track")
    page.get_by_text("Dishes or wells").click()
    draw_on_canvas(page, video, (63.5, 31.5, 127.5, 191.5))
    page.get_by_role("button", name="Save arenas").click()
    expect(page.get_by_text("(1 drawn)")).to_be_visible()
    corners = np.array(read_arenas(trained, video)[0].outline)
    assert [*corners.min(axis=0), *corners.max(axis=0)] == pytest.approx([63.5, 31.5, 127.5, 191.5], abs=2)
