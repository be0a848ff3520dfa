"""A damaged file never changes a number, never stops the other videos, and is always named."""

import random
import shutil
import warnings
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from octron_engine.analysis.registry import analyse
from octron_engine.api import Study
from octron_engine.exchange.exports import export
from octron_engine.exchange.report import report_html
from octron_engine.plots.registry import draw
from octron_engine.tables import sql
from octron_engine.tables.compare import compare
from octron_engine.track.review.proofread import Proofreader
from octron_engine.workflows.check import check, find_problems
from octron_engine.workflows.projects import project_status
from storage import lake
from storage.errors import UserError
from storage.videos import find_video
from tests.faults.conftest import DISTANCE, MEAN_X, SPEEDS, by_video
from tests.helpers import cli

MEANS = "select video, avg(x) from tracks group by all"
ANSWERS = {
    MEANS: MEAN_X,
    DISTANCE: {name: 20 * speed for name, speed in SPEEDS.items()},
    "select video, stop_frame from events": SPEEDS,
    "select video, count(*) from frames group by all": dict.fromkeys(SPEEDS, 21),
    "select video, edits from quality join videos using (video)": dict.fromkeys(SPEEDS, 1),
}


def flip(path, at, bit=0):
    content = bytearray(path.read_bytes())
    content[at] ^= 1 << bit
    path.write_bytes(content)


def flip_a_value(path, column):
    footer = pq.read_metadata(path)
    chunk = footer.row_group(0).column(footer.schema.names.index(column))
    flip(path, (chunk.dictionary_page_offset or chunk.data_page_offset) + chunk.total_compressed_size - 3)


def files_of(project, name):
    own = find_video(project, name).id
    found = (path for path in project.root.rglob("*") if path.suffix in (".json", ".parquet") and own in str(path))
    return sorted(path for path in found if not {"history", "masks.zarr"} & set(path.parts))


def test_no_flipped_bit_of_a_table_goes_unnoticed(tmp_path):
    table, rng = pa.table({"video": ["a"] * 300, "x": np.arange(300) / 7}), random.Random(0)
    lake.write(whole := tmp_path / "whole.parquet", table, stamp="s")
    for at in [*range(120), *rng.sample(range(whole.stat().st_size), 300)]:
        flip(path := shutil.copy(whole, tmp_path / f"{at}-{rng.random()}.parquet"), at, rng.randrange(8))
        try:
            assert lake.dataset([path]).to_table() == table and lake.notes(path) == {"stamp": "s"}
        except UserError as error:
            assert path.name in str(error)


def test_each_kind_of_file_in_turn(five):
    rng, paths = random.Random(0), files_of(five, "c.mp4")
    assert len(paths) >= 18
    for path in paths:
        content, place = path.read_bytes(), path.relative_to(five.root).as_posix()
        if path.suffix == ".json":
            path.write_bytes(content[: rng.randrange(len(content) - 1)])
        else:
            flip(path, rng.randrange(len(content)), rng.randrange(8))
        assert any(place in str(problem) and "c.mp4" in str(problem) for problem in find_problems(five)), place
        for query, answer in ANSWERS.items():
            found = by_video(sql.query(five, query, warn=(said := []).append))
            named = any(line.startswith("c.mp4 is left out") and place in line for line in said)
            assert found == pytest.approx({k: v for k, v in answer.items() if k != "c.mp4" or not named}), place
        with warnings.catch_warnings(record=True):
            assert {video.name for video in project_status(five).tracked} >= SPEEDS.keys() - {"c.mp4"}, place
        path.write_bytes(content)
    assert by_video(sql.query(five, MEANS)) == MEAN_X and not find_problems(five)


@pytest.mark.parametrize("kind", ["video.json", "setup.json", "tracks"])
def test_batches_go_on_and_name_what_they_leave_out(five, tmp_path, kind):
    video, others = find_video(five, "c.mp4"), sorted(SPEEDS.keys() - {"c.mp4"})
    if kind == "tracks":
        flip_a_value(lake.part(five, "tracks", video), "x")
    else:
        (five.videos / f"{video.id}.{kind}").write_text("{")

    def named(work):
        with pytest.warns(UserWarning, match="c.mp4 is left out"):
            return work()

    result = named(lambda: compare(five, "distance", "group"))
    assert sorted(result.replicates.value) == pytest.approx([20, 40, 100, 140]) and "c.mp4" in str(result)
    assert "c.mp4 is left out" in draw(five, "groups", measure="distance", by="group").note
    done = named(lambda: analyse(five, "occupancy"))
    assert sorted(done.computed + done.kept) == others
    named(lambda: export(five, "csv", tmp_path / "tables"))
    assert sorted(set(pd.read_csv(tmp_path / "tables" / "tracks.csv").video)) == others
    named(lambda: export(five, "deeplabcut", tmp_path / "poses"))
    assert len(list((tmp_path / "poses").iterdir())) == 4
    with zipfile.ZipFile(named(lambda: export(five, "bundle", tmp_path / "all.zip"))) as bundle:
        assert not any(video.id in name for name in bundle.namelist())
    page, problems = named(lambda: report_html(five))
    assert "c.mp4 is left out" in page and "Video d.mp4" in page and all("c.mp4" in problem for problem in problems)
    with warnings.catch_warnings(record=True):
        scales = Study(five.root).setup(mm_per_px=2).set_index("video").mm_per_px
        assert scales[others].tolist() == [2] * 4
        Proofreader(five, find_video(five, "a.mp4")).rename("fish_1", "Ada")
    with pytest.raises(UserError, match=r"a file of c\.mp4, is damaged"):
        export(five, "deeplabcut", tmp_path / "c.csv", [find_video(five, "c.mp4")])


def test_files_without_a_seal_and_large_lakes_have_their_pages_verified(five, monkeypatch):
    old, new = (lake.part(five, "tracks", find_video(five, name)) for name in ("b.mp4", "c.mp4"))
    pq.write_table(lake.read(old), old, compression="none", use_dictionary=False, write_page_checksum=True)
    monkeypatch.setattr(lake, "WHOLE_BYTES", 0)
    for path in (old, new):
        flip_a_value(path, "x")
    found = by_video(sql.query(five, MEANS, warn=(said := []).append))
    assert found == {name: MEAN_X[name] for name in ("a.mp4", "d.mp4", "e.mp4")}
    assert [line[:17] for line in said] == ["b.mp4 is left out", "c.mp4 is left out"]


def test_the_command_names_the_video_and_mending_brings_it_back(five):
    flip_a_value(lake.part(five, "tracks", find_video(five, "c.mp4")), "x")
    done = cli("sql", five.root, "select avg(x) from tracks", "--format", "csv")
    assert float(done.stdout.split()[1]) == 4.5 + 10 * (1 + 2 + 5 + 7) / 4 and "c.mp4 is left out" in done.stderr
    assert check(five, mend=True)[1] == [] and by_video(sql.query(five, MEANS)) == MEAN_X


def test_a_damaged_slow_analysis_is_withheld_until_it_is_run_again(five):
    analyse(five, "regions")
    flip_a_value(lake.part(five, "regions", find_video(five, "c.mp4")), "frame")
    query = "select video, max(frame) from regions group by all"
    assert "c.mp4" not in by_video(sql.query(five, query, warn=(said := []).append)) and "damaged" in said[0]
    assert analyse(five, "regions").computed == ["c.mp4"] and by_video(sql.query(five, query))["c.mp4"] == 20
