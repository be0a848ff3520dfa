import shutil

import numpy as np
from playwright.sync_api import expect

from storage.annotations import Annotations
from storage.labels import ObjectKey
from storage.project import Project
from storage.videos import list_videos
from tests.browser.helpers import Player, fill, settled, visit
from tests.helpers import tracks

FIRST = ObjectKey("squid", "squid1")


def test_from_a_folder_of_videos_to_trajectories_with_mouse_and_keyboard(serve, page, pair, pair_file, tmp_path):
    (tmp_path / "films").mkdir()
    shutil.copy(pair_file, tmp_path / "films" / "day _1_.mp4")
    page.goto(serve("app")[0])
    main = page.get_by_test_id("stMain")
    fill(page, "Keep it in", tmp_path)
    fill(page, "Project name", "study")
    page.get_by_role("button", name="Create project").click()
    fill(page, "Folder of videos", tmp_path / "films")
    expect(main.get_by_text("day _1_.mp4")).to_be_visible()
    page.get_by_role("button", name="Add videos").click()
    page.get_by_role("link", name="Next: annotate").click()

    project = Project.open(tmp_path / "study")
    (video,) = list_videos(project)
    player, truth = Player(page, video), pair.frame(0)[1]

    def stored():
        player.saved()
        return Annotations(project, video)

    page.get_by_label("Label", exact=True).fill("squid")
    page.keyboard.press("Enter")
    player.drag(*np.add(truth[FIRST].box, (-1, -1, 1, 1)))
    page.keyboard.press("a")
    player.drag(*np.add(truth["squid", "squid2"].box, (-1, -1, 1, 1)))
    boxed = stored().masks(0)
    assert [mask.iou(truth[key]) > 0.85 for key, mask in boxed.items()] == [True, True]
    player.shows_masks(2)

    page.keyboard.press("1")
    heading = pair.moves.heading[0, 0]
    head = truth[FIRST].centroid + 0.42 * pair.scene.length * np.array([np.cos(heading), np.sin(heading)])
    player.click(*head, button="right")
    assert stored().at(0)[FIRST].prompt.points[0][2] is False
    clicked = stored().masks(0)[FIRST]
    assert clicked.area < boxed[FIRST].area
    page.keyboard.press("b")
    player.drag(10, 10, 30, 10)
    assert stored().masks(0)[FIRST].window(20, 10, 1, 1).all()
    page.keyboard.press("Control+z")
    assert stored().masks(0)[FIRST].iou(clicked) == 1
    page.keyboard.press("Control+z")
    assert stored().masks(0)[FIRST].iou(boxed[FIRST]) == 1

    player.root.get_by_label("Frames").fill("12")
    player.root.get_by_role("button", name="Forward").click()
    expect(player.root.get_by_role("button", name="Stop")).to_be_visible()
    page.reload()
    expect(player.root.get_by_role("status")).to_contain_text("Annotated 13 frames", timeout=180_000)
    assert len(stored().frames()) == 13
    player.at(stored().frames()[-1])
    player.shows_masks(2)

    settled(page)  # The page runs again when a job ends, which would undo a change of page.
    visit(page, "Train")
    page.get_by_text("Advanced").click()
    fill(page, "Epochs", 6)
    expect(main.get_by_text(" s, going by")).to_be_visible()
    main.get_by_role("button", name="Train", exact=True).click()
    expect(main.get_by_role("button", name="Stop")).to_be_visible()
    page.reload()
    expect(main.get_by_text("Worst held-out predictions")).to_be_visible(timeout=300_000)
    expect(main.get_by_text("only measure agreement with SAM 2")).to_be_visible()

    page.get_by_role("link", name="Next: track").click()
    fill(page, "Number of animals", 2)
    main.get_by_role("button", name="Preview").click()
    player.shows_masks(2)
    main.get_by_role("button", name="Track 1 video").click()
    expect(main.get_by_text("2 individuals, seen in")).to_be_visible(timeout=300_000)

    visit(page, "Results")
    expect(page.locator(".legendtext")).to_have_text(["squid1", "squid2"])
    last = tracks(project, video).query("frame == 59").set_index("individual")
    for key, mask in pair.frame(59)[1].items():
        assert np.hypot(*(last.loc[key.individual, ["x", "y"]] - mask.centroid)) < 3
