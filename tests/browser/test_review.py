import numpy as np
import pytest
from playwright.sync_api import expect

from octron_engine.track.review.queue import review_queue
from storage.annotations import Annotations
from storage.arenas import read_arenas
from storage.verdicts import Doubt, Verdict, save_verdict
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


def test_a_doubtful_mask_is_corrected_without_leaving_review(serve, page, shoal):
    segmentation, truth = shoal
    project, video, place = segmentation.project, segmentation.video, truth[truth.frame == 300].iloc[3]
    doubt = Doubt(label="squid", frame=300, start_frame=290, stop_frame=310, x=place.x, y=place.y, score=0.99)
    asked = {"key": "", "corrected": "", "model": "known", "method": "auto", "budget": None, "sam": "tiny"}
    save_verdict(segmentation, Verdict(**asked, expected={"squid": 8}, doubts=(doubt,)))
    worst = review_queue(project, video)[0]
    page.goto(serve("app", project.root)[0] + "/review")
    expect(page.get_by_text(f"Does the mask of {worst.individual} fit the animal?")).to_be_visible()
    settled(page)
    page.keyboard.press("o")
    expect(page.get_by_role("button", name="Carry it through")).to_be_visible()
    settled(page)
    (player := Player(page, video)).at(300)
    player.root.get_by_role("button", name="Brush").click()
    player.drag(195, 200, 205, 200)
    player.saved()
    assert [key.individual for key in Annotations(project, video).masks(300)] == [worst.individual]
    page.get_by_role("button", name="Back", exact=True).click()
    expect(page.get_by_text("Corrections in 1 frame are not in the tracks yet.")).to_be_visible()
