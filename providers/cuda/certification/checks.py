"""The conformance suite, and what pytest adds to it, without pytest."""

import functools
import itertools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from epforge.base.errors import CheckError
from epforge.conformance import accepted
from epforge.conformance.graphs import graph_cases
from epforge.conformance.invalid import MISUSES, check_misuse
from epforge.conformance.suite import cases_in, check_concurrent_runs, run_cases
from epforge.models import NAMES, generate
from epforge.smoke.plugin import Plugin, open_on_cpu
from epforge.verify.compare import NETWORK_TOLERANCE, network_error

from .sizes import SIZES, check_size

#: Each has a name, and gives how much of it the provider accepted.
Checks = Iterator[tuple[str, Callable[[Plugin], int]]]

_CONCURRENT_CASES = 30


def check_network(plugin: Plugin, name: str, dtype: str) -> int:
    network = generate(name, dtype)
    session, cpu = plugin.open(network.model), open_on_cpu(network.model)
    allowed = NETWORK_TOLERANCE["fp16" if dtype == "float16" else "fp32"]
    # The last two replay graphs, on new data.
    for seed, (batch, length) in enumerate([(2, 5), (1, 9), (2, 5), (1, 9)]):
        feeds = network.feeds(batch=batch, length=length, seed=seed)
        if not (error := network_error(session.run(feeds), cpu.run(feeds))) <= allowed:
            raise CheckError(f"run {seed} is off by {error:.2g}, where {allowed:g} is allowed")
    return 1


def _networks() -> Checks:
    for name, dtype in itertools.product(NAMES, ("float32", "float16")):
        yield f"{name}-{dtype}", functools.partial(check_network, name=name, dtype=dtype)


def _invalid() -> Checks:
    for number, misuse in enumerate(MISUSES):
        yield f"{misuse.operator}-{number}", functools.partial(check_misuse, misuse=misuse)


def _concurrent() -> Checks:
    for case in itertools.islice(graph_cases(), _CONCURRENT_CASES):
        yield case.name, functools.partial(check_concurrent_runs, case=case)


def _sizes() -> Checks:
    for name in SIZES:
        yield name, functools.partial(check_size, name=name)


EXTRA_GROUPS = {
    "sizes": _sizes,
    "networks": _networks,
    "invalid": _invalid,
    "concurrent": _concurrent,
}


def check_group(plugin: Plugin, group: str, directory: Path) -> dict[str, Any]:
    if group in EXTRA_GROUPS:
        return _run_checks(plugin, EXTRA_GROUPS[group]())
    tally = run_cases(plugin, cases_in(group))
    if not tally.failures:
        try:
            record = directory / accepted.FILE_NAME
            accepted.check_accepted(record, plugin.chip, group, tally.accepted)
        except CheckError as error:
            tally.failures["accepted count"] = error.message
    return {"cases": tally.total, "accepted": tally.accepted.total(), "failures": tally.failures}


def _run_checks(plugin: Plugin, checks: Checks) -> dict[str, Any]:
    cases, taken, failures = 0, 0, {}
    for name, check in checks:
        cases += 1
        try:
            taken += check(plugin)
        except Exception as error:  # ORT's exceptions have no base class of their own.
            failures[name] = str(error)
    if not taken and not failures:
        failures["accepted count"] = "nothing ran on the provider"
    return {"cases": cases, "accepted": taken, "failures": failures}
