"""Run cases on a provider. It may refuse any node, but what it accepts must be right."""

import re
import threading
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from epforge.base.errors import CheckError
from epforge.conformance.case import Case, Run
from epforge.conformance.decoder_cases import decoder_cases
from epforge.conformance.graphs import GRAPHS, graph_cases
from epforge.conformance.hard_cases import hard_cases
from epforge.conformance.judge import Judge
from epforge.conformance.long_cases import long_cases
from epforge.conformance.onnx_cases import FUNCTIONS, onnx_cases
from epforge.conformance.operators import GENERATORS
from epforge.conformance.quantized import QUANTIZED, quantized_cases
from epforge.conformance.random_cases import random_cases
from epforge.conformance.scaled_cases import scaled_cases
from epforge.smoke.plugin import Plugin, Session, lacks_kernel, open_on_cpu

#: The group of ONNX's cases for all operators that have no generator.
OTHERS = "others"
GROUPS = (*sorted(GENERATORS), OTHERS, FUNCTIONS, GRAPHS, QUANTIZED)


@dataclass
class Tally:
    total: int = 0
    #: For each operator, the cases that the provider took and got right. In functions, graphs and
    #: quantised groups, each node that it took counts.
    accepted: Counter[str] = field(default_factory=Counter)
    #: What went wrong, by the name of the case.
    failures: dict[str, str] = field(default_factory=dict)

    @contextmanager
    def counting(self, name: str) -> Iterator[None]:
        """The block runs a case, which fails by raising."""
        self.total += 1
        try:
            yield
        except Exception as error:  # ORT's exceptions have no base class of their own.
            self.failures[name] = str(error)

    def describe(self, group: str) -> str:
        failures = (f"\n  FAILED {name}: {failure}" for name, failure in self.failures.items())
        return f"{group}: {self.total} cases, {self.accepted.total()} nodes accepted" + "".join(
            failures
        )


def group_of(operator: str) -> str:
    return operator if operator in GROUPS else OTHERS


def cases_in(group: str) -> Iterator[Case]:
    yield from (case for case in onnx_cases() if group_of(case.operator) == group)
    if group in GENERATORS:
        yield from random_cases(group)
        yield from hard_cases(group)
        yield from scaled_cases(group)
        yield from long_cases(group)
        yield from decoder_cases(group)
    if group == GRAPHS:
        yield from graph_cases()
    if group == QUANTIZED:
        yield from quantized_cases()


def run_cases(
    plugin: Plugin,
    cases: Iterable[Case],
    options: Mapping[str, str] | None = None,
    threads: int = 1,
) -> Tally:
    """With several `threads`, all of them run each case at once, in one session."""
    tally = Tally()
    for case in cases:
        with tally.counting(case.name):
            tally.accepted[case.operator] += _run_case(plugin, case, options, threads)
    return tally


def _run_case(plugin: Plugin, case: Case, options: Mapping[str, str] | None, threads: int) -> int:
    """Return how much of the case was accepted."""
    try:
        session = plugin.open(case.model, options=options, optimize=case.optimize, allow_cpu=True)
    except Exception as error:
        if lacks_kernel(error) or _cpu_rejects_alike(case, error):
            return 0
        raise
    nodes = session.placement.provider_nodes
    if not nodes:
        return 0
    judge = Judge(case, plugin.precision, nodes)
    try:
        if threads > 1:
            _check_at_once(session, judge, threads, rounds=2)
        else:
            _check_runs(session, judge, case.runs)
    except Exception as error:
        if case.optimize and _is_in_ort_fusion(error, case, plugin):
            return _run_case(plugin, replace(case, optimize=False), options, threads)
        # ORT's own nodes fail some of ONNX's cases, which then say nothing about the provider.
        if session.placement.cpu_nodes and _cpu_fails(case):
            return 0
        raise
    if case.operator in (FUNCTIONS, GRAPHS, QUANTIZED):
        return len(nodes)
    # When a function is refused, ORT offers its body instead. That does not count.
    return int(case.operator.rpartition(":")[2] in nodes)


def _is_in_ort_fusion(error: Exception, case: Case, plugin: Plugin) -> bool:
    """ORT fuses what a provider leaves, at times into a kernel that cannot run it."""
    failed = re.search(r"while running (\w+) node", str(error))
    if failed is None or failed[1].startswith(plugin.provider_name):
        return False
    return all(node.op_type != failed[1] for node in case.model.graph.node)


def _cpu_rejects_alike(case: Case, error: Exception) -> bool:
    """Some of ONNX's cases use what is newer than this ORT, so no provider ever sees them."""
    try:
        open_on_cpu(case.model, optimize=case.optimize)
    except Exception as cpu_error:
        return str(cpu_error) == str(error)
    return False


def _cpu_fails(case: Case) -> bool:
    try:
        session = open_on_cpu(case.model, optimize=case.optimize)
        _check_runs(session, Judge(case), case.runs)
    except Exception as error:
        return not lacks_kernel(error)
    return False


def _check_runs(session: Session, judge: Judge, runs: Iterable[Run]) -> None:
    for number, run in enumerate(runs):
        try:
            judge.check(run, session.run(run.feeds))
        except Exception as error:
            raise CheckError(f"run {number}: {error}") from error


def check_concurrent_runs(plugin: Plugin, case: Case, *, threads: int = 4, rounds: int = 3) -> int:
    """Run `case` from several threads at once, on a session that none of them has warmed up.

    Returns the number of nodes that ran on the provider.
    """
    session = plugin.open(case.model, optimize=case.optimize, allow_cpu=True)
    _check_at_once(session, Judge(case, plugin.precision), threads, rounds)
    return len(session.placement.provider_nodes)


def _check_at_once(session: Session, judge: Judge, threads: int, rounds: int) -> None:
    case = judge.case
    start = threading.Barrier(threads)

    def work(index: int) -> None:
        # Each thread starts at another run, so that different shapes and data overlap.
        first = index % len(case.runs)
        start.wait()
        runs = [*case.runs[first:], *case.runs[:first]] * rounds
        _check_runs(session, judge, runs)

    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(work, range(threads)))
