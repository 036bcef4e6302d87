"""Runs groups in child processes. After a kernel's fault, a driver may fail all of a process."""

import faulthandler
from collections.abc import Iterator, Sequence
from typing import Any

from epforge.base.child import Child
from epforge.base.errors import CheckError
from epforge.conformance import accepted
from epforge.conformance.groups import Selection, run_group
from epforge.conformance.suite import GROUPS, Tally
from epforge.runtime.built import BuiltProvider
from epforge.smoke.plugin import load_plugin

Result = dict[str, Any]


def check_groups(provider: BuiltProvider, groups: Sequence[str]) -> dict[str, Result]:
    """Each group's result, which is also printed. A crash after the last is the group "exit"."""
    results: dict[str, Result] = {}
    pending = list(groups)
    while pending:
        reply = Child(shows_output=True).call(_check_until_failure, provider, pending)
        for result in reply.answers:
            results[pending.pop(0)] = result
        if reply.error and not any(result["failures"] for result in reply.answers):
            ending = f"it ended with status {reply.status}" if reply.status else str(reply.error)
            group = pending.pop(0) if pending else "exit"
            results[group] = _shown(group, Tally(failures={"process": ending}))
    return results


def _check_until_failure(provider: BuiltProvider, groups: list[str]) -> Iterator[Result]:
    faulthandler.enable()
    plugin = load_plugin(provider.library, provider.provider_name)
    record = provider.directory / accepted.FILE_NAME
    for group in groups:
        tally = run_group(plugin, group, Selection())
        if not tally.failures and group in GROUPS:
            try:
                accepted.check_accepted(record, plugin.chip, group, tally.accepted)
            except CheckError as error:
                tally.failures["accepted count"] = error.message
        elif not tally.failures and not tally.accepted.total():
            tally.failures["accepted count"] = "nothing ran on the provider"
        yield _shown(group, tally)
        if tally.failures:
            return


def _shown(group: str, tally: Tally) -> Result:
    print(tally.describe(group), flush=True)
    return {"cases": tally.total, "accepted": tally.accepted.total(), "failures": tally.failures}
