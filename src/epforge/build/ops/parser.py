"""Reads a configuration. A mistake is reported with its file and line."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from epforge.base.errors import UsageError
from epforge.base.files import read_limited
from epforge.base.text import suggest
from epforge.build.ops.config import (
    ALL_OPERATORS,
    ALLOWED_TYPES,
    CUSTOM,
    DEFAULT_DOMAIN,
    TYPE_NAMES,
    Config,
    Limits,
    Place,
)

#: What a domain or an operator can be called in this format.
NAME = re.compile(r"""(?:\w|(?![;,{}#"])[!-~])+""")

_ENTRY = re.compile(r"[^,{]*")
_SEPARATOR = re.compile(r"\s*(,|$)")
_EXAMPLE = "A line is like: ai.onnx;13,17;Add,Conv"
_TYPES_EXAMPLE = 'Types are like: Cast{"inputs": {"0": ["float"]}, "outputs": {"0": ["bool"]}}'


def read_config(path: Path) -> Config:
    if not path.exists() or path.is_dir():
        problem = "is a folder" if path.is_dir() else "does not exist"
        raise UsageError(f"The operator configuration {path} {problem}.")
    data = read_limited(path)
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UsageError(
            f"{path}:{line}: This is not UTF-8 text.",
            "Save it as UTF-8. `epforge ops collect` writes a configuration for a model.",
        ) from None
    return parse_config(text, str(path))


def parse_config(text: str, source: str) -> Config:
    config = Config()
    for number, line in enumerate(re.split(r"\r\n|\r|\n", text), 1):
        try:
            # A mark is also where one file was appended to another.
            _parse_line(line.partition("#")[0].removeprefix("\ufeff").strip(), config)
        except UsageError as error:
            raise UsageError(f"{source}:{number}: {error.message}", error.hint) from None
    config.keeps_all = config.keeps_all and not config.opsets
    return config


def _parse_line(line: str, config: Config) -> None:
    if not line:
        return
    fields = [each.strip() for each in line.split(";")]
    while len(fields) > 1 and not fields[-1]:
        fields.pop()
    if fields == [ALL_OPERATORS]:
        config.keeps_all = True
    elif fields[0] == ALLOWED_TYPES:
        if config.allowed_types is not None:
            raise UsageError(f"{ALLOWED_TYPES} is given twice.", "Put all types in one line.")
        if len(fields) != 2 or not _items(fields[1]):
            raise UsageError(
                "It needs one list of types.", f"It is like: {ALLOWED_TYPES};float,bool"
            )
        config.allowed_types = frozenset(map(_type, _items(fields[1])))
    elif line.startswith("!"):
        directives = (ALLOWED_TYPES, ALL_OPERATORS)
        raise UsageError(
            f"{_shown(line)} is no directive.", suggest(fields[0][:80], directives, "directives")
        )
    elif line.startswith("version https://git-lfs"):
        raise UsageError(
            "This is a Git LFS pointer, and not the file itself.", "Run `git lfs pull`."
        )
    else:
        _parse_operators(line, fields, config)
    if config.allowed_types is not None and config.limits:
        raise UsageError(
            f"{ALLOWED_TYPES} cannot be combined with the types of single operators.",
            "Keep one of the two. `epforge ops merge` unites such files.",
        )


def _parse_operators(line: str, fields: list[str], config: Config) -> None:
    if len(fields) != 3:
        raise UsageError(f"{_shown(line)} is not DOMAIN;OPSETS;OPERATORS.", _EXAMPLE)
    domain = _name(fields[0] or DEFAULT_DOMAIN, "a domain")
    opsets = {_opset(each) for each in _items(fields[1]) or [""]}
    entries = list(_entries(fields[2]))
    if not entries:
        raise UsageError("It names no operator.", _EXAMPLE)
    for name, limits in entries:
        config.opsets.setdefault((domain, name), set()).update(opsets)
        for place, types in limits.items():
            known = config.limits.setdefault((domain, name), {})
            known[place] = known.get(place, frozenset()) | types


def _items(text: str) -> list[str]:
    return list(filter(None, map(str.strip, text.split(","))))


def _shown(text: str) -> str:
    return repr(text if len(text) <= 60 else f"{text[:57]}...")


def _name(text: str, kind: str) -> str:
    if not NAME.fullmatch(text):
        raise UsageError(f"{_shown(text)} is not the name of {kind}.", _EXAMPLE)
    return text


def _opset(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", text) or int(text) == 0:
        raise UsageError(f"{_shown(text)} is not an opset: a whole number from 1.", _EXAMPLE)
    return int(text)


def _entries(text: str) -> Iterator[tuple[str, Limits]]:
    position = 0
    while position < len(text):
        found = _ENTRY.match(text, position)
        assert found
        name, position, limits = found[0].strip(), found.end(), {}
        if text.startswith("{", position):
            name = _name(name, "an operator")
            try:
                document, position = json.JSONDecoder().raw_decode(text, position)
            except (ValueError, RecursionError) as error:
                problem = getattr(error, "msg", "it is too deep or too long")
                raise UsageError(
                    f"The types of {name} are not valid JSON: {problem}.", _TYPES_EXAMPLE
                ) from None
            limits = _limits(name, document)
        if not (separator := _SEPARATOR.match(text, position)):
            raise UsageError(f"A comma is missing after the types of {name}.", _TYPES_EXAMPLE)
        position = separator.end()
        if name:
            yield _name(name, "an operator"), limits


def _limits(name: str, document: dict[str, Any]) -> Limits:
    malformed = UsageError(f"The types of {name} do not have the right form.", _TYPES_EXAMPLE)

    def types(listed: Any) -> list[str]:
        if not isinstance(listed, list) or not all(isinstance(each, str) for each in listed):
            raise malformed
        return [each if each.startswith("std::map<") else _type(each) for each in listed]

    limits: dict[Place, frozenset[str]] = {}
    for key, value in document.items():
        if key == CUSTOM[0] and isinstance(value, list):
            limits[CUSTOM] = frozenset(
                json.dumps(types(each) if isinstance(each, list) else types([each])[0])
                for each in value
            )
        elif key in ("inputs", "outputs") and isinstance(value, dict):
            for index, listed in value.items():
                if not re.fullmatch(r"[0-9]{1,9}", index):
                    raise malformed
                limits[key, int(index)] = frozenset(types(listed))
        else:
            raise malformed
    # To ORT an empty list is no limit.
    return {place: listed for place, listed in limits.items() if listed}


def _type(name: str) -> str:
    if name not in TYPE_NAMES.values():
        raise UsageError(
            f"{_shown(name)} is not a type.", suggest(name[:80], list(TYPE_NAMES.values()), "types")
        )
    return name
