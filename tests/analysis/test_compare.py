import numpy as np
import pandas as pd
import pytest
from scipy import stats

from octron_engine.analysis.statistics import judge
from octron_engine.tables.compare import compare
from octron_engine.track.review.proofread import Proofreader
from octron_engine.video.writer import write_video
from storage.errors import UserError
from storage.individuals import update_individuals
from storage.setups import update_setup
from tests.analysis.conftest import track_blocks
from tests.helpers import add_video, cli

SPEEDS = {"control": (1, 2, 3), "drug": (5, 7, 8)}


@pytest.fixture
def tanks(project, pair, tmp_path):
    """Six videos of three fish. In each, all move at one speed."""
    videos = []
    for group, speeds in SPEEDS.items():
        for speed in speeds:
            write_video(tmp_path / f"{speed}.mp4", [pair.frame(speed)[0]] * 11, 30)
            videos.append(add_video(project, tmp_path / f"{speed}.mp4"))
            track_blocks(project, videos[-1], lambda n, speed=speed: [(speed * n, y) for y in (0, 80, 160)])
            update_setup(project, videos[-1], metadata={"group": group, "tank": group})
    return videos


def test_the_tank_is_the_unit_not_the_animal(project, tanks):
    result = compare(project, "distance", "group")
    assert (len(result.animals), len(result.replicates)) == (18, 6)
    assert result.p == pytest.approx(stats.ttest_ind(*SPEEDS.values(), equal_var=False).pvalue, rel=1e-4)
    assert result.effect == pytest.approx((20 / 3 - 2) / np.sqrt((1 + 7 / 3) / 2) * 0.8, rel=1e-4)
    assert "Welch" in cli("compare", project.root, "distance", "--by", "Group").stdout


def test_too_few_independent_replicates_give_no_p_value(project, tanks):
    assert compare(project, "distance", "group", replicate="tank").p is None
    for video in tanks[:2]:
        Proofreader(project, video).rename("fish_1", "Wanda")
    result = compare(project, "distance", "group")
    assert result.p is None and "control: 2" in result.verdict


def test_a_factor_within_tanks_is_paired(project, tanks):
    for number, video in enumerate(tanks[:3]):
        for fish, sex in (("fish_1", "f"), ("fish_2", "m")):
            Proofreader(project, video).rename(fish, f"{sex}{number}")
            update_individuals(project, {f"{sex}{number}": {"sex": sex}})
    assert "do not vary" in compare(project, "time tracked", "sex").verdict
    table = pd.DataFrame({"group": list("fffmmm"), "replicate": list("abcabc"), "value": [1, 5, 9, 2, 7, 10.5]})
    assert judge(table)[1] == pytest.approx(stats.ttest_rel([1, 5, 9], [2, 7, 10.5]).pvalue)


def test_pixels_and_millimetres_are_never_pooled(project, tanks):
    update_setup(project, tanks[0], mm_per_px=0.1)
    with pytest.raises(UserError, match="cannot be pooled"):
        compare(project, "distance", "group")


@pytest.mark.parametrize("groups", [2, 3])
def test_no_planted_effect_is_found_no_more_often_than_chance(groups):
    rng, names = np.random.default_rng(0), np.repeat(list("abc")[:groups], 5)
    tables = (
        pd.DataFrame({"group": names, "replicate": range(len(names)), "value": rng.normal(size=len(names))})
        for _ in range(400)
    )
    assert 0.02 < np.mean([judge(table)[1] < 0.05 for table in tables]) < 0.08
