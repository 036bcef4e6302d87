"""Runs a group of the suite by its name: ONNX's cases and ours, or checks of another sort."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial

from epforge.base.errors import CheckError
from epforge.conformance.case import Case
from epforge.conformance.graphs import graph_cases
from epforge.conformance.invalid import MISUSES, check_misuse
from epforge.conformance.sizes import SIZES, check_size
from epforge.conformance.suite import GROUPS, Tally, cases_in, check_concurrent_runs, run_cases
from epforge.models import NAMES, generate
from epforge.smoke.plugin import Plugin, open_on_cpu
from epforge.verify.compare import NETWORK_TOLERANCE, network_error

#: What `epforge conformance` runs. A provider may refuse any of their nodes.
SUITE = (*GROUPS, "invalid", "concurrent")
#: In these, every node must run on the provider.
WHOLE_MODELS = ("sizes", "networks")

_CONCURRENT_CASES = 30


@dataclass(frozen=True)
class Selection:
    #: The name of the only case to run, which is also printed.
    case: str | None = None
    #: Whether to print each name before its case runs.
    verbose: bool = False

    def has(self, name: str) -> bool:
        chosen = self.case in (None, name)
        if chosen and self.verbose:
            print(name, flush=True)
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
            yield name, partial(check_size, name=name)
    else:
        for network, dtype in itertools.product(NAMES, ("float32", "float16")):
            if selection.has(name := f"{network}-{dtype}"):
                yield name, partial(check_network, name=network, dtype=dtype)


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
