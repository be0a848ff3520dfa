from dataclasses import replace

import numpy as np
import pytest
import torch

from octron_engine.core.geometry import circle
from octron_engine.models.protocol import Detection
from octron_engine.settings import LinkSettings
from octron_engine.tables import sql
from octron_engine.track.evaluate import COMPARED, evaluate_tracks
from octron_engine.track.individuals import accept_matches, import_individuals
from octron_engine.track.link import link_video
from octron_engine.track.match import suggest_matches
from octron_engine.track.review.queue import quality, review_queue
from octron_engine.workflows.simulate.recording import Recording
from storage.arenas import Arena, save_arenas
from storage.errors import UserError
from storage.labels import Label
from tests.helpers import SHOAL, block, idf1, simulated, store_detections, tracks

RADIUS = SHOAL.length / 2
# The least IDF1 on the shoal. The last four reach theirs only if they are given the learnt embeddings.
BOXMOT_FLOORS = {
    "bytetrack": 0.7,
    "ocsort": 0.7,
    "botsort": 0.8,
    "deepocsort": 0.93,
    "hybridsort": 0.93,
    "boosttrack": 0.93,
}


def scored(segmentation, truth, **settings):
    link_video(segmentation, LinkSettings(**settings))
    return idf1(truth, tracks(segmentation.project, segmentation.video), RADIUS)


def test_distinct_animals_keep_their_identities_as_well_as_with_any_boxmot_tracker(shoal):
    segmentation, truth = shoal
    project, video = segmentation.project, segmentation.video
    table = evaluate_tracks(project, video, truth, RADIUS, COMPARED).set_index("tracker")
    assert (
        table.IDF1["identity"]
        == table.IDF1["current result"]
        == pytest.approx(idf1(truth, tracks(project, video), RADIUS))
    )
    every_detection_right = 2 / (1 + len(truth) / len(segmentation.measures()))
    assert table.IDF1["identity"] == pytest.approx(every_detection_right, abs=0.003)
    boxmot = table.loc[list(BOXMOT_FLOORS)]
    assert set(COMPARED) == {"identity", "motion", *BOXMOT_FLOORS}
    # The best of them find the same identities here, and differ only in who gets a mask that two animals share.
    assert table.IDF1["identity"] > max(0.95, boxmot.IDF1.max() - 0.003)
    assert table.switches["identity"] <= boxmot.switches.min()
    assert {name: score for name, score in boxmot.IDF1.items() if score < BOXMOT_FLOORS[name]} == {}
    assert (boxmot.MOTA > 0.95).all() and boxmot.individuals.between(8, 10).all()
    assert tracks(project, video).identity_confidence.between(0, 1).all()


def test_with_no_count_a_stranger_that_replaces_an_animal_is_told_apart_or_put_to_the_user(project):
    class Replaced(Recording):
        """The fourth animal is only there in the first 8 seconds, and the fifth only in the last 8."""

        def __init__(self, scene):
            super().__init__(scene)
            self.moves.x[240:, 3] = self.moves.x[:360, 4] = -1000

    segmentation, truth = simulated(project, Replaced(replace(SHOAL, animals=5, size=320)), merging=True)
    told_apart, worst = scored(segmentation, truth) > 0.95, review_queue(project, segmentation.video)[0]
    assert told_apart or (worst.kind, worst.start_frame, worst.stop_frame) == ("missing", 239, 360)


@pytest.mark.parametrize("count", [4, None])
def test_animals_that_leave_and_hide_are_recognised_when_they_return(project, count):
    scene = replace(SHOAL, animals=4, size=280, frames=900, exits=True, occluder=True)
    segmentation, truth = simulated(project, Recording(scene), merging=True)
    others = [scored(segmentation, truth, animals=count, tracker=name) for name in ("motion", "deepocsort")]
    assert scored(segmentation, truth, animals=count) > max(0.9, *others)


@pytest.mark.parametrize("change", [{"distinct": False}, {"frames": 40}])
def test_identical_animals_or_a_short_clip_give_the_motion_result(project, change):
    segmentation, truth = simulated(project, Recording(replace(SHOAL, animals=5, size=300, **change)), merging=True)
    assert scored(segmentation, truth, animals=5) >= scored(segmentation, truth, animals=5, tracker="motion")


@pytest.mark.parametrize("drawn", [True, False])
def test_no_identity_crosses_between_dishes(project, video, drawn):
    def scene(frame):  # Each vanishes heading for the other's place, and is back in its own dish afterwards.
        x = 30 + 4 * (frame if frame < 14 else 0 if frame > 22 else 99)
        return [Detection("fish", block(at, 100), 0.9) for at in (x, 256 - x)] if x < 100 else []

    if drawn:
        save_arenas(
            project, video, [Arena(name=name, outline=circle(x, 100, 60)) for name, x in (("L", 64), ("R", 192))]
        )
    link_video(store_detections(project, video, [Label(name="fish")], scene), LinkSettings(animals=1 if drawn else 2))
    found = tracks(project, video)
    assert found.groupby("individual").x.agg(lambda x: (x < 128).mean()).sort_values().tolist() == [0, 1]
    assert set(found.arena) == ({"L", "R"} if drawn else {None})
    assert quality(project, video).expected == 2


def test_boxmot_takes_osnet_weights_and_refuses_other_files(project, video, tmp_path):
    from boxmot.reid.backbones.families.osnet.variants import osnet_x0_25

    state = osnet_x0_25(num_classes=7, pretrained=False).state_dict()
    torch.save({"state_dict": {f"module.{name}": value for name, value in state.items()}}, tmp_path / "osnet.pt")
    torch.save({"other": torch.zeros(1)}, tmp_path / "other.pt")
    two = store_detections(
        project,
        video,
        [Label(name="fish")],
        lambda n: [Detection("fish", block(n // 6, y, 30), 0.9) for y in (9, 99)],
        6,
    )
    link_video(two, LinkSettings(tracker="botsort", osnet=tmp_path / "osnet.pt"))
    assert tracks(project, video).individual.value_counts().tolist() == [10, 10]
    with pytest.raises(UserError, match="does not hold OSNet"):
        link_video(two, LinkSettings(tracker="botsort", osnet=tmp_path / "other.pt"))


def test_animals_are_matched_across_days_and_keep_their_metadata(shoal, tmp_path):
    first, first_truth = shoal
    project = first.project
    second, second_truth = simulated(project, Recording(replace(SHOAL, frames=120, day=1)), "day 2.mp4")
    link_video(second, LinkSettings(animals=8, tracker="motion"))
    matches = suggest_matches(project, second.video, first.video)
    accept_matches(project, second.video, first.video, {match.individual: match.reference for match in matches})

    def names(video, truth):
        both = truth.merge(tracks(project, video), on=["frame", "x", "y"], suffixes=("_true", ""))
        return both.groupby("individual_true").individual.agg(lambda own: own.mode()[0]).to_dict()

    assert names(second.video, second_truth) == names(first.video, first_truth)
    (tmp_path / "who.csv").write_text("Individual;Sex\nsquid 1;NA\nsquid 2;f\n")
    import_individuals(project, tmp_path / "who.csv")
    query = """select sex, count(distinct video) as videos from tracks join individuals using (individual)
        where sex is not null group by sex order by sex"""
    assert sql.query(project, query).to_pylist() == [{"sex": "NA", "videos": 2}, {"sex": "f", "videos": 2}]
    (tmp_path / "who.csv").write_text("individual,sex\nsquid_1,m\n")
    with pytest.raises(UserError, match="only a track's number"):
        import_individuals(project, tmp_path / "who.csv")


@pytest.mark.parametrize("speed", [0, 2])
def test_parts_pair_up_when_animals_school_or_sit_still(project, video, speed):
    from octron_engine.analysis.part_pairs import paired_against_others, part_correlations

    labels = [Label(name=name, role="part", part_of="squid") for name in ("head", "mantle")]

    def school(frame):
        x, y = speed * frame, round(speed * 10 * np.sin(frame / 9)) + 30
        bodies = [("mantle", x, y + 16 * n, 24) for n in range(4)] + [
            ("head", x + 24, y + 16 * n, 10) for n in (2, 0, 3, 1)
        ]
        return [Detection(label, block(*body), 0.9) for label, *body in bodies]

    link_video(store_detections(project, video, labels, school), LinkSettings(animals=4, tracker="motion"))
    found = tracks(project, video).groupby(["frame", "individual"]).y.agg(["count", np.ptp])
    assert len(found) == 240 and (found.to_numpy() == (2, 0)).all()
    correlations = part_correlations(project, video, "head", "mantle")
    assert (correlations.r > 0.99).all() if speed else paired_against_others(correlations) is None
