import io
import subprocess
import sys

import pandas as pd
import pytest

from tests.helpers import cli, idf1


def test_help_loads_nothing_heavy():
    code = (
        "import sys, octron_engine.cli; print({'torch', 'pyarrow', 'cv2', 'streamlit', 'numpy'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_only_verbose_logs_and_to_standard_error(project, pair_file, tmp_path):
    told = cli("--verbose", "add", project.root, pair_file)
    cli("new", tmp_path / "other")
    quiet = cli("add", tmp_path / "other", pair_file)
    assert "frames, timed by" in told.stderr and "timed by" not in quiet.stderr
    assert told.stdout == quiet.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["new", "{}"], "already a project"),
        (["add", "{}", "missing.mp4"], "There is no file"),
        (["sql", "{}/nowhere", "select 1"], "not a project"),
        (["sql", "{}", "select nope from tracks"], "nope"),
        (["annotate", "{}", "other.mp4", "--prompts", "p.csv"], "not in this project"),
        (["train", "{}", "--model", "magic"], "no model magic"),
        (["track", "{}"], "no trained model"),
        (["track", "{}", "--animals", "0"], "animals"),
        (["track", "{}", "--tracker", "magic"], "no tracker magic"),
    ],
)
def test_a_mistake_gives_one_line_and_a_failure(project, video, arguments, message):
    done = cli(*(argument.format(project.root) for argument in arguments), check=False)
    assert done.returncode == 1 and done.stdout == ""
    assert message in done.stderr and len(done.stderr.splitlines()) == 1


WATCH = """
import sys

def watch(event, arguments):
    if event in ("socket.connect", "socket.sendto", "socket.getaddrinfo", "socket.gethostbyname"):
        with open({log!r}, "a") as log:
            address = arguments[1] if event in ("socket.connect", "socket.sendto") else arguments
            print(address[0], file=log)

sys.addaudithook(watch)
open({log!r}, "a").close()
"""


def test_real_flies_from_two_boxes_to_tracks_contacting_nothing(data, tmp_path, monkeypatch):
    from octron_engine.models.hub import sam_weights

    project, flies, contacts = tmp_path / "flies", data / "flies", tmp_path / "contacts"
    sam_weights("tiny").find()
    (tmp_path / "sitecustomize.py").write_text(WATCH.format(log=str(contacts)))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    cli("new", project)
    cli("add", project, flies / "flies.mp4")
    cli("annotate", project, "flies.mp4", "--prompts", flies / "prompts.csv", "--frames", 16)
    assert "mAP50" in cli("train", project, "--epochs", 8).stdout
    cli("track", project, "--animals", 2, "--skip", 4)
    found = pd.read_csv(
        io.StringIO(cli("sql", project, "select frame, individual, x, y from tracks", "--format", "csv").stdout)
    )
    truth = pd.read_csv(flies / "truth.csv").dropna().query("bodypart == 'thorax' and frame % 5 == 0")
    assert set(found.individual) == {"fly1", "fly2"}
    assert idf1(truth, found, 35) >= 0.99
    cli("report", project, "--out", tmp_path / "report.html")
    assert set(contacts.read_text().split()) <= {"127.0.0.1", "::1", "localhost"}
