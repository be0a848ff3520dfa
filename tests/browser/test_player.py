import shutil
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import numpy as np
import pytest
from playwright.sync_api import expect

from octron_engine.annotate.editor import Editor
from octron_engine.video.proxy import make_proxy, playable_file
from storage import evaluation
from storage.annotations import Annotations, Change
from storage.labels import ObjectKey
from storage.project import Project
from storage.videos import list_videos
from tests.browser.helpers import Player, choose, fill, visit
from tests.helpers import add_video, block
from tests.video.test_reader import B_FRAMES, encode

# The frame number that the player claims, and the one that the bars in its picture spell.
CLAIMED_AND_SHOWN = """(root) => {
  const canvas = root.querySelector(".picture"), context = canvas.getContext("2d");
  const scale = Math.min(canvas.width / 128, canvas.height / 64);
  const [x, y] = [canvas.width / 2 - 56 * scale, canvas.height / 2 - 16 * scale];
  const bit = (n) => context.getImageData(x + 16 * n * scale, y, 1, 1).data[0] > 127;
  return [Number(root.dataset.frame), [0, 1, 2, 3, 4, 5, 6, 7].reduce((sum, n) => sum + (bit(n) << n), 0)];
}"""
UNEVEN = np.cumsum([0, *np.random.default_rng(0).choice([1, 1, 1, 2, 5], 69)]).tolist()


@pytest.mark.parametrize(("name", "codec", "direct"), [("a.mp4", "libx264", True), ("a.mkv", "mjpeg", False)])
def test_the_frame_shown_is_the_frame_stored_at_a_variable_rate(serve, page, project, tmp_path, name, codec, direct):
    video = add_video(project, encode(tmp_path / name, codec, B_FRAMES if direct else {}, UNEVEN))
    assert (playable_file(project, video) is not None) == direct
    ranges = []
    page.on("response", lambda answer: answer.url.endswith("/video") and ranges.append(answer.status))
    page.goto(serve("app", project.root)[0] + "/annotate")
    player = Player(page, video)
    for key, frame in [("End", 69), ("ArrowLeft", 68), ("Shift+ArrowLeft", 58), ("ArrowRight", 59), ("Home", 0)]:
        page.keyboard.press(key)
        player.at(frame)
        assert player.root.evaluate(CLAIMED_AND_SHOWN) == [frame, frame]

    make_proxy(project, video)
    page.reload()
    player = Player(page, video)
    expect(player.root.locator(".object, .notice").first).to_be_visible()
    page.keyboard.press("Space")
    seen = [player.root.evaluate(CLAIMED_AND_SHOWN)]
    while seen[-1][0] < 69 and len(seen) < 2000:
        page.wait_for_timeout(20)
        seen.append(player.root.evaluate(CLAIMED_AND_SHOWN))
    assert all(claimed == shown for claimed, shown in seen)
    assert len({claimed for claimed, _ in seen}) > 5 and seen[-1][0] == 69
    assert set(ranges) == {206}


def test_footage_needs_the_address_that_the_page_was_given(serve, project, video):
    with pytest.raises(HTTPError, match="404"):
        urlopen(Request(f"{serve('app', project.root)[0]}/footage/{video.id}/frame/0"))


def test_no_rapid_click_is_lost_even_across_a_reload(serve, page, project, video, pair):
    key = Editor(Annotations(project, video)).add("squid")
    page.on("dialog", lambda dialog: dialog.accept())
    page.goto(serve("app", project.root)[0] + "/annotate")
    player, (x, y) = Player(page, video), pair.frame(0)[1][key].centroid
    expect(player.root.get_by_role("option", name="squid1")).to_be_visible()
    for offset in range(10):
        player.click(x + offset - 5, y)
    page.reload()
    Player(page, video).saved()
    clicks = Annotations(project, video).at(0)[key].prompt.points
    assert [round(point[0] - x) for point in clicks] == list(range(-5, 5))

    # The same page places keypoints.
    page.keyboard.press("k")
    player.root.get_by_label("Keypoint names").fill("tip, eye, tail")
    page.keyboard.press("Enter")
    states = player.root.locator(".keypoints small")
    expect(states).to_have_count(3)
    player.click(100, 120)
    player.click(100, 120, "right")
    player.click(140, 90)
    expect(states).to_have_text(["placed", "hidden", "placed"])
    player.drag(140, 90, 150, 95)
    player.saved()
    points = Annotations(project, video).points(0)[key]
    assert np.allclose([points["tip"].at, points["tail"].at], [(100, 120), (150, 95)], atol=0.6)
    page.keyboard.press("Control+z")
    page.keyboard.press("Control+z")
    expect(states).to_have_text(["placed", "hidden", ""])


def test_a_clash_with_a_colleague_is_put_to_the_user(serve, page, project, video, pair_file, tmp_path):
    other, name = Project.create(tmp_path / "theirs"), "<img src=x onerror=alert(1)> *a*"
    for place, x in ((project, 10), (other, 14)):
        annotations = Annotations(place, add_video(place, pair_file))
        annotations.write([Change(Editor(annotations).add("squid", name), 0, "mask", mask=block(x, 10))])
    shutil.copytree(other.annotations / video.id, project.annotations / "from Sam")
    page.goto(serve("app", project.root)[0] + "/annotate")
    expect(page.get_by_text(f"{name} (squid) was annotated twice in frame 0")).to_be_visible()
    expect(page.locator(".object .name")).to_have_text(name)
    page.get_by_role("button", name="Keep the left").click()
    expect(page.get_by_text("was annotated twice")).to_be_hidden()
    assert Annotations(project, video).masks(0)[ObjectKey("squid", name)].x0 == 10


def test_annotators_paint_an_evaluation_set_and_the_model_is_scored(serve, page, trained, pair):
    (video,) = list_videos(trained)
    page.goto(serve("app", trained.root)[0] + "/accuracy")
    fill(page, "Random frames", 2)
    page.get_by_role("button", name="Set frames aside").click()
    expect(page.get_by_text("2 frames", exact=True)).to_be_visible()
    for names in ("A", "A, B"):
        fill(page, "Annotator's name", names[-1])
        expect(page.get_by_text(f"Annotators: {names}")).to_be_visible()
    page.get_by_text("2 Paint").click()
    frame = min(evaluation.evaluation_frames(trained)[video.id])
    for name in "AB":
        choose(page, "Annotator", name)
        player = Player(page, video)
        player.at(frame)
        player.shows_masks(0)
        player.root.get_by_role("button", name="Polygon").click()
        for mask in pair.frame(frame)[1].values():
            x0, y0, x1, y1 = mask.box
            for corner in ((x0, y0), (x1, y0), (x1, y1), (x0, y1)):
                player.click(*corner)
            page.keyboard.press("Enter")
        player.saved()
        player.shows_masks(1)
    page.get_by_text("3 Scores").click()
    page.get_by_role("button", name="Score the models").click()
    expect(page.locator(".xtick")).to_have_text(["A", "B", "Consensus"], timeout=120_000)


def test_every_page_says_what_to_do_when_it_is_empty(serve, page, project):
    page.goto(serve("app", project.root)[0])
    links = page.get_by_test_id("stSidebarNav").get_by_role("link")
    expect(links.first).to_be_visible()
    for name in links.all_inner_texts()[1:]:
        visit(page, name)
        expect(page.get_by_role("heading", name=name)).to_be_visible()
        expect(page.get_by_test_id("stAlertContentInfo")).to_be_visible()
