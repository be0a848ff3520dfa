"""Tracks that fit no picture, such as those in metres or with negative coordinates, moved into the player's frame."""

from dataclasses import dataclass, field

import numpy as np

from pages.widgets.layers import Json, Layer, Overlay, TrackLayer
from storage.bounds import Extent, is_3d, reach

SIDE = 1000


@dataclass
class FittedLayer(Layer):
    inner: Layer = field(kw_only=True)
    box: Extent = field(kw_only=True)

    @property
    def zoom(self) -> float:
        return SIDE / max(self.box.width, self.box.height)

    @property
    def size(self) -> tuple[float, float]:
        return self.box.width * self.zoom, self.box.height * self.zoom

    @property
    def stride(self) -> int:
        return self.inner.stride

    def placed(self, x: float, y: float) -> tuple[float, float]:
        return (x - self.box.x0) * self.zoom - 0.5, (y - self.box.y0) * self.zoom - 0.5

    def _moved(self, shape: Json) -> Json:
        """A shape's own centre and box are rounded to about a unit, so they are worked out again from its points."""
        points = np.array([self.placed(*point) for point in shape.get("points") or [(shape["x"], shape["y"])]])
        x, y = points.mean(axis=0).tolist()
        moved = {"x": x, "y": y, "box": [*points.min(axis=0).tolist(), *points.max(axis=0).tolist()]}
        return shape | moved | ({"points": points.tolist()} if "points" in shape else {})

    def overlay(self, first: int, last: int) -> Overlay:
        return {frame: list(map(self._moved, shapes)) for frame, shapes in self.inner.overlay(first, last).items()}

    def state(self) -> Json:
        return self.inner.state() | {"playable": False}

    def act(self, request: bytes) -> Json:
        return self.inner.act(request)


def fitted(layer: Layer) -> FittedLayer | None:
    """None if the layer belongs on the video's picture as it is."""
    project, video = layer.project, layer.video
    box = reach(project, video, "keypoints")
    unfit = is_3d(project, video) and isinstance(layer, TrackLayer) if video.location else box != Extent.picture(video)
    return FittedLayer(project, video, layer.name, inner=layer, box=box) if unfit else None
