"""Choosing two animals, and how to measure the distance between them."""

from functools import partial

import streamlit as st

from octron_engine.behaviour.distances import PARTNER_ROLES, STRATEGIES, SUBJECT_ROLES, Animals, presets
from octron_engine.behaviour.settings import Measure, Who
from pages.widgets.choices import kept, several
from pages.widgets.text import stop_with
from storage.videos import Video

POINTS = {"nearest": "To the nearest keypoint", "centroid": "Centroid to centroid", "edge": "Mask edge to mask edge"}


def _roles(animals: Animals, side: str, name: str, roles: tuple[str, ...]) -> Who:
    """Nothing is guessed, since names vary from lab to lab."""
    points, columns = animals.keypoint_names(name), st.columns(len(PARTNER_ROLES))
    chosen = [
        column.selectbox(f"{side}'s {role}", points, None, **kept("role", side, name, role))
        for column, role in zip(columns, roles, strict=False)
    ]
    return Who(individual=name, keypoints=list(filter(None, chosen)))


def choose_measure(video: Video, animals: Animals, last: Measure | None) -> tuple[Measure, dict[str, Measure] | None]:
    """The chosen measure, and all four presets if it is one. The menus start from `last`."""
    names, columns = animals.individuals, st.columns([2, 2, 3, 2])
    menu = partial(kept, "measure", video.id)
    last = last if last and set(last.pair) <= set(names) else None
    subject = columns[0].selectbox("Subject", names, names.index(last.pair[0]) if last else 0, **menu("subject"))
    others = [name for name in names if name != subject]
    at = others.index(last.pair[1]) if last and last.pair[1] in others else 0
    partner = columns[1].selectbox("Partner", others, at, **menu("partner"))
    own, other = animals.keypoint_names(subject), animals.keypoint_names(partner)
    possible = {"nearest": other, "centroid": True, "edge": animals.segmentation.run.masks}
    ways = [way for way in POINTS if possible[way]]
    ways += STRATEGIES if len(own) >= len(SUBJECT_ROLES) and len(other) >= len(PARTNER_ROLES) else ()
    way = columns[2].selectbox(
        "Distance",
        ways,
        ways.index(last.partner_point) if last and last.partner_point in ways else 0,
        format_func=lambda way: POINTS.get(way, f"Strategy {way}"),
        help="Strategies are the paper's: C4 is the centroid of four keypoints, and E5 the nearest of five.",
        **menu("way"),
    )
    least = last.min_confidence if last else 0.0
    confidence = columns[3].number_input("Least confidence", 0.0, 1.0, least, 0.05, **menu("confidence"))
    sides = {"subject": Who(individual=subject), "partner": Who(individual=partner)}
    if way in STRATEGIES:
        sides["subject"] = _roles(animals, "Subject", subject, SUBJECT_ROLES)
        sides["partner"] = _roles(animals, "Partner", partner, PARTNER_ROLES)
        if sum(len(who.keypoints) for who in sides.values()) < len(SUBJECT_ROLES + PARTNER_ROLES):
            stop_with("Say which keypoint plays each role.")
        strategies = presets(Measure(**sides, min_confidence=confidence))
        return strategies[way], strategies
    if way != "edge" and (own or other):
        for column, (side, who) in zip(st.columns(2), list(sides.items()), strict=True):
            points, before = animals.keypoint_names(who.individual), getattr(last, side).keypoints if last else ()
            start = [point for point in before if point in points] if before else None
            with column:
                chosen = several(f"{side.title()}'s keypoints", points, side, video.id, who.individual, start=start)
            if chosen == []:
                stop_with(f"Choose some of the {side}'s keypoints, or All.")
            sides[side] = Who(individual=who.individual, keypoints=chosen or ())
    return Measure(**sides, partner_point=way, min_confidence=confidence), None
