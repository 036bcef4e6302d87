"""Runs the groups in child processes. After a kernel's fault, CUDA fails each call of a process."""

import faulthandler
import multiprocessing
from collections.abc import Iterator, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

from epforge.runtime.built import BuiltProvider
from epforge.smoke.plugin import load_plugin

from .checks import check_group


def check_groups(
    provider: BuiltProvider, groups: Sequence[str]
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each group with its result. A crash after the last one is the group "exit"."""
    context = multiprocessing.get_context("spawn")
    pending = list(groups)
    while pending:
        reader, writer = context.Pipe(duplex=False)
        child = context.Process(target=_check_until_failure, args=(provider, pending, writer))
        child.start()
        writer.close()
        failed = False
        with reader, suppress(EOFError):
            while True:
                result = reader.recv()
                failed = bool(result["failures"])
                yield pending.pop(0), result
        child.join()
        if not failed and (pending or child.exitcode):
            failures = {"process": f"it ended with status {child.exitcode}"}
            group = pending.pop(0) if pending else "exit"
            yield group, {"cases": 0, "accepted": 0, "failures": failures}


def _check_until_failure(provider: BuiltProvider, groups: list[str], results: Connection) -> None:
    faulthandler.enable()
    plugin = load_plugin(provider.library, provider.provider_name)
    for group in groups:
        result = check_group(plugin, group, provider.directory)
        results.send(result)
        if result["failures"]:
            return
