import math

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from skimage.measure import regionprops

from octron_engine.core import shapes
from octron_engine.formats.yolo import outline
from storage.masks import Mask, union

pictures = arrays(bool, (13, 17)).filter(np.any)


@given(pictures)
def test_run_lengths_give_the_pixels_back(picture):
    mask = Mask.trimmed(picture)
    assert (Mask.decode(mask.encode(), *mask.box).window(0, 0, 17, 13) == picture).all()


@given(pictures, pictures)
def test_set_operations_equal_those_on_whole_pictures(a, b):
    first, second = Mask.trimmed(a), Mask.trimmed(b)
    assert first.iou(second) == (a & b).sum() / (a | b).sum()
    assert (union([first, second]).window(0, 0, 17, 13) == a | b).all()
    rest = first.without(second)
    assert (rest.area if rest else 0) == (a & ~b).sum()


@given(pictures, st.integers(-20, 20), st.integers(-20, 20))
def test_painting_clips_to_the_picture(picture, x, y):
    canvas, large = np.zeros((13, 17), bool), np.zeros((73, 77), bool)
    shapes.paint(canvas, Mask.trimmed(picture, x, y), True)
    large[30 + y : 43 + y, 30 + x : 47 + x] = picture
    assert (canvas == large[30:43, 30:47]).all()


@given(pictures)
def test_measures_equal_scikit_image(picture):
    mask, (region,) = Mask.trimmed(picture), regionprops(picture.astype(np.uint8))
    assert mask.centroid == pytest.approx(region.centroid[::-1])
    assert shapes.axis(mask)[0] == pytest.approx(region.eccentricity, abs=1e-6)
    assert shapes.solidity(mask) == pytest.approx(region.solidity)


@pytest.mark.parametrize("degrees", [0, 30, 90, 150])
def test_orientation_runs_from_x_towards_y(degrees):
    along = np.array([math.cos(math.radians(degrees)), math.sin(math.radians(degrees))]) * 80
    line = cv2.line(np.zeros((200, 200), np.uint8), np.int32(100 - along), np.int32(100 + along), 1, 7)
    assert shapes.axis(Mask.trimmed(line))[1] == pytest.approx(degrees, abs=1)


def test_a_yolo_polygon_keeps_holes_and_separate_parts():
    picture = np.zeros((120, 200), np.uint8)
    cv2.circle(picture, (60, 60), 40, 1, 16)
    cv2.rectangle(picture, (130, 20), (170, 90), 1, -1)
    drawn = cv2.fillPoly(np.zeros_like(picture), [outline(Mask.trimmed(picture))], 1)
    assert not drawn[60, 60]
    assert Mask.trimmed(drawn).iou(Mask.trimmed(picture)) > 0.99


def test_nothing_set_is_no_mask():
    assert Mask.trimmed(np.zeros((4, 4))) is None
