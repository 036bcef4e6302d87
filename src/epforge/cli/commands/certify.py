"""Run every check on a library and its device, and write a report to share."""

import argparse
import re
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import redirect_stdout
from pathlib import Path

from epforge.base.errors import HostError, UsageError
from epforge.base.locations import parse_path
from epforge.base.progress import Progress
from epforge.base.text import split_list, suggest
from epforge.build import built, hosts
from epforge.build.plan import Component, find_component
from epforge.build.proof import find_runtime
from epforge.build.providers import Provider, select
from epforge.build.tree import BuildTree
from epforge.certify.order import MOST_SECONDS, Order
from epforge.cli import arguments, host_flags, model_flags
from epforge.cli.inputs import files_read
from epforge.runtime.machine import Identity, Machine, own_identity
from epforge.sdk import Runtime
from epforge.verify.trial import Trial


def main(argv: Sequence[str]) -> int:
    parser = _make_parser()
    model_actions = _add_model_flags(parser)
    available = arguments.add_provider_flags(parser, argv)
    options = parser.parse(argv)
    trials = _chosen_trials(options, model_actions)
    for path in filter(None, (options.library, options.minilm)):
        if not path.is_file():
            parser.error(f"{path} is not a file")

    # These import ONNX and ORT, which --help and a mistyped flag need not wait for.
    from epforge.certify.publish import check_out, conclude
    from epforge.certify.run import certify
    from epforge.conformance.accepted import FILE_NAME

    groups, models = _chosen_groups(options.groups), [*options.model, options.minilm]
    if not (groups or trials) and options.no_bench:
        raise UsageError("These flags leave nothing to check.", "Give --groups or --model.")

    def inputs() -> Iterator[Path]:
        yield from (provider.directory / FILE_NAME for provider in available.values())
        yield from files_read(options, models)

    progress = Progress(verbose=options.verbose)
    with tempfile.TemporaryDirectory(prefix="epforge-certify-") as folder:
        with host_flags.chosen_machine(options, progress) as machine:
            check_out(options.out, inputs())
            with redirect_stdout(sys.stderr):  # What a provider's sdk.py prints is not the result.
                find = _given_library if options.library else _built_library
                component, library, runtime = find(options, available, machine, progress)
            if runtime.kind == "none":
                raise HostError(
                    f"{component.name} has nothing to run on: {runtime.description}",
                    "Run `epforge doctor` to see what is missing.",
                )
            machine.send([library])
            machine.send(host_flags.model_files(options, *models))
            order = Order(
                component.provider,
                library,
                runtime,
                groups,
                options.smoke_timeout,
                None if options.no_bench else options.seconds,
                component.options,
                options.case,
                trials,
                options.minilm,
                options.sanitize,
                options.require_device,
            )
            identities = [own_identity(), machine.call(own_identity), _named_in(options.host)]
            report = machine.call(certify, order, Path(folder), progress, fills=Path(folder))
        return conclude(report, identities, Path(folder), options.out, inputs)


def _make_parser() -> arguments.Parser:
    parser = arguments.Parser("certify", __doc__)
    parser.add_argument(
        "--out",
        type=parse_path,
        required=True,
        metavar="FILE",
        help="the JSON report. The Markdown and any reproducers go beside it",
    )
    parser.add_argument(
        "--library",
        type=parse_path,
        metavar="FILE",
        help="a library that was built anywhere (default: that of the last build)",
    )
    parser.add_argument(
        "--groups",
        nargs="+",
        action="extend",
        metavar="GROUP",
        help="operators, or others, functions, graphs, quantized, invalid, concurrent, sizes, "
        "networks or none (default: all)",
    )
    parser.add_argument("--case", metavar="NAME", help="run only this case of the groups")
    parser.add_argument("--no-bench", action="store_true", help="leave out the benchmark")
    parser.add_argument(
        "--seconds", type=_seconds, default=3.0, help="for each latency (default: %(default)g)"
    )
    parser.add_argument(
        "--minilm",
        type=parse_path,
        metavar="FILE",
        help="also time the onnx/model.onnx of Xenova/all-MiniLM-L6-v2",
    )
    parser.add_argument(
        "--require-device", action="store_true", help="fail unless there is hardware to run on"
    )
    parser.add_argument(
        "--smoke-timeout",
        type=_timeout,
        default=600,
        metavar="SECONDS",
        help="the time limit of each case and each model (default: %(default)s)",
    )
    arguments.add_verbose_flag(parser)
    arguments.add_tree_flags(parser)
    arguments.add_source_flags(parser)
    host_flags.add_host_flags(parser)
    return parser


def _add_model_flags(parser: arguments.Parser) -> list[argparse.Action]:
    """Returns those that need --model."""
    group = parser.add_argument_group("your own models, as for `epforge smoke`")
    group.add_argument(
        "--model",
        type=parse_path,
        nargs="+",
        action="extend",
        default=[],
        metavar="FILE",
        help="also run these ONNX models",
    )
    model_flags.add_trial_flags(group)
    return group._group_actions[1:]


def _seconds(text: str) -> float:
    if not 0 < (seconds := arguments.tolerance(text)) <= MOST_SECONDS:
        raise argparse.ArgumentTypeError(f"{text!r} is not above 0 and at most {MOST_SECONDS}")
    return seconds


def _timeout(text: str) -> int:
    return min(arguments.count(text), 10**6)  # An alarm cannot be set for much later.


def _chosen_trials(options: argparse.Namespace, actions: list[argparse.Action]) -> list[Trial]:
    model_flags.check_trial_flags(options, actions)
    return [model_flags.chosen_trial(options, path) for path in options.model]


def _chosen_groups(words: Sequence[str] | None) -> list[str]:
    from epforge.conformance.groups import ALL_GROUPS

    known = {group.lower(): [group] for group in ALL_GROUPS} | {"all": [*ALL_GROUPS], "none": []}
    chosen = []
    for word in ["all"] if words is None else split_list(words) or [""]:
        if word not in known:
            raise UsageError(f"Unknown group {word!r}.", suggest(word, ALL_GROUPS, "groups"))
        chosen += known[word]
    return list(dict.fromkeys(chosen))


def _only(names: Sequence[str]) -> None:
    if len(names) != 1:
        raise UsageError(
            "A certification is of one provider.",
            f"Choose one of {', '.join(names)} with --providers.",
        )


def _built_library(
    options: argparse.Namespace, _: Mapping[str, Provider], machine: Machine, progress: Progress
) -> tuple[Component, Path, Runtime]:
    report = built.examine_built(
        arguments.chosen_tree(options),
        options.providers,
        options.provider_options,
        progress,
        require_device=options.require_device,
        machine=machine,
    )
    _only([outcome.component.name for outcome in report.outcomes])
    [outcome] = report.outcomes
    options.sanitize = report.sanitize
    return outcome.component, outcome.library, outcome.runtime


def _given_library(
    options: argparse.Namespace,
    available: Mapping[str, Provider],
    machine: Machine,
    progress: Progress,
) -> tuple[Component, Path, Runtime]:
    target, library = arguments.chosen_target(options), options.library.resolve()
    if target != machine.platform:
        raise UsageError(f"This machine is not {target}.", "Name one that is with --host.")
    providers = select(available, options.providers, target)
    _only([provider.name for provider in providers])
    [provider] = providers
    if provider.manifest.kind != "provider":
        raise UsageError(f"{provider.name} is no provider.", "`epforge smoke` runs its cases.")
    given = options.provider_options.get(provider.name, {})
    given = hosts.options_for(provider, given, machine, progress)
    component = find_component(provider, {provider.name: given}, options.require_device)
    # An emulator comes from a build: the library's own, if it still lies in one.
    tree = BuildTree.at(library.parent.parent)
    if options.build_dir or not tree.is_marked():
        tree = arguments.chosen_tree(options)
    required = options.require_device
    runtime = find_runtime(component, tree, target, require_device=required, machine=machine)
    return component, library, runtime


def _named_in(destination: str | None) -> Identity:
    user, _, host = (destination or "").removeprefix("ssh://").rpartition("@")
    return Identity((user,), (host, re.sub(r":\d+$", "", host)))
