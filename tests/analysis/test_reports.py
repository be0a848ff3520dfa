"""Charts of queries, titles, and reports that hold whatever a query gives."""

import csv
import io
import re

import duckdb
import pyarrow.parquet as pq
import pytest
from streamlit.dataframe_util import convert_anything_to_arrow_bytes

from octron_engine.exchange.report import report_html
from octron_engine.exchange.streams import query_csv, query_parquet
from octron_engine.plots.dashboards import caption, draw_pin
from octron_engine.plots.registry import draw
from octron_engine.track.review.proofread import Proofreader
from storage.dashboards import Pin, pin, read_saved, retitle
from storage.errors import UserError

EVERY_TYPE = "select *, 1::variant as variant, null as nothing, histogram([1]) over () as counts from test_all_types()"


def lines(project, sql, x, y, by=None):
    traces = draw(project, "query", sql=sql, kind="line", x=x, y=y, by=by).figure.data
    return [list(zip(trace.x, trace.y, strict=True)) if "lines" in trace.mode else None for trace in traces]


def query_pin(sql, **more):
    return Pin(figure="query", title="T", parameters={"sql": sql} | more)


def cells(project, *pins):
    for each in pins:
        pin(project, "D", each)
    page, problems = report_html(project)
    return re.findall("<td>(.*?)</td>", page.partition("<main>")[2].partition("</main>")[0]), problems


@pytest.mark.parametrize(
    ("values", "order"),
    [
        (("10", "9", "-1"), [2, 1, 0]),
        (("'10'", "'9'", "'100'"), [1, 0, 2]),
        (("1.5", "0.5", "10.5"), [1, 0, 2]),
        (("date '2020-03-01'", "date '2019-12-01'", "date '2020-01-01'"), [1, 2, 0]),
        (("interval 20 day", "interval 100 day", "interval 3 day"), [2, 0, 1]),
        (("'low'", "'middle'", "'high'"), [0, 1, 2]),
    ],
)
def test_a_line_follows_its_axis(project, values, order):
    rows = ", ".join(f"({value}, {number})" for number, value in enumerate(values))
    (line,) = lines(project, f"from (values {rows}) t(a, b)", "a", "b")
    assert [b for _, b in line] == order


def test_a_line_never_joins_two_animals_and_a_path_follows_time(project):
    rows = "from (values ('b', 2, 20), ('a', 2, 2), ('a', 1, 1), ('b', 1, 10)) t(individual, t, v)"
    assert lines(project, rows, "t", "v") == [[(1, 1), (2, 2), (None, None), (1, 10), (2, 20)]]
    assert lines(project, rows, "t", "v", "individual") == [[(1, 1), (2, 2)], [(1, 10), (2, 20)]]
    assert lines(project, f"select t, v {rows}", "t", "v") == [None]
    path = "from (values (2, 0, 5), (0, 1, 0), (1, 9, 3)) t(frame, x, y)"
    assert lines(project, path, "x", "y") == [[(1, 0), (9, 3), (0, 5)]]


def test_a_report_has_every_row_and_every_digit_that_matters(project):
    numbers = "select 279811::double, 123456789.25::double, 0.000123456::double, 0.1::float, 9007199254740993, null"
    shown, problems = cells(project, query_pin(numbers), query_pin("from range(4500)"))
    assert shown[:6] == ["279811", "123456789.25", "0.000123456", "0.1", "9007199254740993", ""]
    assert shown[6:] == list(map(str, range(4500))) and problems == []


def test_every_type_is_reported_charted_and_downloaded(project):
    truth = duckdb.sql(f"select columns(*)::varchar from ({EVERY_TYPE})")
    shown, problems = cells(project, query_pin(EVERY_TYPE))
    assert problems == [] and len(shown) == 3 * len(truth.columns) and "{[1]=3}" in shown
    assert convert_anything_to_arrow_bytes(draw(project, "query", sql=EVERY_TYPE).data)
    rows = list(csv.DictReader(io.StringIO(b"".join(query_csv(project, EVERY_TYPE)).decode("utf-8-sig"))))
    for name in ("ubigint", "hugeint", "uhugeint", "bignum", "date", "time_tz", "bit", "map", "union", "variant"):
        assert rows[1][name] == truth.fetchall()[1][truth.columns.index(name)]
    assert pq.read_table(io.BytesIO(b"".join(query_parquet(project, EVERY_TYPE)))).column_names == truth.columns
    for name in ("bool", "hugeint", "ubigint", "double", "date", "interval", "map", "nothing"):
        for kind in ("line", "histogram", "box"):
            one = f'select "{name}" as a, "{name}" as b from ({EVERY_TYPE})'
            assert draw(project, "query", sql=one, kind=kind, x="a", y="b", by="a").figure.to_json()


def test_a_figure_that_fails_in_any_way_leaves_the_others(project, monkeypatch):
    monkeypatch.setattr("octron_engine.plots.posture.peaks", lambda project: 1 / 0)
    bad = [Pin(figure=name, title=name, parameters={}) for name in ("peaks", "unheard of", "measures")]
    shown, problems = cells(project, *bad, query_pin("selec"), query_pin("select 7"))
    assert shown == ["7"] and len(problems) == 4


def test_a_title_says_what_is_shown_and_can_be_changed_in_place(project):
    given = {"videos": list("abcde"), "individuals": ["Wanda"], "start_s": 2.5}
    first = Pin(figure="occupancy", title="Occupancy", parameters=given)
    assert caption(first) == "Occupancy: a, b, c, 2 more, Wanda, from 2.5 s"
    for each in (first, query_pin("select 1")):
        pin(project, "D", each)
    retitle(project, "D", first, " Figure 1 ")
    assert [each.title for each in read_saved(project).dashboards["D"]] == ["Figure 1", "T"]
    with pytest.raises(UserError, match="meanwhile"):
        retitle(project, "D", first, "Figure 2")


def test_a_pin_of_a_renamed_animal_is_not_drawn_without_it(walkers, video):
    both = Pin(figure="measures", title="T", parameters={"video": video.name, "individuals": ["fish_1", "fish_2"]})
    assert len(draw_pin(walkers, both).data) == 2
    Proofreader(walkers, video).rename("fish_2", "Wanda")
    with pytest.raises(UserError, match="No animal is called fish_2"):
        draw_pin(walkers, both)
