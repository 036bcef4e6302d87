"""Runs a group of the suite by its name: ONNX's cases and ours, or checks of another sort."""

import itertools
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import partial

from epforge.base.errors import CheckError
from epforge.conformance.case import Case, Run
from epforge.conformance.graphs import graph_cases
from epforge.conformance.invalid import MISUSES, check_misuse, misuse_case
from epforge.conformance.reach import open_whole
from epforge.conformance.sizes import SIZES, check_size, size_case
from epforge.conformance.suite import GROUPS, Tally, cases_in, check_concurrent_runs, run_cases
from epforge.models import NAMES, generate
from epforge.smoke.plugin import Plugin, open_on_cpu
from epforge.verify.compare import NETWORK_TOLERANCE, network_error

#: What `epforge conformance` runs. A provider may refuse any of their nodes.
SUITE = (*GROUPS, "invalid", "concurrent")
#: In these, every node must run on the provider, if it has all of the model's operators.
WHOLE_MODELS = ("sizes", "networks")
ALL_GROUPS = (*SUITE, *WHOLE_MODELS)

_CONCURRENT_CASES = 30
_NETWORKS = {f"{n}-{dtype}": (n, dtype) for n in NAMES for dtype in ("float32", "float16")}


@dataclass(frozen=True)
class Selection:
    #: The name of the only case to run, which is also printed.
    case: str | None = None
    #: Whether to print each name before its case runs.
    verbose: bool = False
    #: Is told each name before its case runs.
    on_case: Callable[[str], None] = lambda name: None

    def has(self, name: str) -> bool:
        chosen = self.case in (None, name)
        if chosen and self.verbose:
            print(name, flush=True)
        self.on_case(name if chosen else "")
        return chosen

    def among(self, cases: Iterable[Case]) -> Iterator[Case]:
        for case in cases:
            if self.has(case.name):
                if self.case:
                    print(case.describe(), flush=True)
                yield case


def run_group(plugin: Plugin, group: str, selection: Selection, threads: int = 1) -> Tally:
    if group in GROUPS:
        return run_cases(plugin, selection.among(cases_in(group)), threads=threads)
    tally = Tally()
    for name, check in _checks(group, selection):
        with tally.counting(name):
            tally.accepted[group] += check(plugin)
    return tally


def _checks(group: str, selection: Selection) -> Iterator[tuple[str, Callable[[Plugin], int]]]:
    """Each has a name, and gives how much of it the provider accepted."""
    if group == "invalid":
        for misuse in MISUSES:
            if selection.has(name := f"invalid-{misuse.operator}"):
                yield name, partial(check_misuse, misuse=misuse)
    elif group == "concurrent":
        for case in selection.among(itertools.islice(graph_cases(), _CONCURRENT_CASES)):
            yield case.name, partial(check_concurrent_runs, case=case)
    elif group == "sizes":
        for name in filter(selection.has, SIZES):
            yield name, partial(check_size, name=name, within_reach=True)
    else:
        for name in filter(selection.has, _NETWORKS):
            network, dtype = _NETWORKS[name]
            yield name, partial(check_network, name=network, dtype=dtype, within_reach=True)


def cases_named(group: str, names: Collection[str]) -> Iterator[Case]:
    """The models and inputs of some of a group's checks, made anew."""
    cases: Iterable[Case]
    if group in GROUPS:
        cases = cases_in(group)
    elif group == "invalid":
        cases = map(misuse_case, MISUSES)
    elif group == "concurrent":
        cases = itertools.islice(graph_cases(), _CONCURRENT_CASES)
    elif group == "sizes":
        cases = (size_case(name) for name in SIZES if name in names)
    else:
        cases = (_network_case(*_NETWORKS[name]) for name in _NETWORKS if name in names)
    return (case for case in cases if case.name in names)


def _network_case(name: str, dtype: str) -> Case:
    network = generate(name, dtype)
    # The last two replay graphs, on new data.
    runs = [
        Run(network.feeds(batch=batch, length=length, seed=seed))
        for seed, (batch, length) in enumerate([(2, 5), (1, 9), (2, 5), (1, 9)])
    ]
    return Case(f"{name}-{dtype}", "", network.model, runs, optimize=True)


def check_network(plugin: Plugin, name: str, dtype: str, *, within_reach: bool = False) -> int:
    case = _network_case(name, dtype)
    session, cpu = open_whole(plugin, case, within_reach=within_reach), open_on_cpu(case.model)
    if not session.placement.partitions:
        return 0
    allowed = NETWORK_TOLERANCE["fp16" if dtype == "float16" else plugin.precision]
    for seed, run in enumerate(case.runs):
        if not (error := network_error(session.run(run.feeds), cpu.run(run.feeds))) <= allowed:
            raise CheckError(f"run {seed} is off by {error:.2g}, where {allowed:g} is allowed")
    return 1
