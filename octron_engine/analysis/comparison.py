"""From a table of one measure to a comparison of like with like. Nothing here reads a project."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from octron_engine.analysis import survival
from octron_engine.analysis.measures import LATENCY, TOTALS
from octron_engine.analysis.statistics import ALPHA, PRECISION, Finding, Interval, judge
from storage.errors import UserError
from storage.tracked import Cleaning

ENTRIES, TRACKED = "zone entries", "time tracked"
SAME_LENGTH = 0.02  # Trials within this share of one length differ too little for habituation to matter.
OTHER_ZOOM = 1.2  # Groups of one species seldom differ in size by this factor, and usual resolutions do.
SHOWN = ["video", "individual", "kind", "group", "replicate", "value", "coverage"]
TOO_LITTLE = "too little was seen of its animals, or they have no such value"


@dataclass(frozen=True)
class Comparison:
    """`animals` and `replicates` have group, replicate and value. With no test, `verdict` says why.

    `left_out` gives the reason for each recording that is not used. `kinds` has one comparison for each kind of animal
    where there are several, and then there is no p here.
    """

    animals: pd.DataFrame
    replicates: pd.DataFrame
    unit: str
    verdict: str
    p: float | None = None
    effect: float | None = None
    difference: float | None = None
    interval: Interval | None = None
    left_out: Mapping[str, str] = field(default_factory=dict)
    kinds: Mapping[str, "Comparison"] = field(default_factory=dict)

    def with_units(self, rows: pd.DataFrame) -> pd.DataFrame:
        """`animals` or `replicates` with a column for the unit. One kind's totals may be rates and another's not."""
        return rows.assign(unit=rows.kind.map(lambda kind: self.kinds[kind].unit) if self.kinds else self.unit)

    def __str__(self) -> str:
        return self.verdict


@dataclass(frozen=True)
class Bins:
    """The measure in time bins. `rows` has video, individual, bin (from 0 at the trial's start), value and coverage."""

    rows: pd.DataFrame
    width_s: float


def compare_table(
    table: pd.DataFrame,
    measure: str,
    ranks: bool = False,
    bins: Bins | None = None,
    min_coverage: float = Cleaning().min_coverage,
    left_out: Mapping[str, str] | None = None,
) -> Comparison:
    """Compare rows of the `measures` view that also have a `group` and `trial_s`, the length of their trial.

    `measure` is without its zone. `left_out` has the recordings that did not get this far. More columns may be given:
    `replicate`, by default the video; `is_3d`; `picture`, its size, or else the `body_px` of its animals and their
    reach, `right_px` and `bottom_px`; and for a latency `entries`, NULL if too little was seen, with `first_s` and
    `last_s`, between which in its trial the animal was seen.
    """
    usual = {"replicate": table.video, "kind": "animal", "arena": None, "picture": None}
    usual |= dict.fromkeys(["body_px", "right_px", "bottom_px"], np.nan)
    usual |= {"is_3d": False, "entries": 0, "first_s": 0.0, "last_s": table.trial_s}
    table = table.assign(**{name: value for name, value in usual.items() if name not in table})
    group, notes = tidied(table.group)
    table = table.assign(group=group, value=table.value.astype(float)).reset_index(drop=True)
    reasons = dict.fromkeys(table.video, "it has no group") | dict.fromkeys(
        table.video[table.group.notna()], TOO_LITTLE
    )
    grouped = table.dropna(subset="group")
    if unsorted := (table.group.isna() & table.video.isin(grouped.video)).sum():
        notes.append(f"{unsorted} of {len(table)} animals have no group and are left out.")
    # Kinds are set against each other only where they are the groups.
    as_groups = len(grouped.drop_duplicates(["kind", "group"])) == grouped.kind.nunique() == grouped.group.nunique()
    parts = [("", grouped)] if as_groups else grouped.groupby("kind")
    kinds = {str(kind): own for kind, rows in parts if (own := _one_kind(rows, measure, ranks, bins, min_coverage))}
    used = {video for own in kinds.values() for video in own.animals.video}
    left_out = {**(left_out or {}), **{video: reason for video, reason in reasons.items() if video not in used}}
    if not kinds:
        raise nothing_to_compare(left_out)
    result = next(iter(kinds.values()))
    if len(kinds) > 1:
        animals = pd.concat([own.animals for own in kinds.values()], ignore_index=True)
        replicates = pd.concat([own.replicates.assign(kind=kind) for kind, own in kinds.items()], ignore_index=True)
        unit = " or ".join(dict.fromkeys(own.unit for own in kinds.values()))
        verdict = "\n".join(f"{kind}: {own.verdict}" for kind, own in kinds.items())
        result = Comparison(animals, replicates, unit, verdict, kinds=kinds)
    if as_groups and grouped.kind.nunique() > 1:
        notes.append(f"Each group is one kind of animal: {', '.join(grouped.kind.unique())}.")
    elif not as_groups and (lacking := sorted(set(grouped.kind) - kinds.keys())):
        notes.append(f"There are values for {', '.join(kinds)}, and none for {', '.join(lacking)}.")
    return replace(result, verdict="\n".join([result.verdict, *notes, *_omissions(left_out)]), left_out=left_out)


def tidied(names: pd.Series) -> tuple[pd.Series, list[str]]:
    """Names without stray spaces, each in its commonest spelling, and a note for each that has several."""
    trimmed = {name: " ".join(str(name).split()) for name in names.dropna().unique()}
    spellings: dict[str, list[str]] = {}
    for name in names.map(trimmed).value_counts().index:
        genotype = re.fullmatch(r"(([a-z])/?\2 ?)+", name.casefold())  # AA, Aa and aa are three groups.
        spellings.setdefault(name if genotype else name.casefold(), []).append(name)
    usual = {name: own[0] for own in spellings.values() for name in own if name}
    notes = [f"{' and '.join(own)} are taken as one." for own in spellings.values() if len(own) > 1]
    return names.map(trimmed).map(usual), notes


def _omissions(left_out: Mapping[str, str]) -> list[str]:
    return [
        f"Left out: {', '.join(video for video in left_out if left_out[video] == reason)} ({reason})."
        for reason in dict.fromkeys(left_out.values())
    ]


def nothing_to_compare(left_out: Mapping[str, str]) -> UserError:
    return UserError(" ".join(["No animal has both this measure and a group.", *_omissions(left_out)]))


def _one_kind(rows: pd.DataFrame, measure: str, ranks: bool, bins: Bins | None, least: float) -> Comparison | None:
    count = len(rows)
    if measure == LATENCY:
        rows, basis = _first_entries(rows[rows.coverage >= least]), ""
    else:
        rows, basis = _over_common_window(rows, measure, bins)
        if measure == TRACKED:  # It is known for the whole trial, even of a ghost.
            rows = rows.assign(coverage=rows.value / rows.trial_s)
        rows = rows[rows.value.notna() & (rows.coverage >= least)]
    if rows.empty:
        return None
    unit, notes = _unit(rows), [basis]
    if measure == LATENCY:
        limit = survival.horizon(rows)
        times = [
            pd.Series(survival.restricted_times(own.value.to_numpy(), own.censored.to_numpy(), limit), own.index)
            for _, own in rows.groupby("group")
        ]
        replicates = _replicates(rows.assign(value=pd.concat(times)))
        finding = survival.judge_latency(rows, replicates, limit, ranks)
        never = f"{rows.censored.sum()} of {len(rows)} animals were not seen to enter, and are censored"
        notes.append(f"{never}. Means are restricted to the first {limit:.4g} s.")
    else:
        counted, length = rows, rows.trial_s.min()
        seen_s = rows.trial_s * (1 if measure == TRACKED else rows.coverage)
        if measure in TOTALS and not np.allclose(seen_s, length, PRECISION):
            rows, unit = rows.assign(value=rows.value * length / seen_s), f"{unit} per {length:.4g} s".strip()
            notes.append(f"Animals were not all seen for the same time, so totals are compared as rates, in {unit}.")
        replicates = _replicates(rows)
        finding = _unlike(rows, unit) or judge(replicates, ranks)
        if measure == ENTRIES and rows is not counted and _differs(finding):
            # An entry in a gap is still counted if the animal stays, so a rate can make a difference of its own.
            plain = judge(_replicates(counted), ranks)
            if not _differs(plain):
                finding = Finding(
                    "No test: the groups differ in the rate of entries but not in the number that was seen."
                )
    if len(rows) < count:
        notes.append(f"{count - len(rows)} of {count} tracks are fragments or have no value, and are left out.")
    verdict = " ".join(filter(None, [finding.verdict, *notes]))
    animals = rows[SHOWN + ["censored"] * (measure == LATENCY)]
    return Comparison(
        animals, replicates, unit, verdict, finding.p, finding.effect, finding.difference, finding.interval
    )


def _differs(finding: Finding) -> bool:
    return finding.p is not None and finding.p < ALPHA


def _replicates(rows: pd.DataFrame) -> pd.DataFrame:
    """Each track weighs as much as was seen of it, so that the pieces of a broken one add up to one animal."""
    weight = rows.coverage.clip(lower=1e-9)
    sums = pd.DataFrame({"value": rows.value * weight, "weight": weight}).groupby([rows.group, rows.replicate]).sum()
    return (sums.value / sums.weight).rename("value").reset_index()


def _over_common_window(rows: pd.DataFrame, measure: str, bins: Bins | None) -> tuple[pd.DataFrame, str]:
    """Where trials differ in length, the rows as they are for the whole bins that all trials have, and a note."""
    shortest = rows.trial_s.min()
    adds_up = measure in TOTALS or measure.startswith("mean ") or measure == "nearest neighbour"
    if not (bins and adds_up and rows.trial_s.max() > shortest * (1 + SAME_LENGTH)):
        return rows, ""
    if not (count := math.floor(shortest / bins.width_s + SAME_LENGTH)):
        return rows, ""
    window, within = count * bins.width_s, bins.rows[bins.rows.bin < count].dropna(subset="value")
    if measure not in TOTALS:
        within = within.assign(value=within.value * within.coverage)
    sums = within.groupby(["video", "individual"])[["value", "coverage"]].sum()
    sums = sums.reindex(pd.MultiIndex.from_frame(rows[["video", "individual"]])).set_axis(rows.index)
    note = (
        f"Trials last from {shortest:.4g} s ({rows.video[rows.trial_s.idxmin()]}) to {rows.trial_s.max():.4g} s, "
        f"so they are compared over a common window, the first {window:.4g} s of each."
    )
    value = sums.value if measure in TOTALS else sums.value / sums.coverage
    return rows.assign(value=value, coverage=sums.coverage / count, trial_s=window), note


def _first_entries(rows: pd.DataFrame) -> pd.DataFrame:
    """The tracks that can show a first entry, with the end of what was seen as the `value` of the `censored`.

    A track that begins after another in its arena has ended may be the same animal, which may have entered already.
    """
    rows = rows[rows.entries.notna()]
    first_end = rows.groupby(["video", "arena"], dropna=False).last_s.transform("min")
    rows = rows[(rows.first_s + PRECISION < first_end) | (rows.last_s == first_end)]
    # A track that lacks only the last frame or two was watched to the end.
    end = rows.last_s.where(rows.last_s < rows.trial_s * (1 - PRECISION), rows.trial_s)
    return rows.assign(censored=rows.value.isna(), value=rows.value.fillna(end))


def _unit(rows: pd.DataFrame) -> str:
    unscaled = rows.video[rows.unit.str.contains("units")]
    if unscaled.nunique() > 1 or (len(unscaled) and rows.unit.nunique() > 1):
        raise UserError(f"{unscaled.iloc[0]} is in the unit of its own 3D coordinates. Give it a scale in mm.")
    if rows.unit.nunique() > 1:
        lacking = rows.video[rows.unit.str.contains("px")].iloc[0]
        raise UserError(
            f"{lacking} has no scale but other videos do, and pixels cannot be pooled with mm. Give it a scale."
        )
    return str(rows.unit.iloc[0])


def _unlike(rows: pd.DataFrame, unit: str) -> Finding | None:
    """Why lengths in these recordings cannot be set against each other."""
    if unit.startswith("mm") and rows.is_3d.nunique() > 1:
        solid, flat = (rows.video[rows.is_3d == each].iloc[0] for each in (True, False))
        return Finding(f"No test: {solid} is measured in 3D and {flat} in a picture, where lengths are shorter.")
    if not unit.startswith("px"):
        return None
    pictures = rows.dropna(subset="picture").drop_duplicates("picture")
    if len(pictures) > 1:
        sizes = " and ".join(f"{row.video} is {row.picture}" for row in pictures.head(2).itertuples())
        return Finding(f"No test: {sizes} px, so their pixels are not the same length. Give each video a scale.")
    if rows.picture.notna().all():
        return None
    # The size of a picture that is not at hand shows in its animals or, if they are points, in how far they reach.
    signs = ["body_px"] if (rows.body_px > 0).all() else ["right_px", "bottom_px"]
    usual = rows.groupby("group")[signs].median().sort_values(signs[0])
    if (usual.iloc[-1] > OTHER_ZOOM * usual.iloc[0]).all():
        return Finding(
            f"No test: the {'animals' if len(signs) == 1 else 'coordinates'} of {usual.index[-1]} are larger in pixels "
            f"than those of {usual.index[0]}, so their pictures may differ in size. Give each video a scale."
        )
    return None
