"""An export takes the place of nothing but an earlier one, and of no more videos than were chosen."""

import pytest
from typer.testing import CliRunner

from octron_engine.cli import app
from octron_engine.exchange.exports import export, new_target
from storage.errors import UserError


@pytest.mark.parametrize(
    ("command", "name"), [("export --format csv", "a.csv"), ("export --format mot", "a.txt"), ("report", "a.html")]
)
def test_only_a_file_of_the_same_kind_is_replaced(known, tmp_path, command, name):
    arguments = [*command.split(), str(known[0].root), "--out"]
    (other := tmp_path / "a.docx").write_text("mine")
    with pytest.raises(UserError, match="left alone"):
        CliRunner().invoke(app, [*arguments, str(other)], catch_exceptions=False)
    (earlier := tmp_path / name).write_text("earlier")
    CliRunner().invoke(app, [*arguments, str(earlier)], catch_exceptions=False)
    assert other.read_text() == "mine" and earlier.stat().st_size > 1000


def test_a_file_that_appears_during_an_export_is_kept(known, tmp_path):
    out = tmp_path / "a.docx"
    with pytest.raises(UserError, match="left alone"):
        export(known[0], "csv", out, progress=lambda *_: out.write_text("mine"))
    assert out.read_text() == "mine"


def test_two_exports_at_once_get_two_names(tmp_path):
    assert new_target(tmp_path, "mot", 1, coming=[tmp_path / "mot.txt"]).name == "mot (2).txt"


def test_no_videos_is_not_all_videos(known, tmp_path):
    with pytest.raises(UserError, match="No video was chosen"):
        export(known[0], "csv", tmp_path / "a.csv", [])
