"""Run the conformance suite on the providers that are already built."""

import argparse
import json
import os
import signal
import subprocess
import sys
from collections.abc import Sequence

from epforge.base.errors import CheckError, HostError, UsageError
from epforge.base.targets import is_foreign
from epforge.base.text import split_list, suggest
from epforge.build.record import read_record
from epforge.build.tree import BuildTree
from epforge.cli import arguments
from epforge.runtime.built import BuiltProvider, read_built_providers
from epforge.runtime.sanitizers import child_environment


def main(argv: Sequence[str]) -> int:
    parser = arguments.Parser("conformance", __doc__)
    arguments.add_selection_flags(parser)
    arguments.add_tree_flags(parser)
    parser.add_argument(
        "--groups",
        nargs="+",
        action="extend",
        default=[],
        metavar="GROUP",
        help="operators, or others, functions, graphs, quantized, invalid and concurrent",
    )
    parser.add_argument("--case", metavar="NAME", help="print and run only this case")
    parser.add_argument(
        "--threads", type=arguments.count, default=1, help="run each case from so many at once"
    )
    parser.add_argument("--verbose", action="store_true", help="name each case before it runs")
    parser.add_argument(
        "--record", action="store_true", help="write the accepted counts to conformance.json"
    )
    options = parser.parse(argv)

    tree = arguments.chosen_tree(options)
    record = read_record(tree)
    if is_foreign(record.target):
        raise HostError(f"{tree.root} is for {record.target}.", "Run the suite on such a host.")
    providers = _choose(tree, options.providers)
    for built in providers:
        if built.runtime.kind == "none":
            print(f"{built.name} has nothing to run on: {built.runtime.description}", flush=True)
    runnable = [built for built in providers if built.runtime.kind != "none"]
    if not runnable:
        raise HostError("No provider can run on this host.", "Run `epforge doctor`.")
    return max(_run_suite(built, tree, record.sanitize, options) for built in runnable)


def _choose(tree: BuildTree, words: Sequence[str] | None) -> list[BuiltProvider]:
    built = read_built_providers(tree.root)
    if not built:
        raise UsageError(f"The last build in {tree.root} gave no provider.", "Run `epforge build`.")
    names = split_list(words or ["all"]) or [""]
    for name in names:
        if name not in (*built, "all"):
            raise UsageError(
                f"The last build in {tree.root} has no provider {name!r}.",
                suggest(name, built, "built providers"),
            )
    return [each for name, each in built.items() if name in names or "all" in names]


def _run_suite(
    built: BuiltProvider, tree: BuildTree, sanitize: str, options: argparse.Namespace
) -> int:
    """In a process of its own, because a young provider may crash."""
    job = {
        "build_dir": str(tree.root),
        "provider": built.name,
        "groups": split_list(options.groups),
        "case": options.case,
        "threads": options.threads,
        "verbose": options.verbose,
        "record": options.record,
    }
    environment = (
        os.environ | built.runtime.environment | child_environment(sanitize, built.library)
    )
    command = [sys.executable, "-P", "-m", "epforge.conformance", json.dumps(job)]
    status = subprocess.call(command, env=environment, stdin=subprocess.DEVNULL)
    if status < 0:
        raise CheckError(
            f"{built.name} crashed ({signal.strsignal(-status)}) in the conformance suite.",
            "With --verbose, the last name is that of the case. --case NAME shows it.",
        )
    return status
