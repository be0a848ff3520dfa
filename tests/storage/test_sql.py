import duckdb
import pytest

from octron_engine.analysis.registry import analyse
from octron_engine.formats.table import csv_bytes
from octron_engine.models.protocol import Detection
from octron_engine.tables import sql
from octron_engine.track.link import link_video
from octron_engine.video.add import add_video
from storage import results
from storage.errors import UserError
from storage.labels import Label
from tests.helpers import block, store_detections


def track_block(project, video, width=10):
    found = store_detections(
        project, video, [Label(name="fish")], lambda n: [Detection("fish", block(n, 20, width), 0.9)]
    )
    link_video(found)


def rows(project, query):
    return [tuple(row.values()) for row in sql.query(project, query).to_pylist()]


def test_an_empty_project_has_empty_views(project):
    assert [rows(project, f"select count(*) from {view}") for view in sql.VIEWS] == [[(0,)]] * len(sql.VIEWS)


def test_the_views_hold_the_known_values(project, video):
    track_block(project, video)
    assert rows(project, "select video, frame_count, width, height, round(fps, 6) from videos") == [
        ("pair.mp4", 60, 256, 256, 30)
    ]
    query = "select time_s, label, individual, x, y, area, x0, y0, x1, y1, solidity from tracks where frame = 30"
    assert rows(project, query) == [(1.0, "fish", "fish_1", 34.5, 24.5, 100, 30, 20, 39, 29, 1.0)]


def test_plain_duckdb_reads_only_the_current_result_from_the_lake(project, video):
    track_block(project, video)
    track_block(project, video, width=20)
    found = duckdb.execute("select count(*), min(area) from read_parquet(?)", [f"{project.lake}/tracks/*/*.parquet"])
    assert found.fetchall() == [(60, 200)]
    assert len(list(project.lake.glob("links/*/run=*/_run.json"))) == 2


def test_a_corrected_rate_reaches_the_tracks_even_after_a_crash(project, video, pair_file, monkeypatch):
    track_block(project, video)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(results, "_publish", lambda *_: 1 / 0)
        add_video(project, pair_file, fps=300)
    assert rows(project, "select time_s from tracks where frame = 30") == [(0.1,)]


def test_region_properties_are_added_afterwards_and_never_shown_stale(project, video):
    track_block(project, video)
    analyse(project, "regions", settings={"properties": ["perimeter"]})
    analyse(project, "regions", settings={"properties": ["intensity_mean"]})
    query = "select distinct perimeter, intensity_mean_0 > 0 from tracks join regions using (video, detection)"
    assert rows(project, query) == [(36.0, True)]
    track_block(project, video, width=20)
    assert rows(project, "select count(*) from regions") == [(0,)]


@pytest.mark.parametrize(
    "query",
    [
        "copy (select 1) to '{out}'",
        "with c as (copy (select 1) to '{out}') select 1",
        "copy (select 1) to '{out}'; select 1",
        "attach '{out}' as other; select 1",
        "export database '{out}'; select 1",
        "select * from read_text('{secret}')",
        "select * from '{secret}'",
        "select * from glob('{folder}/*')",
        "set enable_external_access = true; select * from read_text('{secret}')",
        "delete from tracks",
        "",
    ],
)
def test_sql_reaches_nothing_but_the_tables(project, video, tmp_path, query):
    (tmp_path / "secret.csv").write_text("a\n1\n")
    with pytest.raises(UserError):
        sql.query(project, query.format(out=tmp_path / "out", secret=tmp_path / "secret.csv", folder=tmp_path))
    assert not (tmp_path / "out").exists()


def test_a_runaway_query_is_stopped(project):
    endless = "select count(*) from range(1000000) a, range(10000000) b where a.range + b.range = -a.range * b.range"
    with pytest.raises(UserError), sql.stream(project, endless, time_limit_s=0.2) as reader:
        reader.read_all()


def test_text_stays_text_in_a_spreadsheet(project):
    table = sql.query(project, "select '=1+1' as a, -2 as b, null as c, 'x,\"y\"' as d, 0.1::float as e")
    assert csv_bytes(table).decode("utf-8-sig") == 'a,b,c,d,e\n\'=1+1,-2,,"x,""y""",0.1\n'
