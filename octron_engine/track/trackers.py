"""The trackers by name. A tracker is a function from a group of detections to their identities."""

from collections.abc import Mapping
from dataclasses import dataclass

from octron_engine.core.registry import Lazy, Registry
from storage.errors import UserError

OptionValue = bool | int | float | str


@dataclass(frozen=True)
class Tracker:
    """`link(group, *arguments)` gives a `Group`'s `Identities`, and `tunable(*arguments)` the tracker's settings."""

    title: str
    link: Lazy
    tunable: Lazy | None = None
    arguments: tuple[str, ...] = ()
    takes_embeddings: bool = False  # Whether the settings `appearance` and `osnet` apply.

    def options(self) -> dict[str, OptionValue]:
        """The tracker's own settings, with their defaults."""
        return self.tunable(*self.arguments) if self.tunable else {}


def _boxmot(name: str, takes_embeddings: bool) -> Tracker:
    link, tunable = Lazy("track.boxmot_trackers:link"), Lazy("track.boxmot_trackers:tunable")
    return Tracker(f"{name} (BoxMOT)", link, tunable, (name,), takes_embeddings)


DEFAULT = "identity"
TRACKERS = Registry(
    "tracker",
    {
        "identity": Tracker("Motion and learnt appearance (recommended)", Lazy("track.identity.solver:by_appearance")),
        "motion": Tracker("Motion and mask overlap only", Lazy("track.identity.solver:by_motion")),
        "single": Tracker("Single subject: the surest mask of each label", Lazy("track.identity.solver:surest")),
        **{name.lower(): _boxmot(name, False) for name in ("ByteTrack", "OcSort")},
        **{name.lower(): _boxmot(name, True) for name in ("BotSort", "DeepOcSort", "HybridSort", "BoostTrack")},
    },
    aliases={"auto": DEFAULT},
)


def tracker_name(wanted: str, options: Mapping[str, OptionValue]) -> str:
    """The tracker's own name, having checked that it exists and has these settings."""
    name = TRACKERS.name_of(wanted)
    known = TRACKERS[name].options() if options else {}
    for key, value in options.items():
        if key not in known:
            raise UserError(f"The {name} tracker has no setting {key}. It has: {', '.join(known) or 'none'}.")
        if isinstance(value, str) != isinstance(known[key], str):
            raise UserError(f"The {name} tracker's {key} takes a value like {known[key]}, got {value}.")
    return name
