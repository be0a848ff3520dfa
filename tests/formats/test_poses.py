import csv
import pickle

import h5py
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from octron_engine.exchange.imports import import_path
from octron_engine.formats import sleap
from octron_engine.formats.deeplabcut import read_predictions
from octron_engine.tables import sql
from octron_engine.tables.likelihoods import likelihoods, posed_videos
from octron_engine.track.review import proofread
from octron_engine.video.add import add_video
from storage.errors import UserError
from storage.setups import update_setup
from storage.videos import find_video, list_videos

KEY = ["frame", "individual", "keypoint"]


def stored(project, columns=("x", "y", "confidence")):
    return sql.query(project, "select * from keypoints").to_pandas().set_index(KEY)[list(columns)].sort_index()


def long_form(table):
    """What pandas itself makes of a DeepLabCut table."""
    table = table.droplevel(0, axis=1)
    if table.columns.nlevels == 2:
        table = pd.concat({"individual_0": table}, axis=1)
    rows = table.stack([0, 1], future_stack=True).rename_axis(KEY).rename(columns={"likelihood": "confidence"})
    rows = rows[["x", "y", "confidence"]].dropna(subset="x").rename_axis(None, axis=1)
    return rows[(rows != 0).any(axis=1)].sort_index()


def two_species():
    parts = [("Client", "Client_Mouth"), ("Client", "Client_Tail"), ("single", "Cleaner_Mouth")]
    columns = [("net", *part, axis) for part in parts for axis in ("x", "y", "likelihood")]
    values = np.array([[10 + f, 20, 1, 30 + f, 40, 0.8, 100, 200 + 2 * f, 0.96] for f in range(12)], float)
    values[3:5, 3:6], values[11, 6:] = np.nan, 0
    return pd.DataFrame(
        values, columns=pd.MultiIndex.from_tuples(columns, names=["scorer", "individuals", "bodyparts", "coords"])
    )


def test_every_deeplabcut_sample_has_the_values_that_pandas_reads(project, data):
    paths = [path for path in sorted((data / "formats/deeplabcut").iterdir()) if "anipose" not in path.name]
    assert len(paths) == 8
    for path in paths:
        import_path(project, path, "trial", 30)
        if path.suffix == ".h5":
            table = pd.read_hdf(path)
        else:
            levels = 4 if "individuals" in path.read_text().splitlines()[1] else 3
            table = pd.read_csv(path, header=list(range(levels)), index_col=0, float_precision="round_trip")
        pd.testing.assert_frame_equal(stored(project), long_form(table), check_exact=True)


def test_anipose(project, data):
    path = data / "formats/deeplabcut/anipose_mouse_paw_3d.csv"
    import_path(project, path, fps=100)
    table, found = (
        pd.read_csv(path).set_index("fnum").dropna(subset="r-edge_x"),
        stored(project, [*"xyz", "confidence"]),
    )
    np.testing.assert_allclose(found.xs("r-edge", level=2), table[[f"r-edge_{end}" for end in (*"xyz", "score")]])


def test_every_sleap_sample_has_the_values_that_sleap_io_reads(project, data):
    import sleap_io

    paths = [*sorted((data / "formats/sleap").iterdir()), data / "flies/flies.slp"]
    assert len(paths) == 4
    for path in paths:
        import_path(project, path, "trial", 25)
        labels = (
            sleap_io.load_slp(str(path), open_videos=False)
            if path.suffix == ".slp"
            else sleap_io.load_analysis_h5(str(path))
        )
        expected = {
            (frame.frame_idx, instance.track.name, node): tuple(point)
            for frame in labels
            for instance in [*frame.predicted_instances, *frame.user_instances]
            for node, point in zip(labels.skeleton.node_names, instance.numpy().tolist(), strict=True)
            if instance.track and not np.isnan(point[0])
        }
        found = stored(project, "xy")
        assert dict(zip(found.index, map(tuple, found.to_numpy().tolist()), strict=True)) == expected


def sleap_files(folder, video="tank.mp4"):
    """A project and an analysis file, with a person's correction in frame 2 and an instance with no track in 3."""
    import sleap_io as sio

    skeleton, film, track = sio.Skeleton(["head", "tail"]), sio.Video(str(video), open_backend=False), sio.Track("Ada")
    points = np.array([[1.0, 2], [3, 4]])
    frames = [
        sio.LabeledFrame(film, n, [sio.PredictedInstance.from_numpy(points + n, skeleton, np.ones(2), 1, own)])
        for n, own in enumerate([track, track, track, None])
    ]
    frames[2].instances.append(sio.Instance.from_numpy(points * 10, skeleton, track))
    labels = sio.Labels(frames, [film], [skeleton], [track])
    labels.save(str(folder / "a.slp"), verbose=False)
    sio.save_analysis_h5(labels, str(folder / "a.h5"))
    return folder / "a.slp", folder / "a.h5"


def test_an_import_says_what_it_brought(project, tmp_path):
    path = sleap_files(tmp_path)[0]
    import_path(project, path, fps=10)
    result = import_path(project, path)
    assert result.videos == tuple(list_videos(project))
    assert result.counts == {"individuals": 1, "keypoints": 2, "frames": 3}
    assert len(result.notes) == 2 and "no track" in result.notes[0]
    assert str(result) == " ".join(["tank.mp4: 1 individual and 2 keypoints in 3 frames.", *result.notes])
    assert stored(project).x.tolist() == [1, 3, 2, 4, 10, 30]


def test_the_video_named_in_a_sleap_file_is_not_looked_for(tmp_path, pair_file, monkeypatch):
    import sleap_io as sio

    paths, looked = sleap_files(tmp_path, pair_file), []
    for owner, name in ((sio.Video, "exists"), (sio.Video, "open"), (sio.VideoBackend, "from_filename")):
        monkeypatch.setattr(owner, name, lambda *arguments, **keywords: looked.append(arguments))
    assert [sleap.read_sleap(path).video for path in paths] == [pair_file.name] * 2 and not looked


@pytest.mark.parametrize("way", ["link", "raw", "virtual"])
def test_sleap_data_kept_in_another_file_is_refused(tmp_path, way):
    other, path = sleap_files(tmp_path)
    with h5py.File(path, "r+") as file:
        shape = file.pop("tracks").shape
        if way == "link":
            file["tracks"] = h5py.ExternalLink(other, "points")
        elif way == "raw":
            file.create_dataset("tracks", shape, float, external=str(other))
        else:
            layout = h5py.VirtualLayout(shape, float)
            layout[:] = h5py.VirtualSource(other, "points", shape)
            file.create_virtual_dataset("tracks", layout)
    with pytest.raises(UserError, match="keeps data in other files"):
        sleap.read_sleap(path)


def test_sleap_files_past_the_limit_are_refused_unread(tmp_path):
    project_file, analysis = sleap_files(tmp_path)
    with h5py.File(project_file, "r+") as file:
        frames = file["frames"][()]
        frames["frame_idx"][0] = 10**12
        file["frames"][:] = frames
    with h5py.File(analysis, "r+") as file:
        del file["tracks"]
        file.create_dataset("tracks", (1, 2, 2, 10**12), float, chunks=(1, 2, 2, 100))
    for path in (project_file, analysis):
        with pytest.raises(UserError, match="past the limit"):
            sleap.read_sleap(path)


@pytest.mark.parametrize("lost", ["metadata", "frames", "pred_points", "tracks_json"])
def test_a_damaged_sleap_project_gives_one_line(tmp_path, lost):
    with h5py.File(path := sleap_files(tmp_path)[0], "r+") as file:
        del file[lost]
    with pytest.raises(UserError, match=r"^a\.slp cannot be read as a SLEAP file \(.+\)\.$"):
        sleap.read_sleap(path)


def test_an_old_sleap_analysis_file_needs_no_scores(tmp_path):
    with h5py.File(path := sleap_files(tmp_path)[1], "r+") as file:
        del file["point_scores"], file["instance_scores"], file["tracking_scores"], file["tracks"].attrs["dims"]
    pose = sleap.read_sleap(path).poses["Ada"]
    assert pose.points[:3, 1, 0].tolist() == [3, 4, 30] and np.isnan(pose.confidence).all()


@pytest.mark.parametrize("layout", ["csv", "fixed", "table"])
def test_two_species_without_their_video(project, tmp_path, layout):
    table, path = two_species(), tmp_path / f"tank 1DLC_resnet50.{'csv' if layout == 'csv' else 'h5'}"
    table.to_csv(path) if layout == "csv" else table.to_hdf(path, key="df_with_missing", format=layout)
    with pytest.raises(UserError, match="give the rate"):
        import_path(project, path)
    assert not list_videos(project)
    import_path(project, path, fps=50)
    pd.testing.assert_frame_equal(stored(project), long_form(table))
    rows = sql.query(project, "select video, time_s, x, y, area from tracks where individual = 'Client' order by frame")
    assert [tuple(row.values()) for row in rows.to_pylist()[2:4]] == [
        ("tank 1", 0.04, 22, 30, None),
        ("tank 1", 0.06, 13, 20, None),
    ]
    checks = likelihoods(project, posed_videos(project)).set_index("keypoint")
    assert checks.flag.to_dict() == {
        "(all)": "below 0.95",
        "Client_Mouth": "",
        "Client_Tail": "below 0.90",
        "Cleaner_Mouth": "",
    }
    assert checks.mean_likelihood["(all)"] == pytest.approx((12 + 10 * 0.8 + 11 * 0.96) / 33)


def test_a_pickle_in_an_h5_file_is_not_run(project, tmp_path):
    class Touch:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    two_species().to_hdf(path := tmp_path / "a.h5", key="df", format="table")
    with h5py.File(path, "r+") as file:
        file["df/table"].attrs["values_block_0_kind"] = np.bytes_(pickle.dumps(Touch(), 0))
    with pytest.raises(UserError, match="asks to run"):
        import_path(project, path, fps=30)
    assert not (tmp_path / "ran").exists()


@given(
    st.lists(
        st.lists(st.none() | st.floats(1, 5000).map(lambda v: round(v, 2)), min_size=3, max_size=3),
        min_size=1,
        max_size=6,
    ),
    st.sampled_from([(",", "."), (";", ","), ("\t", ","), (",", ",")]),
    st.booleans(),
)
def test_a_table_saved_in_any_locale_reads_the_same(tmp_path_factory, rows, marks, title):
    path = tmp_path_factory.getbasetemp() / "locale.csv"
    lines = [["Tank 3"], []] * title + [
        ["scorer", *"nnn"],
        ["bodyparts", *["NA"] * 3],
        ["coords", "x", "y", "likelihood"],
    ]
    lines += [
        [2 * at, *("" if v is None else str(v).replace(".", marks[1]) for v in row)] for at, row in enumerate(rows)
    ]
    with path.open("w", newline="", encoding="utf-8-sig") as file:
        csv.writer(file, delimiter=marks[0]).writerows([*lines, [""] * 4, []])
    pose = read_predictions(path).poses["individual_0"]
    expected = [row[:2] if None not in row[:2] else [None, None] for row in rows]
    assert pose.names == ("NA",) and not pose.seen[1::2].any()
    np.testing.assert_array_equal(pose.points[::2, 0, :2], np.array(expected, float))


def test_filled_gaps_are_flagged_and_follow_edits(project, tmp_path):
    two_species().to_csv(tmp_path / "a.csv")
    import_path(project, tmp_path / "a.csv", fps=10)
    video, filled = find_video(project, "a"), "select frame, individual, x, y, confidence from keypoints where filled"
    update_setup(project, video, gaps={"method": "time", "longest_s": 0.1})
    assert not len(sql.query(project, filled))
    update_setup(project, video, gaps={"method": "time", "longest_s": 0.2})
    assert [tuple(row.values()) for row in sql.query(project, filled).to_pylist()] == [
        (3, "Client", 33, 40, None),
        (4, "Client", 34, 40, None),
    ]
    proofread.Proofreader(project, video).rename("Client", "Tang")
    update_setup(project, video, gaps={"method": "knn", "neighbours": 2})
    # Frame 3 is most like 2, then 1 or 5; the cleaner's empty last frame is like no other.
    rows = sql.query(project, filled).to_pylist()
    assert [(row["frame"], row["individual"]) for row in rows] == [(3, "Tang"), (4, "Tang")] and rows[0]["x"] in (
        31.5,
        33.5,
    )
    update_setup(project, video, gaps=None)
    assert not len(sql.query(project, filled))


def test_the_video_can_follow_its_tracks_and_must_be_long_enough(project, tmp_path, pair_file):
    two_species().to_csv(tmp_path / "a.csv")
    import_path(project, tmp_path / "a.csv", "pair.mp4", fps=1)
    video = add_video(project, pair_file)
    assert list_videos(project) == [video] and video.frame_count == 60
    assert sql.query(project, "select max(time_s) t from keypoints")["t"][0].as_py() == pytest.approx(11 / video.fps)
    two_species().set_axis(range(55, 67)).to_csv(tmp_path / "late.csv")
    with pytest.raises(UserError, match="reaches frame 66"):
        import_path(project, tmp_path / "late.csv", "pair.mp4")
