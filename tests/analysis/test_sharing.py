import zipfile

import pytest

from octron_engine.exchange.bundle import open_project_or_bundle
from octron_engine.plots.registry import draw
from octron_engine.tables import sql
from octron_engine.tables.examples import EXAMPLES
from storage.dashboards import Pin, pin
from storage.errors import UserError
from tests.helpers import cli


@pytest.mark.parametrize("name", EXAMPLES)
def test_every_example_runs(walkers, name):
    assert len(draw(walkers, "query", sql=EXAMPLES[name]).data.columns) > 1


def test_every_column_is_described(walkers):
    assert [
        (view, name) for view, columns in sql.describe(walkers).items() for name, about in columns if not about
    ] == []


def test_a_bundle_opens_without_the_video_and_names_no_folder(walkers, video, pair_file, tmp_path):
    cli("export", walkers.root, "--format", "bundle", "--out", tmp_path / "results.zip")
    with zipfile.ZipFile(tmp_path / "results.zip") as bundle:
        assert not any(
            pair_file.parent.name.encode() in bundle.read(name) or name.endswith(".mp4") for name in bundle.namelist()
        )
    query = "select round(sum(value)) from measures where measure = 'distance'"
    assert cli("sql", tmp_path / "results.zip", query, XDG_CACHE_HOME=str(tmp_path)).stdout.split()[-1] == "144"
    cli("report", tmp_path / "results.zip", "--out", tmp_path / "report.html", XDG_CACHE_HOME=str(tmp_path))
    assert "data:image/jpeg" in (tmp_path / "report.html").read_text("utf-8")
    with pytest.raises(UserError, match="neither a project"):
        open_project_or_bundle(pair_file)


def test_a_figure_that_cannot_be_drawn_fails_the_report_visibly(walkers, video, tmp_path):
    pin(
        walkers,
        "Mine",
        Pin(figure="trajectories", title="T", parameters={"video": video.name, "colour_by": "1; select 2"}),
    )
    done = cli("report", walkers.root, "--out", tmp_path / "report.html", check=False)
    assert (
        done.returncode == 1
        and "colour_by" in done.stderr
        and "colour_by" in (tmp_path / "report.html").read_text("utf-8")
    )
