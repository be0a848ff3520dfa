"""Each export is read by the library that it is meant for."""

import av
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from octron_engine.api import Results
from octron_engine.core.registry import Lazy
from octron_engine.exchange.export_request import ExportSettings
from octron_engine.exchange.exports import export, new_target
from octron_engine.exchange.imports import import_path
from octron_engine.exchange.registry import FORMATS, IMPORTERS
from octron_engine.formats.names import file_names
from octron_engine.settings import LinkSettings
from octron_engine.track.link import link_video
from octron_engine.workflows.simulate.recording import Recording
from octron_engine.workflows.simulate.scene import Scene
from storage.errors import UserError
from storage.events import Event, save_events
from storage.videos import find_video
from tests.exchange.conftest import ODD, bar, ring
from tests.helpers import cli, simulated

CENTRES = np.array([[ring(n).centroid, bar(n).centroid if bar(n) else (np.nan, np.nan)] for n in range(60)])


def decoded(path):
    with av.open(str(path)) as file:
        return [(frame.time, frame.to_ndarray(format="rgb24")) for frame in file.decode(video=0)]


def test_what_an_export_leaves_out_is_said(known, tmp_path):
    (project, video), said = known, []
    (tmp_path / "solid.csv").write_text("frame,individual,x,y,z\n0,a,-1,2,3\n1,a,-2,2,3")
    import_path(project, tmp_path / "solid.csv", fps=10)
    assert [path.name for path in export(project, "mot", tmp_path / "mot", warn=said.append).iterdir()] == [
        "pair.mp4.txt"
    ]
    export(project, "csv", tmp_path / "p.csv", settings=ExportSettings(table="postures"), warn=said.append)
    assert "3D coordinates of solid" in said[0] and "postures lacks pair.mp4" in said[1]
    with pytest.raises(UserError, match="3D coordinates"):
        export(project, "overlay", tmp_path / "a.mp4", [find_video(project, "solid")])
    with pytest.raises(UserError, match="every video"):
        export(project, "bundle", tmp_path / "a.zip", [video])


def test_tidy_tables(known, tmp_path):
    project, _ = known
    cli("export", project.root, "--format", "csv", "--out", tmp_path / "t.csv")
    rows = pd.read_csv(tmp_path / "t.csv", keep_default_na=False)
    assert rows.individual.value_counts().to_dict() == {"'" + ODD[0]: 60, "NA": 57}
    folder = export(project, "parquet", tmp_path / "all")
    rows = pd.read_parquet(folder / "tracks.parquet")
    np.testing.assert_allclose(rows[rows.individual == ODD[0]][["x", "y"]], CENTRES[:, 0])
    assert (folder / "kinematics.parquet").exists() and not (folder / "keypoints.parquet").exists()


def test_nothing_is_overwritten_by_mistake(known, pair_file, tmp_path):
    project, before = known[0], pair_file.read_bytes()
    for name, out in (("overlay", pair_file), ("csv", pair_file), ("octron", pair_file.parent)):
        with pytest.raises(UserError, match="left alone"):
            export(project, name, out)
    with pytest.raises(UserError, match="nothing of that kind"):
        export(project, "event-clips", tmp_path / "none")
    assert pair_file.read_bytes() == before and [path.name for path in tmp_path.iterdir()] == ["known"]


def test_the_registries_name_code_that_exists():
    entries = [*FORMATS.values(), *IMPORTERS.values()]
    assert all(callable(lazy.load()) for entry in entries for lazy in vars(entry).values() if isinstance(lazy, Lazy))


def test_a_new_target_is_one_file_where_one_is_enough(tmp_path):
    (tmp_path / "boris.boris").touch()
    asked = [("mot", 1), ("mot", 2), ("csv", 1), ("csv", 2, "bouts"), ("boris", 2), ("coco", 1)]
    names = [new_target(tmp_path, *arguments).name for arguments in asked]
    assert names == ["mot.txt", "mot", "csv", "bouts.csv", "boris (2).boris", "coco"]


def test_mot(known, tmp_path):
    from trackeval.datasets._base_dataset import _BaseDataset

    frames, _ = _BaseDataset._load_simple_text_file(str(export(known[0], "mot", tmp_path / "a.txt")))
    assert len(frames) == 60 and len(frames["11"]) == 1
    assert [list(map(float, row[1:7])) for row in frames["2"]] == [
        [1, 199, 180, 40, 8, 0.75],
        [2, 22, 30, 30, 14, 0.75],
    ]


def test_deeplabcut(known, tmp_path):
    table = pd.read_csv(export(known[0], "dlc", tmp_path / "a.csv"), header=[0, 1, 2, 3], index_col=0)
    assert table.columns.names == ["scorer", "individuals", "bodyparts", "coords"]
    np.testing.assert_allclose(table.to_numpy().reshape(60, 2, 3)[..., :2], CENTRES)


def test_sleap_and_nwb(known, tmp_path):
    import pynwb
    import sleap_io

    project, video = known
    labels = sleap_io.load_slp(str(export(project, "sleap", tmp_path / "a.slp")), open_videos=False)
    assert [track.name for track in labels.tracks] == ODD
    np.testing.assert_allclose(labels.numpy()[:, :, 0], CENTRES, rtol=1e-6)
    with pynwb.NWBHDF5IO(export(project, "nwb", tmp_path / "a.nwb")) as file:
        module = next(module for name, module in file.read().processing.items() if "pair" in name)
        series = module["track=NA"].pose_estimation_series["centroid"]
        seen = ~np.isnan(series.data[:, 0])
        np.testing.assert_allclose(series.data[:][seen], CENTRES[~np.isnan(CENTRES[:, 1, 0]), 1])
        np.testing.assert_allclose(
            np.array(series.get_timestamps())[seen] * video.fps, [n for n in range(60) if bar(n)], atol=1e-3
        )


def test_netcdf(known, tmp_path):
    import xarray

    with xarray.open_dataset(export(known[0], "netcdf", tmp_path / "a.nc")) as poses:
        assert poses.position.dims == ("time", "space", "keypoint", "individual") and poses.ds_type == "poses"
        assert list(poses.individual.values) == ODD and poses.time[30] == pytest.approx(30 / poses.fps)
        np.testing.assert_allclose(
            poses.position.sel(keypoint="centroid").transpose("time", "individual", "space"), CENTRES
        )


def test_overlay_gif_and_event_clips(known, pair_file, tmp_path):
    project, video = known
    bare = decoded(pair_file)
    drawn = decoded(
        export(project, "overlay", tmp_path / "a.mp4", settings=ExportSettings(start_s=1, names=False, trail_s=0))
    )
    first = round(video.fps)
    assert len(drawn) == 60 - first and drawn[0][0] == 0
    changed = np.abs(drawn[0][1].astype(int) - bare[first][1]).max(axis=2) > 22
    inside = ring(first).window(0, 0, 256, 256) | bar(first).window(0, 0, 256, 256)
    assert changed[inside].mean() > 0.8 and changed[~inside].mean() < 0.02
    with Image.open(export(project, "gif", tmp_path / "a.gif")) as gif:
        lengths = [gif.seek(n) or gif.info["duration"] for n in range(gif.n_frames)]
    assert sum(lengths) == pytest.approx(1000 * video.duration_s, abs=10)
    save_events(project, video, "boris", "", [Event("../a", 20, 29)])
    (clip,) = export(project, "event-clips", tmp_path / "events", settings=ExportSettings(padding_s=0)).iterdir()
    assert len(decoded(clip)) == 10


def test_a_derotated_clip_has_its_animal_upright_in_the_middle(project, tmp_path):
    segmentation, _ = simulated(
        project, Recording(Scene(animals=1, frames=40, size=256, length=70, parts=False, seed=2))
    )
    link_video(segmentation, LinkSettings(animals=1, tracker="motion"))
    (clip,) = export(project, "clips", tmp_path / "clips", settings=ExportSettings(derotate=True)).iterdir()
    for _, image in decoded(clip)[::8]:
        grey = image.mean(axis=2)
        rows, columns = np.nonzero(np.abs(grey - np.median(grey))[20:-20, 70:-70] > 30)
        assert (rows.mean() + 20, columns.mean() + 70) == pytest.approx(
            (128, 128), abs=14
        ) and rows.std() > 1.8 * columns.std()


def test_python_gets_tables_and_masks(known):
    results = Results(known[0].root)
    assert (
        results.tracks("pair.mp4").query("individual == 'NA'").x.tolist()
        == CENTRES[~np.isnan(CENTRES[:, 1, 0]), 1, 0].tolist()
    )
    masks = results.masks("pair.mp4", ODD[0])
    assert masks.shape == (60, 256, 256) and (masks[-1] == ring(59).window(0, 0, 256, 256)).all()
    assert (masks[2:8:3, 30:44, 24:54][0] == ring(2).pixels).all()
    whole = np.array([ring(n).window(0, 0, 256, 256) for n in range(60)])
    for key in (np.s_[..., 40], np.s_[[5, 1, 5], [31, 32, 33]], np.s_[::-7, 35], np.s_[3, :, [30, 50]]):
        np.testing.assert_array_equal(masks[key], whole[key], strict=True)
    assert results.masks("pair.mp4", "NA")[9:14].any(axis=(1, 2)).tolist() == [True, False, False, False, True]


@given(st.lists(st.text(min_size=1) | st.sampled_from(["CON", "con", "..", "a/b", "a%2Fb", "a."])))
def test_any_names_give_distinct_plain_file_names(names):
    files = file_names(names)
    assert len({name.casefold() for name in files.values()}) == len(set(names))
    assert not any(
        set(name) & set('/\\:*?"<>|\0') or name[0] == "." or name.upper() == "CON" for name in files.values()
    )
