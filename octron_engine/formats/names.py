"""File names: those of tables, and people's names for things made safe as one."""

import re
from collections.abc import Iterable

TABLES = (".csv", ".tsv", ".txt", ".xlsx")
_UNSAFE = re.compile(r'[\x00-\x1f<>:"/\\|?*%]|^[. -]|[. ]$')
_RESERVED = re.compile(r"(?i)^(con|prn|aux|nul|com\d|lpt\d)(?=$|\.)")


def file_names(names: Iterable[str]) -> dict[str, str]:
    """For each name, one that every system allows and tells from the others. What is not allowed becomes %XX."""
    chosen: dict[str, str] = {}
    taken: set[str] = set()
    for name in dict.fromkeys(names):
        safe = _RESERVED.sub(r"\1_", _UNSAFE.sub(lambda found: f"%{ord(found[0]):02X}", name))
        safe = safe.encode()[:150].decode(errors="ignore")
        while safe.casefold() in taken:
            safe += "+"
        taken.add(safe.casefold())
        chosen[name] = safe
    return chosen
