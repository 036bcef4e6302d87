"""Compares a provider with ORT's CPU provider. All that loads a library is in child processes."""

import os
import pickle
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import asdict, astuple, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from epforge.base.errors import CheckError, EpforgeError
from epforge.base.locations import PACKAGE
from epforge.base.progress import Progress
from epforge.bench.results import Race, Side, Startup, Task
from epforge.runtime.built import BuiltProvider
from epforge.verify.job import short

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


def measure(
    provider: BuiltProvider, workload: Workload, method: Method, progress: Progress
) -> list[dict[str, Any]]:
    """A row of the report for each number of threads. A wrong result gets no time."""
    # A quantised result's error varies with the input, so it takes several to judge.
    feeds = [workload.feeds(seed) for seed in range(8 if workload.original else 2)]
    rows = []
    for threads in method.threads:
        task = Task(
            provider.library.absolute(),
            provider.provider_name,
            method.options,
            workload.model.absolute(),
            workload.original and workload.original.absolute(),
            feeds,
            threads,
            method.seconds,
            method.rtol,
        )
        row = {"provider": provider.name, "model": workload.name, "title": workload.title}
        with progress.step(f"Measuring {workload.title} on {provider.name}, threads: {threads}"):
            try:
                figures = _figures(provider, task, method)
            except CheckError as error:
                figures = {"status": "failed", "message": f"{error.message}. {error.hint}".strip()}
            except EpforgeError as error:
                raise type(error)(f"{workload.title}: {error.message}", error.hint) from None
        rows.append(row | {"threads": threads, "ran_on": provider.runtime.kind} | figures)
    return rows


def _figures(provider: BuiltProvider, task: Task, method: Method) -> dict[str, Any]:
    race: Race = _in_child(provider, task, None, method)
    startups: dict[Side, list[Startup]] = {side: [] for side in SIDES}
    for number in range(method.rounds):
        for side in reversed(SIDES) if number % 2 else SIDES:
            brief = replace(task, feeds=task.feeds[:1])
            startups[side].append(_in_child(provider, brief, side, method))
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
    }


def _in_child(provider: BuiltProvider, task: Task, side: Side | None, method: Method) -> Any:
    search_path = [str(PACKAGE.parent), os.environ.get("PYTHONPATH", "")]
    environment = {
        **os.environ,
        **provider.runtime.environment,
        "OPENBLAS_NUM_THREADS": "1",  # NumPy's pool would spin too.
        "PYTHONPATH": os.pathsep.join(filter(None, search_path)),
    }
    with tempfile.TemporaryDirectory(prefix="epforge-bench-") as folder:
        exchange, log = Path(folder, "task"), Path(folder, "log")
        exchange.write_bytes(pickle.dumps((task, side)))
        try:
            with log.open("wb") as output:
                status = subprocess.run(
                    [sys.executable, "-P", "-m", "epforge.bench.child", exchange],
                    env=environment,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=subprocess.STDOUT,
                    timeout=method.timeout + method.seconds,
                ).returncode
        except subprocess.TimeoutExpired as late:
            raise CheckError(
                f"timed out after {late.timeout:g} s", "--smoke-timeout allows more."
            ) from None
        if status != 0 or not exchange.exists():
            ending = f"crashed ({signal.strsignal(-status)})" if status < 0 else "ended too soon"
            last_line = log.read_text(encoding="utf-8", errors="replace").strip().splitlines()[-1:]
            raise CheckError(short(": ".join([ending, *last_line])))
        result = pickle.loads(exchange.read_bytes())
    if isinstance(result, EpforgeError):
        raise result
    return result
