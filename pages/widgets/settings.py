"""An input for one field of a settings object, so that pages share the commands' defaults and descriptions."""

from typing import Any

import streamlit as st

from octron_engine.settings import Settings
from storage.wording import label_of


def field(settings: type[Settings], name: str, current: Settings | None = None, **more: Any) -> Any:
    info, schema = settings.model_fields[name], settings.model_json_schema()["properties"][name]
    value = getattr(current, name) if current else info.default
    schema |= schema.get("anyOf", [{}])[0]
    common: dict[str, Any] = {"label": label_of(settings, [name]), "help": info.description}
    common |= more
    if "enum" in schema:
        return st.selectbox(options=schema["enum"], index=schema["enum"].index(value), **common)
    if schema["type"] == "boolean":
        return st.checkbox(value=value, **common)
    if schema["type"] == "string":
        hint = "Path of a file" if "format" in schema else "None"
        return st.text_input(value=value or "", placeholder=hint, **common).strip().strip('"') or None
    kind = int if schema["type"] == "integer" else float
    low, high = (kind(schema[end]) if end in schema else None for end in ("minimum", "maximum"))
    value = None if value is None else kind(value)
    if value is not None and info.default is None:  # As the box's default, it could not be emptied again.
        st.session_state.setdefault(common.setdefault("key", f"{settings.__name__}-{name}-{value}"), value)
        value = None
    common.setdefault("placeholder", "auto")
    return st.number_input(min_value=low, max_value=high, value=value, **common)
