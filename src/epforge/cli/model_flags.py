"""The flags that say how to open a model."""

import argparse
import re
from collections.abc import Iterable
from pathlib import Path
from typing import TypeVar

from epforge.base.errors import UsageError
from epforge.base.locations import parse_path
from epforge.cli import arguments
from epforge.models.user.subject import Hints, Subject, check_model_file
from epforge.verify.trial import Trial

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


def add_trial_flags(group: argparse._ActionsContainer) -> None:
    """Those of a command that runs a --model and compares its outputs."""
    group.add_argument(
        "--inputs",
        type=parse_path,
        metavar="PATH",
        help="an .npz file or an ONNX test-data folder (default: seeded inputs)",
    )
    group.add_argument("--seed", type=_seed, metavar="N", help="for seeded inputs (default: 0)")
    group.add_argument(
        "--rtol",
        type=arguments.tolerance,
        help="relative to each value with --atol, and without it to the output's largest "
        "(default: 1e-3, or 2e-2 in low precision)",
    )
    group.add_argument("--atol", type=arguments.tolerance, help="the absolute tolerance")
    group.add_argument(
        "--allow-fallback", action="store_true", help="allow nodes that run on the CPU"
    )
    add_model_flags(group)


def check_trial_flags(options: argparse.Namespace, actions: list[argparse.Action]) -> None:
    """`actions` are the flags that need --model."""
    given = [
        each.option_strings[0] for each in actions if getattr(options, each.dest) != each.default
    ]
    if given and not options.model:
        raise UsageError(f"{given[0]} needs --model.")
    for flag in ("--shape", "--dim", "--seed") if options.inputs else ():
        if flag in given:
            raise UsageError(f"{flag} is for seeded inputs, and --inputs replaces those.")


def chosen_trial(options: argparse.Namespace, path: Path) -> Trial:
    return Trial(
        chosen_subject(options, path),
        options.inputs,
        options.seed or 0,
        options.rtol,
        options.atol,
        options.allow_fallback,
    )


def _seed(text: str) -> int:
    return 0 if text == "0" else arguments.count(text)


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
