"""The tests of a comparison, and what goes into them, without a project."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from octron_engine.analysis import survival
from octron_engine.analysis.comparison import Bins, compare_table
from octron_engine.analysis.statistics import judge
from storage.names import judge_names


def replicates(*groups, paired=False):
    rows = [
        (g, n if paired else f"{g}{n}", v) for g, own in zip("abc", groups, strict=False) for n, v in enumerate(own)
    ]
    return pd.DataFrame(rows, columns=["group", "replicate", "value"])


def table(*groups, paired=False, **columns):
    """One animal in each video, seen for all of 60 s."""
    rows = replicates(*groups, paired=paired)
    usual = {"individual": "x", "unit": "mm", "coverage": 1.0, "trial_s": 60.0}
    return rows.assign(video=rows.group + rows.groupby("group").cumcount().astype(str), **usual | columns)


def test_welch_has_its_own_interval():
    a, b = [1, 2, 3, 7], [5, 9, 20]
    found, known = judge(replicates(a, b)), stats.ttest_ind(b, a, equal_var=False)
    assert (found.p, *found.interval) == pytest.approx((known.pvalue, *known.confidence_interval()))


def test_paired_effects_are_of_the_differences():
    a = np.array([0, 100, 200, 300, 400.0])
    found = judge(replicates(a, a + [1, 2, 3, 4, 5], paired=True))
    assert "dz" in found.verdict and "Hedges" not in found.verdict
    assert (found.difference, found.effect) == pytest.approx((3, 3 / np.sqrt(2.5)))
    found = judge(replicates(a, a + 1, a + [2, 3, 2, 3, 2], paired=True))
    assert "Kendall's W" in found.verdict and (found.p, found.effect) == pytest.approx((np.exp(-5), 1))


def test_rank_tests_have_rank_effects_and_intervals():
    # For 5 and 5 the critical U is 2, so the interval runs from the third smallest difference to the third largest.
    found = judge(replicates([1, 2, 3, 4, 5], [10.5, 20.5, 30.5, 40.5, 1000.5]), ranks=True)
    assert found[1:] == (pytest.approx(2 / 252), 1, 27.5, (7.5, 997.5))
    # For 6 pairs the critical T is 0: from the smallest difference to the largest. The 11th of 21 averages is 8.5.
    found = judge(replicates(np.arange(6), np.arange(6) + [1, 2, 4, 8, 16, 32], paired=True), ranks=True)
    assert found[1:] == (pytest.approx(2 / 64), 1, 8.5, (1, 32))
    assert judge(replicates([1, 2, 3], [4, 5, 6]), ranks=True).interval is None


@pytest.mark.parametrize("paired", [False, True])
@pytest.mark.parametrize("ranks", [False, True])
def test_an_interval_leaves_out_zero_just_when_its_test_rejects(paired, ranks):
    rng = np.random.default_rng(1)
    for _ in range(25):
        found = judge(replicates(rng.exponential(size=8), rng.exponential(size=8) + 0.7, paired=paired), ranks)
        low, high = found.interval
        assert (found.p < 0.05) == (not low <= 0 <= high) and low <= found.difference <= high


def test_one_group_of_zeros_among_three_is_tested():
    found = judge(replicates([0, 0, 0], [1, 2, 3], [4, 5, 6]))
    h = 7.2 / (1 - 24 / 720)  # Mean ranks of 2, 5 and 8, with three tied.
    assert "Kruskal-Wallis" in found.verdict and (found.p, found.effect) == pytest.approx((np.exp(-h / 2), h / 8))
    # Equal variances of 1 give an ordinary F of 27, which Welch divides by 7/6.
    excess = 2 * (27 * 6 / 7 - 1)
    assert judge(replicates([1, 2, 3], [4, 5, 6], [7, 8, 9])).effect == pytest.approx(excess / (excess + 9))


def test_rounding_is_no_difference():
    assert "do not vary" in judge(replicates([60, 60, 60], [59.97, 59.96, 59.97])).verdict


def test_animals_that_never_enter_are_slow():
    result = compare_table(table([20] * 10, [10] * 3 + [None] * 7, unit="s"), "zone latency")
    known = stats.logrank([20] * 10, stats.CensoredData([10] * 3, right=[60] * 7))
    assert (result.p, result.effect) == pytest.approx((known.pvalue, 0.3 * 10 + 0.7 * 60 - 20))
    assert result.interval == pytest.approx((25 - 17.277, 25 + 17.277), abs=0.01)  # t(9) × √(583.3 / 10)
    assert result.animals.censored.sum() == 7


def test_survival_agrees_with_scipy_under_any_censoring():
    rng = np.random.default_rng(0)
    for _ in range(10):
        times, censored, groups = rng.integers(1, 30, 30).astype(float), rng.random(30) < 0.3, np.arange(30) % 2
        data = [stats.CensoredData.right_censored(times[groups == n], censored[groups == n]) for n in (0, 1)]
        assert survival.log_rank(times, censored, groups)[1] == pytest.approx(stats.logrank(*data).pvalue)
        curve = stats.ecdf(stats.CensoredData.right_censored(times, censored)).sf
        area = curve.evaluate(np.arange(20) + 0.5).sum()
        assert survival.restricted_times(times, censored, 20).mean() == pytest.approx(area)


def test_the_log_rank_of_small_groups_is_exact_and_of_three_groups_holds_its_level():
    result = compare_table(table([1, 2, 3], [4, 5, 6]), "zone latency")
    assert result.p == pytest.approx(2 / 20) and "disagree" in result.verdict
    rng, groups = np.random.default_rng(0), np.arange(90) % 3
    found = [survival.log_rank(np.minimum(t, 1), t > 1, groups)[1] for t in rng.exponential(size=(400, 90))]
    assert 0.02 < np.mean(np.array(found) < 0.05) < 0.08
    assert "c: 60" in compare_table(table([1, 2, 3], [4, 5, 6], [None] * 3), "zone latency").verdict


def test_latencies_of_one_tank_or_animal_are_not_independent():
    rows = table([10, 20, 10, None, 30, 40], [None, 50, None, None, 20, None], replicate=np.arange(12) // 2)
    result = compare_table(rows, "zone latency")
    assert result.p == pytest.approx(stats.ttest_ind([15, 35, 35], [55, 60, 40], equal_var=False).pvalue)
    result = compare_table(table([10, 20, 30], [None, 50, 45], paired=True), "zone latency")
    assert result.p == pytest.approx(stats.ttest_rel([10, 20, 30], [60, 50, 45]).pvalue)


def test_latency_is_restricted_to_the_shorter_trials_and_ignores_later_pieces_of_a_track():
    rows = table([10, 20, None], [10, 20, 55], trial_s=[50] * 3 + [60] * 3, first_s=0.0)
    rows = rows.assign(last_s=[50, 50, 50, 30, 60, 60])
    piece = rows.iloc[[3]].assign(individual="y", value=40, first_s=31, last_s=60)
    result = compare_table(pd.concat([rows, piece]), "zone latency")
    assert (result.p, result.difference, len(result.animals)) == (1, 0, 6)


def test_totals_of_partly_seen_animals_are_rates_and_pieces_make_one_animal():
    rows = table([600, 660, 720], [540, 594, 648], coverage=[1] * 3 + [0.9] * 3)
    result = compare_table(rows, "distance")
    assert (result.p, result.unit) == (pytest.approx(1), "mm per 60 s") and "rates" in result.verdict
    pieces = pd.concat([rows.iloc[[0]].assign(individual=name, value=600, coverage=0.5) for name in "yz"])
    assert compare_table(pd.concat([rows, pieces]), "distance").replicates.value[0] == pytest.approx((600 + 1200) / 2)
    assert compare_table(table([60] * 3, [54] * 3, coverage=rows.coverage), "time tracked").replicates.value[3] == 54


def test_a_ghost_does_not_lower_the_time_tracked():
    rows = table([58, 59, 60], [58, 59, 60])
    ghosts = rows[3:].assign(individual="ghost", value=1 / 3)
    assert compare_table(pd.concat([rows, ghosts]), "time tracked").difference == pytest.approx(0)


def test_a_rate_makes_no_difference_of_equal_entries():
    result = compare_table(table([1] * 4, [1] * 4, coverage=[1] * 4 + [0.9, 0.89, 0.91, 0.9]), "zone entries")
    assert result.p is None and "number that was seen" in result.verdict


@pytest.mark.parametrize(("measure", "right"), [("distance", 20 + 10 + 5), ("mean speed", (20 + 10 + 5) / 3)])
def test_animals_that_habituate_are_compared_over_a_common_window(measure, right):
    rows = table([0] * 3, [0] * 3, trial_s=[34] * 3 + [60] * 3)
    binned = [
        (video, "x", n, (1 + at % 3) * value, 1.0)
        for at, video in enumerate(rows.video)
        for n, value in enumerate([20, 10, 5, 2, 1, 1][: 4 if at < 3 else 6])
    ]
    bins = Bins(pd.DataFrame(binned, columns=["video", "individual", "bin", "value", "coverage"]), 10)
    result = compare_table(rows, measure, bins=bins)
    assert result.replicates.value.tolist() == pytest.approx([right, 2 * right, 3 * right] * 2)
    assert "first 30 s" in result.verdict


def test_groups_that_differ_only_in_what_was_seen_differ_by_chance():
    rng, found = np.random.default_rng(0), []
    for _ in range(100):
        length, coverage = np.repeat([50.0, 60.0], 6), np.append(np.ones(6), rng.uniform(0.6, 1, 6))
        distance = rng.normal(30, 1, 12) * length * coverage
        found.append(compare_table(table(*distance.reshape(2, 6), coverage=coverage, trial_s=length), "distance").p)
    assert np.mean(np.array(found) < 0.05) <= 0.08


def test_group_names_are_tidied_but_genotypes_are_not():
    rows = table([1, 2, 3], [4, 5, 7])
    result = compare_table(rows.assign(group=["wild type", " wild  type", "Wild type ", "b", "b", " "]), "distance")
    assert result.replicates.group.tolist() == ["b"] * 2 + ["wild type"] * 3 and [*result.left_out] == ["b2"]
    assert compare_table(rows.assign(group=["AA", "Aa", "aa"] * 2), "distance").replicates.group.nunique() == 3


def test_kinds_are_compared_with_each_other_only_when_they_are_the_groups():
    result = compare_table(table([1, 2, 3], [4, 5, 7], kind=["cleaner"] * 3 + ["client"] * 3), "distance")
    assert result.difference == pytest.approx(10 / 3) and "one kind" in result.verdict


def test_lengths_in_3d_are_not_set_against_those_in_a_picture():
    assert "3D" in compare_table(table([1, 2, 3], [4, 5, 7], is_3d=[False] * 3 + [True] * 3), "distance").verdict


@pytest.mark.parametrize(
    ("casts", "lasting", "roles"),
    [
        (["Wanda", "Wanda"], "Wanda", ""),
        (["M0412", "M0412", "M0413"], "M0412 M0413", ""),
        (["mouse1", "mouse1", "mouse2", "mouse2"], "mouse1 mouse2", ""),
        (["Tom Jerry", "Tom Spike"], "Tom Jerry Spike", ""),
        (["individual_0", "track_3 track_7", "single", "mouse"], "", ""),
        (["mouse1 mouse2"] * 3 + ["mouse2"], "", ""),
        (["1 2", "1 2 3", "A B", "a b"], "", ""),
        (["resident intruder", "resident"], "", "resident intruder"),
        (["black white", "black white"], "", "black white"),
    ],
)
def test_which_imported_names_last(casts, lasting, roles):
    names = judge_names({str(n): frozenset(cast.split()) for n, cast in enumerate(casts)})
    assert (names.lasting, names.roles) == (set(lasting.split()), set(roles.split()))
