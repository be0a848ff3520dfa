"""Between outlines in a picture and the Fabric.js objects of a canvas that shows it at some zoom."""

from typing import Any

import numpy as np

from octron_engine.core.geometry import Outline, circle, rectangle

Shape = dict[str, Any]

FILL, STROKE, STROKE_WIDTH = "#0b728530", "#0b7285", 2
_ORIGIN = {"left": 0.5, "top": 0.5, "center": 0, "right": -0.5, "bottom": -0.5}


def _points(shape: Shape) -> np.ndarray:
    """An object's points about its own centre, before it is scaled and turned."""
    match shape["type"].lower():
        case "line":
            return np.array([(shape["x1"], shape["y1"]), (shape["x2"], shape["y2"])])
        case "circle":
            return np.array(circle(0, 0, shape["radius"]))
        case "rect":
            return np.array(rectangle(-0.5, -0.5, 0.5, 0.5)) * (shape["width"], shape["height"])
    corners = np.array([(point["x"], point["y"]) for point in shape["points"]])
    return np.asarray(corners - (corners.min(axis=0) + corners.max(axis=0)) / 2)


def outline_of(shape: Shape, zoom: float, dot: bool = False) -> Outline:
    """Only its centre, for a `dot`. An object's origin counts its stroke, and turns with it."""
    scales = [shape.get(f"scale{axis}", 1) * (-1 if shape.get(f"flip{axis}") else 1) for axis in "XY"]
    across, down = np.tan(np.radians([shape.get("skewX", 0), shape.get("skewY", 0)]))
    stretch = np.diag(scales) @ [[1, across], [0, 1]] @ [[1, 0], [down, 1]]
    size, stroke = np.array([shape["width"], shape["height"]]), shape["strokeWidth"]
    size = abs(stretch) @ size + stroke if shape.get("strokeUniform") else abs(stretch) @ (size + stroke)
    origin = size * (_ORIGIN[shape["originX"]], _ORIGIN[shape["originY"]])
    local = (np.zeros((1, 2)) if dot else _points(shape)) @ stretch.T + origin
    turned = local @ (1, 1j) * np.exp(1j * np.radians(shape.get("angle", 0)))
    points = (turned + complex(shape["left"], shape["top"])) / zoom - (0.5 + 0.5j)
    return tuple(zip(points.real.tolist(), points.imag.tolist(), strict=True))


def polygon(outline: Outline, zoom: float) -> Shape:
    """Its numbers are rounded, so that the canvas gives back exactly these for as long as it is left alone."""
    corners = np.round((np.array(outline) + 0.5) * zoom, 2)
    (left, top), (width, height) = (corners.min(axis=0) + corners.max(axis=0)) / 2, np.ptp(corners, axis=0)
    return {
        **{"type": "Polygon", "points": [{"x": x, "y": y} for x, y in corners.tolist()]},
        **{"left": round(float(left), 3), "top": round(float(top), 3), "originX": "center", "originY": "center"},
        **{"width": float(width), "height": float(height)},
        **{"fill": FILL, "stroke": STROKE, "strokeWidth": STROKE_WIDTH, "strokeUniform": True},
    }
