"""The process in which `epforge conformance` loads one provider, and runs cases on it."""

import argparse
from collections.abc import Sequence

from epforge.base.errors import CheckError, UsageError
from epforge.base.text import split_list, suggest
from epforge.conformance import accepted
from epforge.conformance.groups import SUITE, Selection, run_group
from epforge.conformance.suite import GROUPS
from epforge.runtime.built import BuiltProvider
from epforge.smoke.plugin import load_plugin


def _groups(words: Sequence[str]) -> list[str]:
    known = {group.lower(): group for group in SUITE}
    for word in words:
        if word not in known:
            raise UsageError(f"Unknown group {word!r}.", suggest(word, known.values(), "groups"))
    return [known[word] for word in words or known]


def run_suite(built: BuiltProvider, options: argparse.Namespace) -> None:
    """`options` has the command's flags."""
    groups = _groups(split_list(options.groups))
    plugin = load_plugin(built.library, built.provider_name)
    print(f"{built.name} on {plugin.chip} ({built.runtime.kind})", flush=True)

    problems = total = 0
    for group in groups:
        tally = run_group(plugin, group, Selection(options.case, options.verbose), options.threads)
        total += tally.total
        if tally.accepted.total() or tally.failures or (options.groups and tally.total):
            print(tally.describe(group), flush=True)
        problems += len(tally.failures)
        if options.case or tally.failures or group not in GROUPS:
            continue
        settle = accepted.record_accepted if options.record else accepted.check_accepted
        try:
            settle(built.directory / accepted.FILE_NAME, plugin.chip, group, tally.accepted)
        except CheckError as error:
            print(f"  FAILED {error.message} {error.hint}", flush=True)
            problems += 1
    if not total:
        raise UsageError(f"No case is named {options.case!r}.", "--verbose lists the names.")
    if problems:
        raise CheckError(
            f"{built.name} failed {problems} checks of the conformance suite.",
            "To see one case, add: --groups GROUP --case NAME",
        )
    print(f"{built.name} passed {total} cases")
