"""Whatever is replaced or removed is in the history, and comes back as it was."""

import json
import random
import shutil

import pandas as pd
import pytest

from octron_engine.api import Study, Unconfirmed, UserError
from octron_engine.video.absent import absent_video
from octron_engine.workflows.restore import list_steps, restore
from storage import dashboards, history
from storage.analysis_settings import chosen_settings
from storage.arenas import Arena, read_arenas, save_arenas
from storage.events import Event, read_events, save_events
from storage.individuals import read_individuals, update_individuals
from storage.setups import read_setup, update_setup, update_setups
from storage.videos import find_video
from tests.exchange.test_wide_pixels import wide
from tests.helpers import cli

TRIANGLE = ((0, 0), (9, 0), (0, 9))


def zone(name, shift=0):
    return {"name": name, "outline": [(x + shift, y) for x, y in TRIANGLE]}


def latest(project):
    return list_steps(project)[0]


def walkers(path, x, frames=40):
    """A table in which ann stands at `x`, and bob 100 to the right of her."""
    rows = [(n, who, x + 100 * (who == "bob"), 5 + n % 7) for n in range(frames) for who in ("ann", "bob")]
    pd.DataFrame(rows, columns=["frame", "individual", "x", "y"]).to_csv(path, index=False)
    return path


def places(study, video="a.mp4"):
    return study.tracks(video).groupby("individual", observed=True).x.last().round().to_dict()


@pytest.fixture
def study(project, tmp_path):
    (study := Study(project.root)).import_(walkers(tmp_path / "first.csv", 10), "a.mp4", fps=10)
    return study


def test_a_batch_is_one_step_in_plain_words_with_its_author(project, monkeypatch):
    monkeypatch.setenv(history.AUTHOR, "Ada")
    a, b = (absent_video(project, name, 100, 10) for name in ("a", "b"))
    update_setup(project, a, zones=[zone("left")], metadata={"Group": "control"}, mm_per_px=0.5)
    count = len(list_steps(project))
    update_setups(project, dict.fromkeys([a, b], {"zones": [zone("right")], "mm_per_px": 0.25}))  # noqa: RUF024
    update_setups(project, dict.fromkeys([a, b], {"mm_per_px": 0.25}))  # noqa: RUF024
    step, listed = latest(project), cli("history", project.root, "--last", 1).stdout
    assert len(list_steps(project)) == count + 1 and step.author == "Ada"
    assert set(step.lines) == {
        "a: Changed the scale (mm per pixel) from 0.5 to 0.25",
        "a: Removed the zone “left”",
        "a, b: Added the zone “right”",
        "b: Set the scale (mm per pixel) to 0.25",
    }
    assert "Ada" in listed and "Removed the zone “left”" in listed

    update_setup(project, a, zones=[zone("right"), zone("later")], metadata={"Group": "treated"})
    cli("restore", project.root, listed.split()[0])
    setup = read_setup(project, a)
    assert [own.name for own in setup.zones] == ["left", "later"] and setup.mm_per_px == 0.5
    assert setup.metadata == {"Group": "treated"} and read_setup(project, b).zones == ()
    with pytest.raises(UserError, match="nothing to restore"):
        restore(project, step.name)
    restore(project, latest(project).name)
    assert {own.name for own in read_setup(project, a).zones} == {"right", "later"}
    assert read_setup(project, b).mm_per_px == 0.25


def test_any_steps_taken_back_in_turn_retrace_the_states(study, tmp_path):
    project, rng, states = study.project, random.Random(3), []
    video, word = find_video(project, "a.mp4"), lambda: rng.choice(["x", "y", "z"])
    pin = lambda: dashboards.Pin(figure="trajectories", title=word(), parameters={})  # noqa: E731
    actions = [
        lambda: study.setup(zones=[zone(name, rng.randrange(3)) for name in rng.sample("pqr", rng.randrange(4))]),
        lambda: study.setup(metadata={word(): rng.choice(["", "1", "2"])}, start_s=rng.random()),
        lambda: study.setup(stimuli=[{"name": word(), "time_s": rng.randrange(3)} for _ in range(rng.randrange(4))]),
        lambda: save_arenas(project, video, [Arena(name=word(), outline=TRIANGLE)][: rng.randrange(2)]),
        lambda: dashboards.save_query(project, word(), f"select {rng.randrange(9)}"),
        lambda: dashboards.pin(project, word(), pin()),
        lambda: update_individuals(project, {word(): {"sex": rng.choice(["", "f", "m"])}}),
        lambda: save_events(project, video, "boris", word(), [Event(word(), rng.randrange(9), 20)]),
        lambda: study.import_(walkers(tmp_path / "next.csv", rng.randrange(50)), "a.mp4"),
        lambda: study.analyse("movement", smoothing_s=rng.choice([0.2, 0.3, 0.4])),
    ]

    def state():
        stored = read_setup(project, video), read_arenas(project, video), dashboards.read_saved(project)
        settings = {name: own for name, own in chosen_settings(project).items() if own}
        return *stored, read_individuals(project), read_events(project, video).to_pylist(), places(study), settings

    for action in rng.sample(actions * 4, 40):
        before, last = state(), latest(project).id
        action()
        assert latest(project).id != last or state() == before
        if latest(project).id != last:
            states.append((latest(project).name, before))
    assert len(states) > 30
    for step, before in reversed(states):
        try:
            study.restore(step)
        except UserError as error:
            assert "nothing to restore" in str(error)
        assert state() == before


def test_an_import_asks_before_replacing_proofread_tracks_which_come_back_with_their_edits(study, tmp_path):
    study.edit("a.mp4", "swap", "ann", "bob", first=20)
    second, videos = walkers(tmp_path / "second.csv", 30, frames=30_000), study.videos()
    with pytest.raises(Unconfirmed, match=r"a.mp4 \(1 edit\)"):
        study.import_(second, "a.mp4", fps=20)
    refused = cli("import", study.project.root, second, "--video", "a.mp4", check=False)
    assert refused.returncode == 1 and "--replace" in refused.stderr
    assert places(study) == {"ann": 110, "bob": 10} and study.videos().equals(videos)

    cli("import", study.project.root, second, "--video", "a.mp4", "--fps", 20, "--replace")
    assert places(study) == {"ann": 30, "bob": 130}
    step = study.history().iloc[0]
    assert step.title == "Imported second.csv" and "from first.csv (1 edit)" in step.changes[-1]
    study.restore(step.step)
    assert places(study) == {"ann": 110, "bob": 10} and study.keypoints().time_s.max() == pytest.approx(3.9)
    study.edit("a.mp4", "undo")
    assert places(study) == {"ann": 10, "bob": 110}
    study.restore(study.history().step[0])
    assert places(study) == {"ann": 30, "bob": 130} and study.videos().fps[0] == 20


def test_a_restore_asks_before_it_replaces_edits_made_since(study, tmp_path):
    study.import_(walkers(tmp_path / "second.csv", 30), "a.mp4")
    study.edit("a.mp4", "swap", "ann", "bob")
    with pytest.raises(Unconfirmed):
        study.restore(study.history().step[0])
    assert places(study) == {"ann": 130, "bob": 30}
    step = study.restore(study.history().step[0], replace=True).step.name
    assert places(study) == {"ann": 10, "bob": 110}
    study.restore(step)
    assert places(study) == {"ann": 130, "bob": 30}


def test_a_first_import_can_be_taken_back(study):
    study.restore(study.history().step[0])
    assert study.videos().empty and study.tracks().empty and not list(study.project.lake.glob("*/*/*.parquet"))
    study.restore(study.history().step[0])
    assert places(study) == {"ann": 10, "bob": 110}


def test_runs_that_have_no_entry_can_be_restored_too(study, tmp_path):
    study.import_(walkers(tmp_path / "second.csv", 30), "a.mp4")
    shutil.rmtree(study.project.history)
    assert study.history().author.tolist() == ["unknown"] * 2
    study.restore(study.history().step[0])
    assert places(study) == {"ann": 10, "bob": 110} and study.history().taken_back.tolist() == [False, True, False]


def test_a_restore_that_does_not_fit_is_refused(study):
    study.setup(start_s=3)
    study.setup(start_s=1)
    step = study.history().step[0]
    study.setup(stop_s=2)
    with pytest.raises(UserError, match="stop after it starts"):
        study.restore(step)
    assert study.videos().trial_start_s[0] == 1


def test_a_damaged_entry_costs_only_itself_and_none_reaches_out_of_the_project(study, tmp_path):
    save_events(study.project, find_video(study.project, "a.mp4"), "boris", "scored", [Event("dart", 1, 2)])
    step, outside = latest(study.project), tmp_path / "outside.txt"
    outside.write_text("mine")
    (entry,) = (study.project.history / step.id).glob("*.json")
    entry.write_text(json.dumps(json.loads(entry.read_text("utf-8")) | {"place": "../outside.txt"}))
    with pytest.raises(UserError, match="no step"):
        study.restore(step.name)
    assert outside.read_text() == "mine" and study.history().title.tolist() == ["Imported first.csv"]


def test_places_from_before_a_video_with_wide_pixels_came_are_not_restored(project, tmp_path):
    study = Study(project.root)
    for x in (10, 30):
        study.import_(walkers(tmp_path / "a.csv", x), "wide.mp4", fps=25)
    study.add(wide(tmp_path / "wide.mp4"))
    converted = places(study, "wide.mp4")
    for step in study.history().step:
        with pytest.raises(UserError, match="before its file was added"):
            study.restore(step)
    assert places(study, "wide.mp4") == converted != {"ann": 30, "bob": 130}
