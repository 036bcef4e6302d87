"""Run the conformance suite on the providers that are already built."""

import argparse
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout

from epforge.base.child import Child, ChildError
from epforge.base.errors import CheckError
from epforge.base.progress import Progress
from epforge.base.targets import is_foreign
from epforge.build import built
from epforge.cli import arguments
from epforge.cli.main import show_error
from epforge.fetch.sources import Sources
from epforge.runtime.built import BuiltProvider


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
    arguments.add_channel_flag(parser)
    options = parser.parse(argv)

    tree, progress = arguments.chosen_tree(options), Progress()
    with redirect_stdout(sys.stderr):  # What a provider's sdk.py prints is not the result.
        report = built.examine_built(tree, options.providers, {}, progress, allow_foreign=True)
    if options.record and is_foreign(report.target):
        parser.error("--record takes a build for this host")
    outcomes = built.runnable(report, options.providers, progress)
    statuses = []
    for provider in (built.loadable(outcome, report) for outcome in outcomes):
        child = Child(provider.environment, shows_output=True)
        child = built.for_target(child, report, Sources(options.conda_channel), progress)
        if is_foreign(report.target):
            print(f"{provider.name}: {provider.runtime.description}", flush=True)
        statuses.append(_run_suite(child, provider, options))
    return max(statuses)


def _run_suite(child: Child, provider: BuiltProvider, options: argparse.Namespace) -> int:
    """In a process of its own, because a young provider may crash."""
    try:
        child.call("epforge.conformance.run:run_suite", provider, options).result()
    except ChildError as error:
        raise CheckError(
            f"In the conformance suite, {provider.name} {error.message}.",
            "With --verbose, the last name is that of the case. --case NAME shows it.",
        ) from error
    except CheckError as error:  # The other providers still get their turn.
        return show_error(error)
    return 0
