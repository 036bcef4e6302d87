"""--changed-since, which narrows the selected providers to those that a change can affect."""

import argparse
import json
import sys
from collections.abc import Iterable, Mapping, Sequence

from epforge.build.providers import Provider, is_meant, select_for_targets
from epforge.build.report import SCHEMA
from epforge.cli import arguments


def add_flag(parser: arguments.Parser) -> None:
    parser.add_argument(
        "--changed-since",
        type=_revision,
        metavar="REV",
        help="only the providers, opt-in or not, that the changes since this commit can affect",
    )


def _revision(text: str) -> str:
    # An unset shell variable must not select everything, or nothing, in silence.
    if not text.strip():
        raise argparse.ArgumentTypeError("the revision is empty")
    return text.strip()


def candidates(options: argparse.Namespace) -> list[str] | None:
    """What --providers amounts to before the changes are looked at."""
    words: list[str] | None = options.providers
    return ["all"] if words is None and options.changed_since else words


def choose(
    options: argparse.Namespace, available: Mapping[str, Provider], among: Iterable[Provider]
) -> dict[str, str]:
    """The affected providers `among` those, each with its reason. Says what it found."""
    from epforge.build.changes import find_affected  # Only this flag needs it.

    inputs = [getattr(options, name, None) for name in ("ops_config", "ort_include")]
    reasons = find_affected(available, options.changed_since, filter(None, inputs))
    names = [each.name for each in among if options.providers or is_meant(each, available)]
    chosen = {name: reasons[name] for name in names if name in reasons}
    for name, reason in chosen.items():
        print(f"Selected {name}, because {reason}", file=sys.stderr)
    if not chosen:
        print(
            f"Nothing to do: no change since {options.changed_since} can affect "
            f"{', '.join(dict.fromkeys(names)) or 'a provider'}.",
            file=sys.stderr if getattr(options, "json", False) else sys.stdout,
        )
    return chosen


def narrow(
    options: argparse.Namespace, available: Mapping[str, Provider], targets: Sequence[str]
) -> bool:
    """Set `options.providers` by the flag. Returns whether there is anything to do."""
    if options.changed_since is None:
        return True
    builds = select_for_targets(available, candidates(options), targets)
    options.providers = list(choose(options, available, [provider for provider, _ in builds]))
    if not options.providers and getattr(options, "json", False):
        nothing = {"schema": SCHEMA, "status": "unchanged", "providers": {}, "artifacts": []}
        print(json.dumps(nothing, indent=2))
    return bool(options.providers)
