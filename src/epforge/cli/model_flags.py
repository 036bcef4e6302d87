"""The flags that say how to open a model."""

import argparse
import re
from collections.abc import Iterable
from pathlib import Path
from typing import TypeVar

from epforge.base.errors import UsageError
from epforge.base.locations import parse_path
from epforge.models.user.subject import Hints, Subject, check_model_file

_Value = TypeVar("_Value")

#: Provider options that the commands set themselves.
_OWN_OPTIONS = ("assign_only", "report_file")


def add_model_flags(parser: argparse._ActionsContainer) -> None:
    parser.add_argument(
        "--shape",
        type=_shape,
        action="append",
        default=[],
        metavar="NAME=1x3x224x224",
        help="an input's shape (can be repeated)",
    )
    parser.add_argument(
        "--dim",
        type=_dim,
        action="append",
        default=[],
        metavar="NAME=8",
        help="the size of a named dimension (can be repeated)",
    )
    parser.add_argument(
        "--option",
        type=_option,
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="a provider option, such as exclude_ops=Softmax (can be repeated)",
    )
    parser.add_argument(
        "--no-optimize", action="store_true", help="turn off ONNX Runtime's graph optimisations"
    )
    add_custom_ops_flag(parser)


def add_custom_ops_flag(parser: argparse._ActionsContainer) -> None:
    parser.add_argument(
        "--custom-ops",
        type=_library,
        action="append",
        default=[],
        metavar="LIBRARY",
        help="a library of custom operators that the model uses (can be repeated)",
    )


def chosen_subject(options: argparse.Namespace, path: Path) -> Subject:
    check_model_file(path)
    given = _once("--option", options.option)
    hints = Hints(_once("--shape", options.shape), _once("--dim", options.dim))
    libraries = tuple(options.custom_ops)
    return Subject(path, hints, given, optimize=not options.no_optimize, custom_ops=libraries)


def _once(flag: str, pairs: Iterable[tuple[str, _Value]]) -> dict[str, _Value]:
    values: dict[str, _Value] = {}
    for name, value in pairs:
        if values.setdefault(name, value) != value:
            raise UsageError(f"{flag} gives {name!r} two different values.", "Leave one out.")
    return values


def _library(text: str) -> Path:
    path = parse_path(text)
    if not path.is_file():
        problem = "is a folder" if path.is_dir() else "does not exist"
        raise argparse.ArgumentTypeError(f"{path} {problem}: give the path of a .so file")
    return path


def _shape(text: str) -> tuple[str, tuple[int, ...]]:
    name, _, extents = text.rpartition("=")
    sizes = re.split(r"[xX,\N{MULTIPLICATION SIGN}]", extents.strip("[]() ")) if extents else []
    if not name or not all(size.strip().isdecimal() for size in sizes):
        raise argparse.ArgumentTypeError(f"{text!r} is not like NAME=1x3x224x224")
    return name, tuple(map(int, sizes))


def _dim(text: str) -> tuple[str, int]:
    name, _, size = text.rpartition("=")
    if not name or not size.strip().isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not like batch=8")
    return name, int(size)


def _option(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not key or not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not KEY=VALUE")
    if key in _OWN_OPTIONS:
        raise argparse.ArgumentTypeError(f"this command sets {key} itself")
    return key, value
