"""The parser and the flags that several commands share."""

import argparse
import math
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

from epforge.base.errors import UsageError
from epforge.base.locations import expand_home, host_platform, parse_path
from epforge.base.targets import TARGETS, parse_target
from epforge.base.text import did_you_mean, suggest
from epforge.build.ops.reduction import Reduction, read_reduction
from epforge.build.providers import Provider, discover, load_sdk
from epforge.build.tree import CONFIGS, BuildTree, default_folder
from epforge.fetch.bundle import open_bundle
from epforge.fetch.downloads import DEFAULT_CHANNEL
from epforge.fetch.sources import Sources
from epforge.runtime.sanitizers import parse_sanitizers


class Parser(argparse.ArgumentParser):
    """Raises UsageError. Takes no abbreviations, which a later flag could make ambiguous."""

    def __init__(self, command: str = "", description: str | None = None) -> None:
        super().__init__(f"epforge {command}".strip(), description=description, allow_abbrev=False)

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}.", f"See `{self.prog} --help`.")

    def parse(self, argv: Sequence[str]) -> argparse.Namespace:
        options, unknown = self.parse_known_args(argv)
        if unknown:
            flags = [flag for action in self._actions for flag in action.option_strings]
            nearest = did_you_mean(unknown[0].partition("=")[0], flags)
            raise UsageError(
                f"Unknown argument {unknown[0]!r}.", f"{nearest} See `{self.prog} --help`.".lstrip()
            )
        return options


def count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1 up")
    return int(text)


def tolerance(text: str) -> float:
    try:
        if 0 <= float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a number from 0 up, such as 1e-3")


def _config(text: str) -> str:
    for config in CONFIGS:
        if config.lower() == text.lower():
            return config
    raise UsageError(f"Unknown configuration {text!r}.", suggest(text, CONFIGS, "configurations"))


def add_selection_flags(parser: Parser) -> None:
    parser.add_argument(
        "--providers",
        nargs="+",
        action="extend",
        metavar="NAME",
        help="names, separated by commas or spaces, or all (default: all but the opt-in ones, "
        "which include epforge's where ./providers has your own)",
    )
    parser.add_argument(
        "--provider-path",
        type=parse_path,
        action="append",
        default=[],
        metavar="DIR",
        help="a provider's folder, or a folder of providers (can be repeated)",
    )


def add_provider_flags(parser: Parser, argv: Sequence[str]) -> dict[str, Provider]:
    """Add the flags that select providers, and each provider's own. Returns all providers.

    The option `provider_options` will hold, by provider, those of its flags that were given.
    """
    add_selection_flags(parser)
    # Which flags exist depends on --provider-path, so that is read first.
    words = [word for word in argv if word not in ("-h", "--help")]
    providers = discover(parser.parse_known_args(words)[0].provider_path)
    actions = {name: _add_sdk_flags(parser, provider) for name, provider in providers.items()}
    given = {name: _given(parser, own, words) for name, own in actions.items()}
    parser.set_defaults(provider_options=given)
    return providers


def _add_sdk_flags(parser: Parser, provider: Provider) -> list[argparse.Action]:
    known = len(parser._actions)
    try:
        load_sdk(provider).add_arguments(parser)
    except argparse.ArgumentError as error:
        raise UsageError(
            f"The provider {provider.name} adds a flag that is taken: {error}.",
            "Start the provider's flags with its name.",
        ) from error
    return parser._actions[known:]


def _given(parser: Parser, actions: list[argparse.Action], words: list[str]) -> dict[str, Any]:
    """The values that `words` has for `actions`, with paths that hold in any current folder."""
    # argparse fills in no default where there already is a value.
    values = argparse.Namespace(**{action.dest: None for action in actions})
    parser.parse_known_args(words, values)
    given = {}
    for action in actions:
        value = getattr(values, action.dest)
        if value and isinstance(value, str | Path) and action.metavar in ("DIR", "FILE"):
            value = str(expand_home(value).absolute())
        if value is not None:
            given[action.dest] = value
    return given


def add_tree_flags(parser: Parser) -> None:
    parser.add_argument(
        "--build-dir",
        type=parse_path,
        metavar="DIR",
        help="the build tree (default: build/TARGET-CONFIG, followed by any sanitizers)",
    )
    parser.add_argument(
        "--target",
        type=parse_target,
        help=f"{', '.join(TARGETS)} (default: this host)",
    )
    parser.add_argument(
        "--config", type=_config, default=CONFIGS[0], help=f"{', '.join(CONFIGS)} (default: first)"
    )
    parser.add_argument(
        "--sanitize",
        type=parse_sanitizers,
        default="",
        metavar="LIST",
        help="address, undefined or thread, separated by commas",
    )


def chosen_target(options: argparse.Namespace) -> str:
    return options.target or host_platform()


def chosen_tree(options: argparse.Namespace) -> BuildTree:
    default = default_folder(chosen_target(options), options.config, options.sanitize)
    return BuildTree.at(options.build_dir or default)


def add_targets_flag(parser: Parser, meaning: str, targets: Sequence[str] = TARGETS) -> None:
    parser.add_argument(
        "--target",
        nargs="+",
        action="extend",
        help=f"{meaning}: {', '.join(targets)} (default: this host)",
    )


def add_onnxifi_flag(parser: Parser) -> None:
    parser.add_argument(
        "--onnxifi", action="store_true", help="also make an ONNXIFI backend of each provider"
    )


def add_jobs_flag(parser: Parser) -> None:
    parser.add_argument(
        "-j",
        "--jobs",
        type=count,
        metavar="N",
        help="compilers to run at once (default: what the cores and the memory allow)",
    )


def add_reduction_flag(parser: Parser) -> None:
    parser.add_argument(
        "--ops-config",
        type=parse_path,
        metavar="FILE",
        help="compile only the operators and types of this required_operators.config",
    )
    parser.set_defaults(ops_types=True)


def chosen_reduction(options: argparse.Namespace) -> Reduction | None:
    if options.ops_config is None:
        return None
    reduction = read_reduction(options.ops_config, with_types=options.ops_types)
    for warning in reduction.warnings:
        print(f"epforge: warning: {warning}", file=sys.stderr)
    return reduction


def add_channel_flag(parser: Parser) -> None:
    parser.add_argument(
        "--conda-channel",
        type=lambda text: text.strip() or DEFAULT_CHANNEL,
        default=DEFAULT_CHANNEL,
        metavar="MIRROR",
        help="the URL or folder of a mirror of conda-forge",
    )


def add_source_flags(parser: Parser) -> None:
    add_channel_flag(parser)
    parser.add_argument(
        "--offline",
        type=parse_path,
        metavar="BUNDLE",
        help="take everything from this folder, which `epforge fetch` wrote",
    )


def chosen_sources(options: argparse.Namespace) -> Sources:
    return Sources(options.conda_channel, options.offline and open_bundle(options.offline))


def add_smoke_flags(parser: Parser) -> None:
    parser.add_argument(
        "--require-device", action="store_true", help="fail unless there is hardware to run on"
    )
    parser.add_argument(
        "--smoke-timeout",
        type=count,
        default=300,
        metavar="SECONDS",
        help="the time limit of each provider's smoke test (default: %(default)s)",
    )
    add_verbose_flag(parser)


def add_verbose_flag(parser: Parser) -> None:
    parser.add_argument("--verbose", action="store_true", help="show all that goes into the log")


def add_json_flag(parser: Parser) -> None:
    parser.add_argument("--json", action="store_true", help="print the result alone, as JSON")
