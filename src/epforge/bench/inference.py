"""Compares a provider with ORT's CPU provider. All that loads a library is in child processes."""

import os
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import asdict, astuple, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from epforge.base.child import Child
from epforge.base.errors import CheckError, EpforgeError
from epforge.base.outputs import write_file
from epforge.base.progress import Progress
from epforge.base.resources import processor_name
from epforge.bench.results import Race, Side, Startup, Steps, Task, with_threads
from epforge.models.user.listing import described
from epforge.runtime.built import BuiltProvider

if TYPE_CHECKING:
    from epforge.base.arrays import Feeds

SIDES: tuple[Side, Side] = ("provider", "cpu")


@dataclass(frozen=True)
class Workload:
    name: str
    title: str
    model: Path
    original: Path | None
    feeds: Callable[[int], "Feeds"]
    #: For a decoder.
    steps: Steps | None = None
    first_seed: int = 0


@dataclass(frozen=True)
class Method:
    threads: Sequence[int]
    options: dict[str, str]
    #: For the latency of each model at each number of threads.
    seconds: float
    #: Start-ups on each side. With none, only latency is measured.
    rounds: int
    #: For each child process, besides `seconds`.
    timeout: float
    rtol: float | None = None
    openvino: bool = False
    per_node: bool = False


def describe_machine() -> dict[str, Any]:
    from epforge.smoke.plugin import ORT_VERSION  # Slow.

    cores = len(os.sched_getaffinity(0))
    return {"onnxruntime": ORT_VERSION, "processor": processor_name(), "cores": cores}


def measure(
    provider: BuiltProvider, workload: Workload, method: Method, progress: Progress
) -> list[dict[str, Any]]:
    """A row of the report for each number of threads. A wrong result gets no time."""
    # A quantised result's error varies with the input, so it takes several to judge.
    # One text already has many tokens.
    seeds = range(8 if workload.original and not workload.steps else 2)
    feeds = [workload.feeds(workload.first_seed + seed) for seed in seeds]
    # The last feeds are timed. A decoder's `tokens` say what it was fed.
    shapes = {} if workload.steps else {name: each.shape for name, each in feeds[-1].items()}
    rows = []
    for threads in method.threads:
        task = _task(provider, workload, method, feeds, threads)
        row: dict[str, Any] = {"provider": provider.name, "model": workload.name}
        row |= {"title": workload.title, "inputs": described(shapes)}
        with progress.step(f"Measuring {workload.title} on {provider.name}, threads: {threads}"):
            try:
                figures = _figures_there(provider, task, method)
            except CheckError as error:
                figures = {"status": "failed", "message": f"{error.message}. {error.hint}".strip()}
            except EpforgeError as error:
                raise type(error)(f"{workload.title}: {error.message}", error.hint) from None
        rows.append(row | {"threads": threads, "ran_on": provider.runtime.kind} | figures)
    return rows


def costliest_kernels(
    provider: BuiltProvider, workload: Workload, method: Method
) -> dict[str, Any]:
    """On this machine, and with the first of the numbers of threads."""
    task = _task(
        provider, workload, method, [workload.feeds(workload.first_seed)], method.threads[0]
    )
    try:
        return dict(_in_child(provider, method, "kernels", task))
    except (EpforgeError, OSError) as error:
        return {"status": "failed", "message": str(error)}


def _task(
    provider: BuiltProvider, workload: Workload, method: Method, feeds: list["Feeds"], threads: int
) -> Task:
    return Task(
        provider.library.absolute(),
        provider.provider_name,
        method.options,
        workload.model.absolute(),
        workload.original and workload.original.absolute(),
        feeds,
        threads,
        method.seconds,
        method.rtol,
        workload.steps,
        method.openvino,
        provider.runtime.kind == "hardware",
    )


def _figures_there(provider: BuiltProvider, task: Task, method: Method) -> dict[str, Any]:
    """Another machine cannot write the option's `report_file` itself."""
    machine, report = provider.machine, with_threads(task.options, task.threads).get("report_file")
    if not (machine.destination and report):
        return machine.call(_figures, provider, task, method)
    with tempfile.TemporaryDirectory(prefix="epforge-") as folder:
        draft = Path(folder, "report.json")
        figures = machine.call(
            _figures_reporting, provider, task, method, draft, fills=draft.parent
        )
        write_file(Path(report), draft.read_text(encoding="utf-8", errors="replace"))
    return figures


def _figures_reporting(
    provider: BuiltProvider, task: Task, method: Method, report: Path
) -> dict[str, Any]:
    options = task.options | {"report_file": str(report)}
    return _figures(provider, replace(task, options=options), method)


def _figures(provider: BuiltProvider, task: Task, method: Method) -> dict[str, Any]:
    race: Race = _in_child(provider, method, "race", task)
    startups: dict[Side, list[Startup]] = {side: [] for side in SIDES}
    # A decoder starts with its prompt.
    is_decoding = task.steps is not None and task.steps.phase == "decoding"
    for number in range(0 if is_decoding else method.rounds):
        for side in reversed(SIDES) if number % 2 else SIDES:
            brief = replace(task, feeds=task.feeds[:1])
            startups[side].append(_in_child(provider, method, "start_up", brief, side))
    best = {
        side: asdict(Startup(*map(min, zip(*map(astuple, each), strict=True))))
        for side, each in startups.items()
        if each
    }
    on_hardware = provider.runtime.kind == "hardware"
    return {
        "status": "passed",
        "device": race.device,
        "provider_nodes": race.provider_nodes,
        "cpu_nodes": race.cpu_nodes,
        "accuracy": asdict(race.accuracy),
        "speedup": race.cpu.best_seconds / race.provider.best_seconds if on_hardware else None,
        "latency": {"provider": asdict(race.provider), "cpu": asdict(race.cpu)},
        "startup": best or None,
        "openvino": _peer_figures(race, on_hardware),
        "per_node": _in_child(provider, method, "per_node", task) if method.per_node else None,
        "tokens": task.steps and _token_figures(task.steps, race, on_hardware),
    }


def _peer_figures(race: Race, on_hardware: bool) -> dict[str, Any] | None:
    if race.openvino is None:
        return None
    latency = race.openvino.latency if on_hardware else None
    speedup = latency and latency.best_seconds / race.provider.best_seconds
    return asdict(race.openvino) | {"speedup": speedup}


def _token_figures(steps: Steps, race: Race, on_hardware: bool) -> dict[str, Any]:
    peer = race.openvino and race.openvino.latency
    sides = {"provider": race.provider, "cpu": race.cpu, "openvino": peer}
    rates = {side: steps.new / each.best_seconds for side, each in sides.items() if each}
    bandwidth = None
    if on_hardware and race.memory_bytes_per_second:
        bandwidth = {
            "weight_bytes": steps.weight_bytes,
            "weight_bytes_per_second": steps.weight_bytes * rates["provider"],
            "memory_bytes_per_second": race.memory_bytes_per_second,
        }
    return {
        "phase": steps.phase,
        "cached": steps.cached,
        "new": steps.new,
        "shared_cache": steps.layout.can_share,
        "per_second": rates,
        "bandwidth": bandwidth,
    }


def _in_child(provider: BuiltProvider, method: Method, function: str, *arguments: object) -> Any:
    environment = provider.environment | {"OPENBLAS_NUM_THREADS": "1"}  # NumPy's pool would spin.
    child = Child(environment, method.timeout + method.seconds)
    reply = child.call(f"epforge.bench.child:{function}", *arguments)
    if reply.status is None:
        raise CheckError(str(reply.error), "--smoke-timeout allows more.")
    return reply.result()
