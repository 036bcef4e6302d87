"""Runs groups in child processes. After a kernel's fault, a driver may fail all of a process."""

import faulthandler
import signal
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from epforge.base.child import Child, Reply
from epforge.base.errors import CheckError
from epforge.conformance import accepted
from epforge.conformance.groups import Selection, run_group
from epforge.conformance.reach import is_reduced, operators_of
from epforge.conformance.suite import GROUPS, Tally
from epforge.runtime.built import BuiltProvider
from epforge.smoke.plugin import Plugin, load_plugin

Result = dict[str, Any]

#: Among a group's failures, these two are not the names of cases.
PROCESS, COUNT = "process", "accepted count"
#: Stands for a group, when the process crashes after the last.
EXIT = "exit"


@dataclass(frozen=True)
class Checklist:
    groups: Sequence[str]
    #: For each case.
    timeout: int
    #: The name of the only case to run.
    case: str | None = None


def check_groups(provider: BuiltProvider, checklist: Checklist) -> dict[str, Result]:
    """Each group's result, which is also printed. One that crashed names its `last_case`."""
    results: dict[str, Result] = {}
    pending = list(checklist.groups)
    child = Child(provider.environment, shows_output=True)
    with tempfile.TemporaryDirectory(prefix="epforge-") as folder:
        trace = Path(folder, "case")
        while pending:
            trace.write_bytes(b"")
            reply = child.call(_check_until_failure, provider, checklist, pending, trace)
            if isinstance(reply.error, OSError):
                raise reply.error
            for result in reply.answers:
                results[pending.pop(0)] = result
            if reply.error and not any(result["failures"] for result in reply.answers):
                group = pending.pop(0) if pending else EXIT
                tally = Tally(failures={PROCESS: _describe_ending(reply, checklist)})
                last_case = trace.read_text(encoding="utf-8") or None
                results[group] = _shown(group, tally) | {"last_case": last_case}
    return results


def _describe_ending(reply: Reply, checklist: Checklist) -> str:
    if reply.status == -signal.SIGALRM:
        return f"it timed out after {checklist.timeout} s"
    return f"it ended with status {reply.status}" if reply.status else str(reply.error)


def _check_until_failure(
    provider: BuiltProvider, checklist: Checklist, groups: list[str], trace: Path
) -> Iterator[Result]:
    def begin(case: str) -> None:
        trace.write_text(case, encoding="utf-8")
        # With no handler, the kernel ends the process even while it hangs in a driver.
        signal.alarm(checklist.timeout)

    faulthandler.enable()
    begin("")
    plugin = load_plugin(provider.library, provider.provider_name)
    for group in groups:
        tally = run_group(plugin, group, Selection(checklist.case, on_case=begin))
        begin("")
        if not tally.failures and not checklist.case:
            try:
                _check_count(provider, plugin, group, tally)
            except CheckError as error:
                tally.failures[COUNT] = error.message
        yield _shown(group, tally)
        if tally.failures:
            return


def _check_count(provider: BuiltProvider, plugin: Plugin, group: str, tally: Tally) -> None:
    if is_reduced(plugin):  # The counts are those of a full build.
        return
    if group in GROUPS:
        record = provider.directory / accepted.FILE_NAME
        accepted.check_accepted(record, plugin.chip, group, tally.accepted)
    # The other groups have no recorded counts, but each has an Add that any provider can take.
    elif not tally.accepted.total() and "Add" in operators_of(plugin):
        raise CheckError("nothing ran on the provider")


def _shown(group: str, tally: Tally) -> Result:
    print(tally.describe(group), flush=True)
    return {"cases": tally.total, "accepted": tally.accepted.total(), "failures": tally.failures}
