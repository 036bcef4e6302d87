"""The process in which `epforge conformance` loads one provider, and runs cases on it."""

import argparse
import itertools
import json
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from epforge.base.errors import CheckError, UsageError
from epforge.base.text import suggest
from epforge.cli.main import run_guarded
from epforge.conformance import accepted
from epforge.conformance.case import Case
from epforge.conformance.graphs import graph_cases
from epforge.conformance.invalid import MISUSES, check_misuse
from epforge.conformance.suite import GROUPS, Tally, cases_in, check_concurrent_runs, run_cases
from epforge.runtime.built import read_built_providers
from epforge.smoke.plugin import Plugin, load_plugin

_INVALID = "invalid"
_CONCURRENT = "concurrent"
_CONCURRENT_CASES = 30


def _groups(words: Sequence[str]) -> list[str]:
    known = {group.lower(): group for group in (*GROUPS, _INVALID, _CONCURRENT)}
    for word in words:
        if word not in known:
            raise UsageError(f"Unknown group {word!r}.", suggest(word, known.values(), "groups"))
    return [known[word] for word in words or known]


def _is_chosen(name: str, options: argparse.Namespace) -> bool:
    chosen = options.case in (None, name)
    if chosen and options.verbose:
        print(name, flush=True)
    return chosen


def _selected(cases: Iterator[Case], options: argparse.Namespace) -> Iterator[Case]:
    for case in cases:
        if _is_chosen(case.name, options):
            if options.case:
                print(case.describe(), flush=True)
            yield case


def _run_group(plugin: Plugin, group: str, options: argparse.Namespace) -> Tally:
    if group in GROUPS:
        return run_cases(plugin, _selected(cases_in(group), options), threads=options.threads)
    tally = Tally()
    if group == _INVALID:
        for misuse in MISUSES:
            if _is_chosen(name := f"{_INVALID}-{misuse.operator}", options):
                with tally.counting(name):
                    tally.accepted[group] += check_misuse(plugin, misuse)
    else:
        for case in _selected(itertools.islice(graph_cases(), _CONCURRENT_CASES), options):
            with tally.counting(case.name):
                tally.accepted[group] += check_concurrent_runs(plugin, case)
    return tally


def main(argv: Sequence[str]) -> int:
    options = argparse.Namespace(**json.loads(argv[0]))
    groups = _groups(options.groups)
    built = read_built_providers(Path(options.build_dir))[options.provider]
    plugin = load_plugin(built.library, built.provider_name)
    print(f"{built.name} on {plugin.chip} ({built.runtime.kind})", flush=True)

    problems = total = 0
    for group in groups:
        tally = _run_group(plugin, group, options)
        total += tally.total
        nodes = tally.accepted.total()
        if nodes or tally.failures or (options.groups and tally.total):
            print(f"{group}: {tally.total} cases, {nodes} nodes accepted", flush=True)
        for name, failure in tally.failures.items():
            print(f"  FAILED {name}: {failure}", flush=True)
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
    return 0


if __name__ == "__main__":
    sys.exit(run_guarded(main, sys.argv[1:]))
