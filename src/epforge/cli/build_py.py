"""The spellings of ORT's build.py, which `epforge build` also takes."""

import argparse
import re
from collections.abc import Callable, Sequence

from epforge.base.errors import UsageError
from epforge.base.locations import parse_path
from epforge.cli import arguments


def translate(argv: Sequence[str]) -> list[str]:
    """--use_NAME selects a provider, and --NAME_home is a provider's flag --NAME-home."""
    words = []
    for word in argv:
        if use := re.fullmatch(r"--use_(\w+)", word):
            word = f"--providers={use[1]}"
        elif folder := re.fullmatch(r"--(\w+)_(home|dir)(=.*)?", word, re.DOTALL):
            word = f"--{folder[1]}-{folder[2]}{folder[3] or ''}"
        words.append(word)
    return words


def add_flags(parser: arguments.Parser, define: Callable[[str], tuple[str, str]]) -> None:
    group = parser.add_argument_group(
        "spellings of ONNX Runtime's build.py",
        "Also --use_NAME for --providers NAME, --NAME_home for --NAME-home, and --build_dir.",
    )
    group.add_argument(
        "--parallel", dest="jobs", nargs="?", type=_jobs, metavar="N", help="is --jobs"
    )
    group.add_argument("--skip_tests", dest="no_smoke", action="store_true", help="is --no-smoke")
    group.add_argument(
        "--cmake_extra_defines",
        dest="defines",
        nargs="+",
        action="extend",
        type=define,
        metavar="NAME=VALUE",
        help="is -D",
    )
    group.add_argument(
        "--include_ops_by_config",
        type=parse_path,
        metavar="FILE",
        help="is --ops-config, without the file's types",
    )
    group.add_argument(
        "--enable_reduced_operator_type_support", action="store_true", help="also use those types"
    )


def settle(options: argparse.Namespace) -> None:
    """Set `ops_config` and `ops_types` from the two flags that build.py has for them."""
    if options.include_ops_by_config:
        if options.ops_config:
            raise UsageError("--include_ops_by_config is --ops-config.", "Leave one out.")
        options.ops_config = options.include_ops_by_config
        options.ops_types = options.enable_reduced_operator_type_support
    elif options.enable_reduced_operator_type_support and not options.ops_config:
        raise UsageError("--enable_reduced_operator_type_support needs --include_ops_by_config.")


def _jobs(text: str) -> int | None:
    """To build.py, 0 means as many as the machine has."""
    return None if text == "0" else arguments.count(text)
