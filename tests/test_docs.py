"""The commands, queries and code in the manual, run on a project that has what they name."""

import re
import shlex
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import typer
from typer.testing import CliRunner

from octron_engine.api import Results
from octron_engine.cli import app
from octron_engine.exchange.exports import export
from octron_engine.settings import LinkSettings, TrackSettings
from octron_engine.track.adopt import adopt, store_poses
from octron_engine.track.track import track
from octron_engine.video.absent import absent_video
from octron_engine.video.writer import write_video
from storage.events import Event, save_events
from storage.project import Project
from storage.setups import update_setup
from storage.tracked import result_of
from storage.videos import list_videos, save_video
from tests.behaviour.encounters import FPS, TANK, encounters
from tests.cameras import rigs

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# These serve, download, take minutes or need a step's name. Their options are checked here, and other tests run them.
ONLY_PARSED = {"app", "demo", "fetch", "train", "new", "restore"}
QUICKER = {"annotate": ["--frames", "0"], "track": ["--tracker", "motion"]}


def blocks(page, *languages):
    found = re.findall(r"(?ms)^```(\w*)\n(.*?)^```", page.read_text(encoding="utf-8"))
    return [text for language, text in found if language in languages]


def commands(page):
    lines = "".join(blocks(page, "", "sh")).replace("\\\n", " ").replace("PROJECT", "study").splitlines()
    return [
        shlex.split(re.sub(r" \[.*\]", "", line), comments=True)[1:] for line in lines if line.startswith("octron-lab ")
    ]


def tracked_pair(project, pair):
    video = list_videos(project)[0].model_copy(update={"name": "day1.mp4"})
    save_video(project, video)
    track(project, [video], TrackSettings(link=LinkSettings(animals=2, tracker="motion")))
    update_setup(
        project, video, metadata={"treatment": "a"}, zones=[{"name": "centre", "outline": [(0, 0), (200, 0), (0, 200)]}]
    )
    rows = Results(project.root).tracks()
    rows[["frame", "individual", "x", "y"]].to_csv("truth.csv", index=False)
    names = rows.individual.map({name: f"fish_{number}" for number, name in enumerate(rows.individual.unique(), 1)})
    adopt(result_of(project, video), rows.detection.to_numpy("int64"), pa.array(names, pa.string()), "motion")
    pair.write_prompts(Path("boxes.csv"))
    shutil.copy(video.location.absolute, "day1.mp4")
    for name in ("day2.mp4", "tank1.mp4"):
        write_video(Path(name), [pair.frame(len(name))[0]] * 3, 30)


def other_tools(project):
    import sleap_io

    export(project, "octron", "path/to/octron_predictions")
    export(project, "octron-annotations", "path/to/octron_project")
    table = pd.read_csv(export(project, "deeplabcut", "a.csv"), header=[0, 1, 2, 3], index_col=0)
    table[:3].to_hdf("tank1DLC_resnet50.h5", key="df", format="table")
    sleap_io.save_analysis_h5(
        sleap_io.load_slp(str(export(project, "sleap", "a.slp")), open_videos=False), "tank2.analysis.h5"
    )


def cleaning(project):
    (poses, bouts), video = encounters(9000, seed=1), absent_video(project, "tank.mp4", 9000, FPS, TANK)
    names = ("Cleaner_Mouth", "Cleaner_Spine1", "Cleaner_Spine2", "Cleaner_Tail")
    store_poses(project, video, {"single": replace(poses["cleaner"], names=names), "Client": poses["client"]}, "test")
    save_events(project, video, "boris", "", [Event("cleaning", a, b) for a, b in bouts])


def cameras(project):
    times, rig = np.arange(100) / 20, rigs.ring(4)
    tanks = [1000 * rigs.swim(times, 2, seed) + (480 + 960 * seed, 500, 500) for seed in (0, 1)]
    rigs.store(project, "top.mp4", np.concatenate(tanks, axis=1)[..., :2], "abcd", size=(1920, 1080))
    rigs.store(project, "front-left.mp4", 1000 * rigs.swim(times - 1.52, 2, 0)[..., ::2] + 500, "ab")
    rigs.store(project, "front-right.mp4", 1000 * rigs.swim(times, 2, 1)[..., ::2] + 500, "ab")
    rig = [
        camera.model_copy(update={"name": name})
        for camera, name in zip(rig, ("back", "mid", "side", "top"), strict=True)
    ]
    Path("calibration.toml").write_text(rigs.toml(rig))
    for camera in rig:
        rigs.store(project, camera.name, rigs.film(camera, rigs.swim(times, 1)), "a")


@pytest.mark.parametrize("page", [p for p in PAGES if commands(p) or blocks(p, "sql", "python")], ids=lambda p: p.name)
def test_examples(page, _trained, pair, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if alone := {"interactions.md": cleaning, "cameras.md": cameras}.get(page.name):
        alone(Project.create("study"))
    else:
        tracked_pair(project := Project.open(shutil.copytree(_trained.root, "study")), pair)
        if page.name in ("formats.md", "keypoints.md"):
            other_tools(project)
    for name, *rest in commands(page):
        typer.main.get_command(app).commands[name].make_context(name, list(rest))
        if name not in ONLY_PARSED and "--cluster" not in rest:
            result = CliRunner().invoke(app, [name, *rest, *QUICKER.get(name, ())], catch_exceptions=False)
            assert result.exit_code == 0, result.output
    for query in blocks(page, "sql"):
        assert len(Results("study").sql(query))
    for code in blocks(page, "python"):
        compiled = compile(code, page.name, "exec")
        if "SLURMCluster" not in code:
            exec(compiled, {})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, _, anchor in (
        link.partition("#") for link in re.findall(r"\]\((?!http)([^)]+)\)", page.read_text("utf-8"))
    ):
        path = page.parent / target if target else page
        assert path.is_file(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", path.read_text("utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
