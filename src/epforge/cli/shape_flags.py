"""The flags that size and seed a model's inputs."""

import argparse
import re
from collections.abc import Iterable
from typing import TypeVar

from epforge.base.errors import UsageError
from epforge.models.user.subject import Hints

_Value = TypeVar("_Value")
#: The least size and the greatest.
_Range = tuple[int, int]

#: Ascend's tools write a range with a tilde.
_RANGE = re.compile(r"(\d{1,40})(?:\s*(?:\.\.|[-~:])\s*(\d{1,40}))?")


def add_shape_flags(parser: argparse._ActionsContainer) -> None:
    parser.add_argument(
        "--shape",
        type=_shape,
        action="append",
        default=[],
        metavar="NAME=1x3x224x224",
        help="an input's shape, in which a size may be a range such as 1..8 (can be repeated)",
    )
    parser.add_argument(
        "--dim",
        type=_dim,
        action="append",
        default=[],
        metavar="NAME=8",
        help="the size of a named dimension, or a range (can be repeated)",
    )


def add_seed_flag(parser: argparse._ActionsContainer) -> None:
    parser.add_argument("--seed", type=_seed, metavar="N", help="for seeded inputs (default: 0)")


def chosen_hints(options: argparse.Namespace) -> Hints:
    shapes, dims = once("--shape", options.shape), once("--dim", options.dim)
    least, most = (
        Hints(
            {name: tuple(each[end] for each in shape) for name, shape in shapes.items()},
            {name: each[end] for name, each in dims.items()},
        )
        for end in (0, 1)
    )
    return Hints(most.shapes, most.dims, None if least == most else least)


def once(flag: str, pairs: Iterable[tuple[str, _Value]]) -> dict[str, _Value]:
    values: dict[str, _Value] = {}
    for name, value in pairs:
        if values.setdefault(name, value) != value:
            raise UsageError(f"{flag} gives {name!r} two different values.", "Leave one out.")
    return values


def _seed(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 0 up")
    return int(text)


def _shape(text: str) -> tuple[str, tuple[_Range, ...]]:
    name, _, extents = text.rpartition("=")
    sizes = re.split(r"[xX,\N{MULTIPLICATION SIGN}]", extents.strip("[]() ")) if extents else []
    return _ranges(text, name, sizes, "NAME=1x3x224x224 or NAME=1..8x3x224x224")


def _dim(text: str) -> tuple[str, _Range]:
    name, _, size = text.rpartition("=")
    name, [sizes] = _ranges(text, name, [size], "batch=8 or batch=1..8")
    return name, sizes


def _ranges(text: str, name: str, sizes: list[str], form: str) -> tuple[str, tuple[_Range, ...]]:
    matches = [_RANGE.fullmatch(size.strip()) for size in sizes]
    if not name.strip() or not all(matches):
        raise argparse.ArgumentTypeError(f"{text!r} is not like {form}")
    ranges = tuple((int(each[1]), int(each[2] or each[1])) for each in filter(None, matches))
    if any(least > most for least, most in ranges):
        raise argparse.ArgumentTypeError(f"{text!r} has a range whose first size is the greater")
    return name.strip(), ranges
