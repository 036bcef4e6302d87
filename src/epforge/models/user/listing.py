"""Lists tensors for people. A decoder has dozens that differ only in a number. This is cheap."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

_Item = TypeVar("_Item")

_FEWEST_FOLDED = 4


def fold(
    items: Iterable[_Item], name_of: Callable[[_Item], str], form_of: Callable[[_Item], Hashable]
) -> list[tuple[str, list[_Item]]]:
    """Items of one form whose names agree up to their first digit become one entry, as `past.*`."""
    groups = defaultdict(list)
    for item in items:
        groups[re.sub(r"\d.*", "0", name_of(item), flags=re.DOTALL), form_of(item)].append(item)
    entries = []
    for group in groups.values():
        if len(group) < _FEWEST_FOLDED:
            entries += [(name_of(item), [item]) for item in group]
            continue
        names = list(map(name_of, group))
        start = os.path.commonprefix(names)  # noqa: RUF071
        end = os.path.commonprefix([name[len(start) :][::-1] for name in names])  # noqa: RUF071
        entries.append((f"{start}*{end[::-1]}", group))
    return entries


def list_inputs(inputs: Iterable[Mapping[str, Any]]) -> str:
    """Each has a `name` and a `shape`, and perhaps `assumed`."""
    words = []
    for name, [first, *others] in fold(
        inputs, lambda each: each["name"], lambda each: (*each["shape"], each.get("assumed"))
    ):
        remarks = [f"{len(others) + 1} inputs"] * bool(others)
        remarks += ["assumed"] * bool(first.get("assumed"))
        shape = "x".join(map(str, first["shape"])) or "scalar"
        words.append(f"{name}={shape}" + f" ({', '.join(remarks)})" * bool(remarks))
    return ", ".join(words)


def described(shapes: Mapping[str, Sequence[int]]) -> list[dict[str, Any]]:
    """As `list_inputs` and the reports have them."""
    return [{"name": name, "shape": list(shape)} for name, shape in shapes.items()]
