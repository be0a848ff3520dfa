"""Which names of animals mean the same animal in every recording.

A name that was typed or annotated here always does. An imported one has to be judged. Taking one animal for several
gives a p-value that is quietly too small, while taking several for one only withholds a test and says why. So an
imported name lasts unless it looks like one that a tool hands out, or like a role.
"""

import re
from collections.abc import Mapping
from typing import NamedTuple

from storage import results
from storage.damage import despite_damage
from storage.individuals import is_numbered, read_individuals
from storage.project import Project
from storage.tracked import tracked_videos

# With or without a number, these never name one animal.
PLACEHOLDERS = {"individual", "ind", "indiv", "track", "tracklet", "instance", "identity", "object", "single", "animal"}
PLACEHOLDERS |= {"unknown", "none"}
# Alone, these do not either.
SPECIES = {"subject", "mouse", "rat", "fish", "zebrafish", "larva", "fly", "worm", "bee", "ant", "bird", "monkey"}
ROLES = {"male", "female", "resident", "intruder", "demonstrator", "observer", "focal", "stimulus", "partner", "test"}
ROLES |= {"stranger", "dam", "mother", "pup", "adult", "juvenile", "cleaner", "client", "predator", "prey"}
# A tool counts from the start in every file, bar a few where it lost the first animal. People number through a study.
COUNTED_SHARE = 2 / 3
_NUMBERED = re.compile(r"(?P<stem>.*?)[ _#-]*(?P<number>\d+)|(?P<word>.*[ _-]|)(?P<letter>[a-z])")


class Names(NamedTuple):
    """`roles` are parts that other animals may play in each recording, such as resident and intruder.

    `casts` has the names in each recording, less those that were numbered here.
    """

    lasting: frozenset[str]
    roles: frozenset[str]
    casts: Mapping[str, frozenset[str]]


def _parts(name: str) -> tuple[str, int | None]:
    """A name's stem and number: mouse_2 and "Mouse B" both give ("mouse", 2)."""
    if not (found := _NUMBERED.fullmatch(name := name.strip().casefold())):
        return name, None
    if found["letter"]:
        return found["word"].strip(" _-"), ord(found["letter"]) - ord("a") + 1
    return found["stem"], int(found["number"])


def judge_names(by_recording: Mapping[str, frozenset[str]], recorded: frozenset[str] = frozenset()) -> Names:
    """`recorded` names last, whatever they look like."""
    casts = [cast for cast in by_recording.values() if cast]
    parts = {name: _parts(name) for cast in casts for name in cast}
    lowest: dict[str, dict[int, int]] = {}
    for at, cast in enumerate(casts):
        for stem, number in (parts[name] for name in cast):
            if number is not None:
                own = lowest.setdefault(stem, {})
                own[at] = min(number, own.get(at, number))
    counted = {stem for stem, own in lowest.items() if sum(n <= 1 for n in own.values()) > COUNTED_SHARE * len(own)}
    chosen = {
        name
        for name, (stem, number) in parts.items()
        if stem not in PLACEHOLDERS and stem not in (SPECIES if number is None else counted)
    }
    roles = {name for name in chosen if name.strip().casefold() in ROLES}
    # DeepLabCut and SLEAP give every file of a project the same list of names.
    if len(casts) > 1 and len(everywhere := chosen.intersection(*casts)) > 1:
        roles |= everywhere
    return Names(recorded | (chosen - roles), frozenset(roles - recorded), by_recording)


@despite_damage
def names_of(project: Project) -> Names:
    """Of the animals in all the tracked recordings."""
    casts = {}
    for video in tracked_videos(project):
        if segmentation := results.current_segmentation(project, video):
            labels = [label for label in segmentation.run.labels if label.role != "scenery"]
            kinds, seen = {label.kind for label in labels}, results.read_tracks(project, video, ["individual", "label"])
            pairs = seen.group_by(["individual", "label"]).aggregate([]).to_pylist()
            cast = {row["individual"] for row in pairs if any(row["label"] == label.name for label in labels)}
            casts[video.name] = frozenset(name for name in cast if not is_numbered(name, kinds))
    return judge_names(casts, frozenset(read_individuals(project)))
