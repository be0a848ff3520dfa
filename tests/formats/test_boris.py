import io
import json

import openpyxl
import pytest

from octron_engine.exchange.events import boris_project
from octron_engine.exchange.imports import import_path
from octron_engine.formats.boris import sheet_bytes
from octron_engine.tables import sql
from octron_engine.video.absent import absent_video
from octron_engine.video.add import add_video
from storage.errors import UserError
from storage.events import Event, read_events, save_events
from storage.project import Project

SHORT, LONG = "video_test_25fps_180s.mp4", "video_test_25fps_360s.mp4"
FIRST = [("subject1", 3.3, 7.75, 82, 193), ("subject1", 9.9, 16.2, 247, 405), ("subject1", 18.35, 24.475, 458, 611)]
FIRST += [("subject2", 38.425, 46.1, 960, 1152)]


def events(project, columns="subject, start_s, stop_s, start_frame, stop_frame", where="true"):
    rows = sql.query(project, f"select {columns} from events where {where} order by video, start_s").to_pylist()
    return [tuple(row.values()) for row in rows]


@pytest.mark.parametrize(
    ("name", "count"),
    [("boris9_tabular_observation1.csv", 4), ("tabular_2018_f6626bbc.tsv", 2)]
    + [(f"test_export_events_tabular.{end}", 4) for end in ("csv", "tsv", "xlsx")],
)
def test_tabular_exports(project, data, name, count):
    import_path(project, data / "formats/boris" / name)
    assert events(project, where=f"video = '{LONG}'")[:count] == FIRST[:count]


def test_a_project_asks_which_observation_and_old_exports_agree_with_it(project, data, tmp_path):
    folder = data / "formats/boris"
    with pytest.raises(UserError, match=r"observation #1 .*observation #2"):
        import_path(project, folder / "test.boris", LONG)
    with pytest.raises(UserError, match="unpaired"):
        import_path(project, folder / "test.boris", fps=25, observation="live not paired")
    import_path(project, folder / "test.boris", observation="observation #2")
    columns = "video, subject, behavior, start_s, stop_s, duration_s, start_frame"
    expected = events(project, columns)
    assert len(expected) == 18 and expected[0] == (SHORT, None, "s", 1.8, 8.125, 6.325, 45)
    assert (LONG, "subject2", "p", 134.53, 134.53, 0, 3363) in expected  # At 314.49 s, after a file of 179.96 s.
    for name in ("aggregated_2019_87c1596b.tsv", "test_export_aggregated_events_test_full_1.tsv"):
        import_path(project, folder / name)
        assert events(project, columns) == expected
    bare = Project.create(tmp_path / "bare")
    with pytest.raises(UserError, match="does not say when"):
        import_path(bare, folder / "aggregated_2019_87c1596b.tsv", LONG)
    import_path(bare, folder / "aggregated_2019_87c1596b.tsv", SHORT)
    assert events(bare, columns) == expected[:6]
    import_path(bare, folder / "test_export_aggregated_events_test_full_2.tsv", "whole observation")
    assert events(bare, "start_s, stop_s", "video like 'whole%'") == [(266.165, 276.69), (280.965, 294.215)]


def test_events_at_a_file_boundary_with_an_offset_and_na_cells(project, tmp_path):
    for name in ("a.mp4", "b.mp4"):
        absent_video(project, name, 100, 10)
    start = 'o;"player #1:C:\\v\\a.mp4;C:\\v\\b.mp4";100;"10,000;10,000";"10;10"'
    rows = ["NA;ends;STATE;108;110", "x;across;STATE;109,5;111,25", "x;on;POINT;110;NA", "=x;begins;STATE;110;112"]
    header = "Observation id;Source;Time offset (s);Media duration (s);FPS (frame/s);"
    header += "Subject;Behavior;Behavior type;Start (s);Stop (s)"
    (tmp_path / "e.csv").write_text("\n".join([header, *(f"{start};{row}" for row in rows)]))
    import_path(project, tmp_path / "e.csv")
    assert sorted(events(project, "video, behavior, subject, start_frame, stop_frame")) == [
        ("a.mp4", "across", "x", 95, 99),
        ("a.mp4", "ends", "NA", 80, 99),
        ("b.mp4", "across", "x", 0, 12),
        ("b.mp4", "begins", "=x", 0, 20),
        ("b.mp4", "on", "x", 0, 0),
    ]


def test_exported_events_come_back_on_their_frames(project, tmp_path):
    video = absent_video(project, "a.mp4", 9000, 30000 / 1001)
    spans = [(0, 0), (1, 7), (8, 9), (5000, 8999)]
    rows = [Event("=clean", a, b, "a", "b") for a, b in spans]
    save_events(project, video, "boris", "scored", rows)
    (tmp_path / "out.boris").write_bytes(boris_project(project, [video]))
    assert json.loads((tmp_path / "out.boris").read_bytes())["behaviors_conf"]["0"]["type"] == "State event"
    import_path(other := Project.create(tmp_path / "other"), tmp_path / "out.boris")
    assert events(other, "start_frame, stop_frame", "modifier = 'b' and behavior = '=clean'") == spans
    sheet = openpyxl.load_workbook(io.BytesIO(sheet_bytes(read_events(project, video)))).active
    assert [cell.value for cell in sheet[5]][:4] == [0.234, "a", "=clean", "b"] and sheet["C2"].data_type == "s"


def test_scored_times_follow_a_rate_that_is_corrected_later(project, video, pair_file, tmp_path):
    start, stop = 10.5 / video.fps, 30.5 / video.fps
    (tmp_path / "e.csv").write_text(
        f"Behavior,Behavior type,Start (s),Stop (s)\na,STATE,{start},{stop}\nb,POINT,{stop},"
    )
    import_path(project, tmp_path / "e.csv", video.name)
    assert events(project, "start_s")[0] == pytest.approx((start,), abs=1e-6)
    add_video(project, pair_file, fps=1000)
    assert events(project, "start_s, stop_s, duration_s") == [
        pytest.approx(row) for row in ((0.01, 0.03, 0.021), (0.03, 0.03, 0))
    ]


def test_a_negative_offset_as_a_clock_time_and_files_of_unstated_length(project, tmp_path):
    for name in ("a.mp4", "b.mp4"):
        absent_video(project, name, 100, 10)
    header = "Source,Time offset (s),Behavior,Behavior type,Time\n"
    (tmp_path / "e.csv").write_text(f"{header}a.mp4,-00:00:02.000,on,POINT,1")
    import_path(project, tmp_path / "e.csv")
    assert events(project, "start_s") == [(3,)]
    (tmp_path / "e.csv").write_text(f"{header}a.mp4;b.mp4,0,on,POINT,15")
    with pytest.raises(UserError, match=r"does not say when b\.mp4"):
        import_path(project, tmp_path / "e.csv")
