"""How two versions of a record differ: in words, and so that one change can be taken back and later ones stay.

A record is made of entries: its fields, and within them the items of dictionaries and of lists of records.
"""

from collections.abc import Iterator
from typing import Any, TypeVar

from storage.files import Record

Kind = TypeVar("Kind", bound=Record)

# What a field is called, and then what is inside it. Each takes the keys that lead to the entry.
WORDS = {
    "mm_per_px": ["the scale (mm per pixel)"],
    "mm_per_unit": ["the scale (mm per unit)"],
    "boundary": ["the arena"],
    "start_s": ["the start of the trial (s)"],
    "stop_s": ["the end of the trial (s)"],
    "gaps": ["the filling of missing keypoints"],
    "zones": ["the zones", "the zone “{0}”"],
    "stimuli": ["the stimuli", "the stimulus “{0}”"],
    "heads": ["the heads", "the choice of head for “{0}”"],
    "metadata": ["the metadata", "the metadata “{0}”"],
    "arenas": ["the dishes", "the dish “{0}”"],
    "queries": ["the queries", "the query “{0}”"],
    "dashboards": ["the dashboards", "the dashboard “{0}”", "the figure “{1}” of the dashboard “{0}”"],
    "settings": ["the settings", "the settings of {0}", "the {0} setting “{1}”"],
    "individuals": ["the names", "the name “{0}”", "“{1}” of “{0}”"],
    "names": ["the skin patterns", "the name of skin pattern {0}"],
}
LONGEST_VALUE = 60


def _entries(*versions: Any) -> list[dict[Any, Any]] | None:
    """Each version of a collection by key; None for anything else. Records go by name, if no name is there twice."""
    present = [version for version in versions if version is not None]
    if all(isinstance(version, dict) for version in present):
        return [version or {} for version in versions]
    if not all(isinstance(version, tuple) and all(isinstance(item, Record) for item in version) for version in present):
        return None
    names = [[getattr(item, "name", None) for item in version] for version in present]
    named = all(None not in own and len(set(own)) == len(own) for own in names)
    return [{item.name if named else item.model_dump_json(): item for item in version or ()} for version in versions]


def _shown(value: Any) -> str:
    if isinstance(value, str):
        text = " ".join(value.split())
        return f"“{text[:LONGEST_VALUE]}{'…' * (len(text) > LONGEST_VALUE)}”"
    if isinstance(value, bool):
        return "on" if value else "off"
    return f"{value:.6g}" if isinstance(value, int | float) else ""


def _sentences(field: str, keys: tuple[object, ...], old: Any, new: Any) -> Iterator[str]:
    if old == new:
        return
    plain = field.replace("_", " ")
    words = WORDS.get(field, [f"the {plain}", f"“{{0}}” in the {plain}"])
    what = words[len(keys)].format(*keys)
    if len(keys) + 1 < len(words) and (entries := _entries(old, new)):
        before, after = entries
        if field == "individuals" and None in (old, new):
            yield f"{'Added' if old is None else 'Removed'} {what}"
        elif before == after and before:
            yield f"Reordered {what}"
        for key in before | after:
            item = after.get(key, before.get(key))
            name = getattr(item, "name", None) or getattr(item, "title", None) if isinstance(item, Record) else key
            yield from _sentences(field, (*keys, "untitled" if name is None else name), before.get(key), after.get(key))
    elif old in (None, ()):
        yield f"Set {what} to {_shown(new)}" if _shown(new) else f"Added {what}"
    elif new in (None, ()):
        yield f"Removed {what}, which was {_shown(old)}" if _shown(old) else f"Removed {what}"
    else:
        yield (
            f"Changed {what} from {_shown(old)} to {_shown(new)}" if _shown(old) and _shown(new) else f"Changed {what}"
        )


def described(old: Kind, new: Kind) -> list[str]:
    """A sentence for each entry that differs."""
    return [line for field, value in new for line in _sentences(field, (), getattr(old, field), value)]


def _reverted(old: Any, new: Any, now: Any) -> Any:
    if old == new:
        return now
    if now == new or (entries := _entries(old, new, now)) is None:
        return old
    before, after, present = entries
    keys = list(present)
    for place, key in enumerate(before):
        if key not in present:
            keys.insert(place, key)
    values = {key: _reverted(before.get(key), after.get(key), present.get(key)) for key in keys}
    kept = {key: value for key, value in values.items() if value is not None}
    if old is None and not kept:
        return None
    return kept if isinstance(new if old is None else old, dict) else tuple(kept.values())


def reverted(old: Kind, new: Kind, now: Kind) -> Kind:
    """`now`, with the entries that changed from `old` to `new` as they were. It is validated."""
    return type(now)(**{field: _reverted(getattr(old, field), getattr(new, field), value) for field, value in now})
