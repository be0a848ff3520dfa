"""Naming a field in a message as its reader knows it: by its label in the dashboard, and by its option elsewhere."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic.json_schema import GenerateJsonSchema

Place = Sequence[int | str]

_on_screen = ContextVar("on_screen", default=False)
_DEMANDS = {
    "greater_than": "must be more than {gt:.12g}",
    "greater_than_equal": "must be at least {ge:.12g}",
    "less_than": "must be less than {lt:.12g}",
    "less_than_equal": "must be at most {le:.12g}",
    "string_too_long": "must have at most {max_length} characters",
    "too_short": "must have {min_length} or more values",
    "too_long": "must have at most {max_length} values",
    "literal_error": "must be {expected}",
    "string_type": "must be text",
    "string_pattern_mismatch": "must have the form {pattern}",
    **dict.fromkeys(("int_type", "int_parsing", "int_from_float"), "must be a whole number"),
    **dict.fromkeys(("float_type", "float_parsing", "finite_number"), "must be a number"),
    **dict.fromkeys(("bool_type", "bool_parsing"), "must be true or false"),
}


@contextmanager
def for_the_screen() -> Iterator[None]:
    """Messages that are made within this will be read in the dashboard."""
    before = _on_screen.set(True)
    try:
        yield
    finally:
        _on_screen.reset(before)


def worded(command: str, screen: str) -> str:
    """The one of two wordings that suits the reader."""
    return screen if _on_screen.get() else command


def option(flag: str, label: str) -> str:
    """A command's option, or the label of the field that does the same."""
    return worded(flag, f"“{label}”")


class _GivenTitles(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def label_of(kind: type[BaseModel] | None, place: Place) -> str:
    """What the dashboard calls a field: its title, or else its name as words. Items count from 1: "View 2, Crop"."""
    root = kind.model_json_schema(schema_generator=_GivenTitles) if kind else {}
    schema, words = root, list[str]()
    for step in place:
        inner = _inside(schema, step, root.get("$defs", {}))
        schema = inner or {}
        if "title" in schema:
            words.append(schema["title"])
        elif isinstance(step, int):
            words.append(f"{words.pop() if words else 'Value'} {step + 1}")
        elif inner is not None or not words:
            words.append(step.replace("_", " ").capitalize())
    return ", ".join(words)


def _inside(schema: dict[str, Any], step: int | str, models: dict[str, Any]) -> dict[str, Any] | None:
    """The schema of a field or item. There is none for a dictionary's key, or the name of one of several types."""
    for form in schema.get("anyOf", [schema]):
        own = models[form["$ref"].rpartition("/")[2]] if "$ref" in form else form
        items = dict(enumerate(own.get("prefixItems", ())))
        found = items.get(step, own.get("items")) if isinstance(step, int) else own.get("properties", {}).get(step)
        if found is not None:
            return dict(found)
    return None


def first_problem(error: ValidationError, kind: type[BaseModel] | None = None) -> str:
    """A validation failure as a clause: the field of a `kind`, what it must be and what came."""
    problem = error.errors()[0]
    place, given, said = problem["loc"], problem["input"], problem["msg"].removeprefix("Value error, ")
    if not place:
        return said
    name = f"“{label_of(kind, place)}”" if _on_screen.get() else ".".join(map(str, place))
    if problem["type"] == "value_error":
        return f"in {name}, {said}"
    if problem["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
        return f"{name} is unknown"
    if problem["type"].startswith("missing") or given is None or (isinstance(given, str | list | tuple) and not given):
        return f"{name} cannot be empty"
    demand = _DEMANDS.get(problem["type"], "must be another kind of value").format(**problem.get("ctx", {}))
    if problem["type"].endswith(("too_short", "too_long")):
        return f"{name} {demand}"
    return f"{name} {demand}, not {f'{given:.12g}' if isinstance(given, float) else str(given)[:60]}"
