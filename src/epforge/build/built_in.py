"""The table `stands_in_for` of provider.toml: which of ORT's own providers this one replaces."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import Any, NoReturn

from epforge.base.text import suggest

KEY = "stands_in_for"

_NAME = re.compile(r"[A-Za-z][\w-]*", re.ASCII)
_OPTION = re.compile(r"\w+(=.*)?", re.ASCII)
_MEMORIES = ("cann", "cuda", "dml", "webgpu")
_EXAMPLE = f'Write, for example, `{KEY}.name = "CANNExecutionProvider"`.'


@dataclass(frozen=True)
class BuiltIn:
    #: What applications ask for. Empty if the provider stands in for none.
    name: str = ""
    #: What `onnxruntime.get_device()` answers in a build that has it, unless that is "CPU".
    device: str = ""
    #: What IOBinding and OrtValue call its devices, such as "cuda".
    memory: str = ""
    #: Its options that have no effect here.
    ignored_options: tuple[str, ...] = ()
    #: Those that cannot safely be ignored. A session fails unless they are off.
    unsupported_options: tuple[str, ...] = ()
    #: From its "name" or "name=value" to ours.
    translated_options: dict[str, str] = field(default_factory=dict, hash=False)


def read_built_in(table: Any, refuse: Callable[[str, str], NoReturn]) -> BuiltIn:
    """`refuse` takes the problem, and what to try."""
    if not isinstance(table, dict):
        refuse(f"{KEY} is {table!r}, not a table", _EXAMPLE)
    known = [each.name for each in fields(BuiltIn)]
    for key in table:
        if key not in known:
            refuse(f"unknown key {key!r} in {KEY}", suggest(key, known, "keys"))
    if "name" not in table:
        refuse(f"{KEY} lacks name", _EXAMPLE)

    def word(key: str, value: Any, form: re.Pattern[str] = _NAME) -> str:
        if not (isinstance(value, str) and form.fullmatch(value.strip())):
            refuse(f"{KEY}.{key} has {value!r}, which is not a name", "Use letters, digits and _.")
        return value.strip()

    def words(key: str) -> tuple[str, ...]:
        if not isinstance(values := table.get(key, []), list):
            refuse(f"{KEY}.{key} is {values!r}, not a list", f'Write `{KEY}.{key} = ["..."]`.')
        return tuple(word(key, value) for value in values)

    def translations(key: str) -> dict[str, str]:
        hint = 'Write `old_name = "new_name"`, or `"name=old value" = "name=new value"`.'
        if not isinstance(values := table.get(key, {}), dict):
            refuse(f"{KEY}.{key} is {values!r}, not a table", hint)
        pairs = {word(key, old, _OPTION): word(key, new, _OPTION) for old, new in values.items()}
        for old, new in pairs.items():
            if ("=" in old) != ("=" in new):
                refuse(f"{KEY}.{key} turns {old!r} into {new!r}, and only one has a value", hint)
        return pairs

    name, device, memory = (
        word(key, table[key]) if key in table else "" for key in ("name", "device", "memory")
    )
    if name == "CPUExecutionProvider":
        refuse(
            f"{KEY} names ONNX Runtime's CPU provider, which every session needs",
            "Remove it. Users can give --take-cpu-sessions.",
        )
    if memory and memory not in _MEMORIES:
        refuse(f"{KEY}.memory is {memory!r}", suggest(memory, _MEMORIES, "names in ONNX Runtime"))
    return BuiltIn(
        name,
        device,
        memory,
        words("ignored_options"),
        words("unsupported_options"),
        translations("translated_options"),
    )
