"""What is imported or added later leaves what came before in place, and true."""

import pandas as pd
import pytest

from octron_engine.core.geometry import rectangle
from octron_engine.exchange.imports import import_path
from octron_engine.track.review.proofread import Proofreader
from storage.errors import Unconfirmed
from storage.setups import read_setup, update_setup
from storage.videos import find_video
from tests.exchange.test_wide_pixels import X, wide
from tests.helpers import add_video, tracks


def test_octrons_tables_join_those_of_their_own_video(project, tmp_path):
    def bring(video, track, frames):
        lines = [f"video_name: {video}", "frame_count: 20", "video_height: 99", "video_width: 99", ""]
        lines += ["frame_idx,track_id,label,pos_x,pos_y", *(f"{n},{track},fish,{10 * track}.5,9" for n in frames)]
        (path := tmp_path / f"fish_track_{track}.csv").write_text("\n".join(lines))
        return import_path(project, path, fps=25, cautious=True)

    def seen(video):
        rows = tracks(project, find_video(project, video))
        return {name: (set(own.x), own.frame.tolist()) for name, own in rows.groupby("individual")}

    (first,) = bring("a.mp4", 1, [0, 2, 4]).videos
    Proofreader(project, first).rename("fish_1", "fish_3")
    bring("b.mp4", 1, [7])
    assert "join those from fish_track_1.csv" in str(bring("a.mp4", 2, [2, 3]))
    bring("a.mp4", 3, [4])
    with pytest.raises(Unconfirmed):
        bring("a.mp4", 2, [5])
    assert seen("a.mp4") == {"fish_3": ({10}, [0, 2, 4]), "fish_2": ({20}, [2, 3]), "fish_3 (2)": ({30}, [4])}
    assert seen("b.mp4") == {"fish_1": ({10}, [7])}
    Proofreader(project, find_video(project, "a.mp4")).undo()
    assert set(seen("a.mp4")) == {"fish_1", "fish_2", "fish_3 (2)"}


def test_a_scale_and_zones_hold_when_a_video_with_wide_pixels_arrives(project, tmp_path):
    pd.DataFrame({"frame": range(120), "individual": "a", "x": X, "y": 40}).to_csv(tmp_path / "a.csv", index=False)
    (absent,) = import_path(project, tmp_path / "a.csv", "wide.mp4", fps=25).videos
    zones, wall = [{"name": "left", "outline": rectangle(29.5, 30, 59.5, 50)}], {"x": 95.5, "y": 48, "radius": 40}
    update_setup(project, absent, mm_per_px=0.5, zones=zones, landmarks=[(2.5, 7)], boundary=wall)
    for file in [wide(tmp_path / "wide.mp4")] * 2:
        video = add_video(project, file)
        setup, x = read_setup(project, video), tracks(project, video).x
        assert (x.max() - x.min()) * setup.mm_per_px == pytest.approx(119 * 0.5)
        (left, top), _, (right, bottom), _ = setup.zones[0].outline
        assert (top, bottom) == (30, 50) and x.between(left, right).tolist() == ((X >= 30) & (X <= 59)).tolist()
        assert [*setup.landmarks[0], setup.boundary.x] == pytest.approx([3.5, 7, 127.5])
