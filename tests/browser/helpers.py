"""Using the dashboard as a person does."""

import re

import numpy as np
from playwright.sync_api import expect

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


def settled(page):
    page.wait_for_timeout(500)
    page.wait_for_selector("[data-test-script-state=notRunning]", timeout=120_000)


def visit(page, name):
    page.get_by_test_id("stSidebarNav").get_by_role("link", name=name, exact=True).click()


def choose(page, label, option):
    page.get_by_role("combobox", name=label).click()
    page.get_by_role("option", name=option, exact=True).click()


def fill(page, label, text):
    box = page.get_by_test_id("stMain").get_by_label(label).and_(page.locator("input"))
    box.fill(str(text))
    box.press("Enter")


def run_query(page, query):
    """The lines of the result, as downloaded from the SQL page."""
    page.get_by_role("textbox", name="Query").fill(query)
    page.get_by_role("button", name="Run").click()
    settled(page)
    with page.expect_download() as download:
        page.get_by_role("button", name="Download CSV").click()
    return download.value.path().read_text("utf-8-sig").splitlines()


def draw_on_canvas(page, video, *strokes):
    """Each stroke is a point to click, or two to drag between, in the picture's coordinates."""
    canvas = page.locator("canvas.upper-canvas")
    expect(canvas).to_be_visible()
    for stroke in strokes:
        settled(page)
        box = canvas.bounding_box()
        start, *end = (np.reshape(stroke, (-1, 2)) + 0.5) * box["width"] / video.width + (box["x"], box["y"])
        page.mouse.move(*start)
        page.mouse.down()
        page.mouse.move(*(end or [start])[0], steps=4)
        page.mouse.up()
    settled(page)


class Player:
    def __init__(self, page, video):
        self.page, self.video, self.root = page, video, page.locator(".player")
        expect(self.root).to_have_attribute("data-frame", re.compile(r"\d+"))

    def on_screen(self, x, y):
        """Where a point of the picture is while the picture is fitted."""
        box = self.page.locator(".picture").bounding_box()
        scale = min(box["width"] / self.video.width, box["height"] / self.video.height)
        offsets = x - (self.video.width - 1) / 2, y - (self.video.height - 1) / 2
        return box["x"] + box["width"] / 2 + offsets[0] * scale, box["y"] + box["height"] / 2 + offsets[1] * scale

    def click(self, x, y, button="left"):
        self.page.mouse.click(*self.on_screen(x, y), button=button)

    def drag(self, x0, y0, x1, y1):
        self.page.mouse.move(*self.on_screen(x0, y0))
        self.page.mouse.down()
        self.page.mouse.move(*self.on_screen(x1, y1), steps=4)
        self.page.mouse.up()

    def go(self, frame):
        self.root.get_by_label("Frame", exact=True).fill(str(frame))
        self.page.keyboard.press("Enter")
        self.at(frame)

    def at(self, frame):
        expect(self.root).to_have_attribute("data-frame", str(frame))

    def shows_masks(self, count):
        expect(self.root).to_have_attribute("data-masks", str(count))

    def saved(self):
        expect(self.root.locator(".saved")).to_have_text("All saved", timeout=120_000)
