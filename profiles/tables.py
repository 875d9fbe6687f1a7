"""From TOML files and plain tables to typed structs, with errors in a user's words.

It lies here because the profiles need it too, and they import nothing else of ours.
"""

from __future__ import annotations

import copy
import json
import re
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import msgspec.inspect

T = TypeVar("T")

_STEP = re.compile(r"\.(\w+)|\[(\d+|\.\.\.)\]")
_EXPECTED = re.compile(r"Expected `([^`]+)`([^,]*)")
_TYPES = {
    "int": "a whole number",
    "float": "a number",
    "str": "text in quotes",
    "bool": "true or false",
    "array": "a list in [brackets]",
    "object": "a table",
}
_SIGNS = {">=": "of at least", "<=": "of at most", ">": "above", "<": "below", "length": "a length"}


def load_table(path: Path) -> dict[str, Any]:
    """Parse a TOML file. Raises ValueError with the cause, and with the line at fault."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        return msgspec.toml.decode(text)
    except OSError as error:
        raise ValueError(error.strerror) from error
    except UnicodeDecodeError as error:
        raise ValueError("it is not UTF-8 text; save it as UTF-8") from error
    except RecursionError as error:
        raise ValueError("it is nested too deeply") from error
    except msgspec.DecodeError as error:
        lines = text.rstrip("\n").split("\n")
        cause, _, place = str(error).rpartition(" (at ")
        number = min(int(found[1]), len(lines)) if (found := re.match(r"line (\d+)", place)) else len(lines)
        raise ValueError(
            f"line {number}, {lines[number - 1][:100]!r}, is not valid TOML ({cause}). "
            "Write each key once, as in: rate = 0.5, name = \"text\" or path = 'C:\\data'"
        ) from error


def convert_table(table: Any, kind: type[T]) -> T:
    """Check plain values against `kind`. Raises ValueError, which names the key, its value and what it must be."""
    try:
        return msgspec.convert(table, kind)
    except msgspec.ValidationError as error:
        raise ValueError(_explain(str(error), copy.deepcopy(table), kind)) from error


def _explain(message: str, table: Any, kind: type[Any]) -> str:
    problem, _, place = message.partition(" - at `$")
    names, value, info = [], table, msgspec.inspect.type_info(kind)
    for field, index in _STEP.findall(place):
        if field:
            names.append(field)
            value, info = value[field], _fields(info).get(field, info)
        elif index == "...":
            names.append(_key_at_fault(value, table, kind, message))
            value, info = value[names[-1]], getattr(info, "value_type", info)
        else:
            names.append(str(int(index) + 1))
            value, info = value[int(index)], getattr(info, "item_type", info)
    key, shown = ".".join(names), json.dumps(value, ensure_ascii=False, default=str)[:100]

    if found := re.fullmatch(r"Object (missing required|contains unknown) field `(.*)`", problem):
        name = ".".join([*names, found[2]])
        unknown = f"unknown key '{name}'; choose from {', '.join(_fields(info))}"
        return f"{name} is missing" if found[1] == "missing required" else unknown
    if found := _EXPECTED.match(problem):
        types = " or ".join(_TYPES.get(each, each) for each in found[1].split(" | ") if each != "null")
        bound = " ".join(_SIGNS.get(word, word) for word in found[2].split(" "))
        shown = f"the text {shown}" if isinstance(value, str) else shown
        return f"{key or 'the content'} must be {types}{bound}, not {shown}"
    if isinstance(info, msgspec.inspect.LiteralType):
        return f"{key} must be {' or '.join(map(json.dumps, info.values))}, not {shown}"
    return f"{key}: {problem}" if key else problem


def _fields(info: msgspec.inspect.Type) -> dict[str, msgspec.inspect.Type]:
    """Return the fields of a struct, or of the struct in a union."""
    choices = getattr(info, "types", [info])
    return {field.encode_name: field.type for choice in choices for field in getattr(choice, "fields", ())}


def _key_at_fault(mapping: dict[str, Any], table: Any, kind: type[Any], message: str) -> str:
    """msgspec does not say which key of a dict it refused, so leave them in `table` one at a time."""
    for key, value in list(mapping.items()):
        mapping.clear()
        mapping[key] = value
        try:
            msgspec.convert(table, kind)
        except msgspec.ValidationError as error:
            if str(error) == message:
                break
    return key
