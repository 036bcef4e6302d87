"""The process that loads a provider for `bench`. Each start-up is measured in a fresh one."""

import functools
import re
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from epforge.base.arrays import Array
from epforge.base.child import announce
from epforge.base.errors import CheckError, EpforgeError, UsageError
from epforge.base.text import short
from epforge.bench.bandwidth import read_bandwidth
from epforge.bench.inputs import read_model
from epforge.bench.openvino_peer import OpenVinoSession, import_openvino
from epforge.bench.per_node import profile, profile_kernels
from epforge.bench.results import Accuracy, Latency, Peer, Race, Side, Startup, Task, with_threads
from epforge.bench.runners import Runner, make_runner
from epforge.models.decoder_layout import find_layout
from epforge.smoke.plugin import Plugin, Session, create_environment, load_plugin, open_on_cpu
from epforge.verify.compare import (
    LOWER_PRECISION,
    NETWORK_TOLERANCE,
    check_form,
    network_error,
    relative_error,
)

#: Two correct quantised results differ by their rounding, so their errors differ a little too.
QUANTISED_MARGIN = 1.1
NOTHING_TAKEN = "no node ran on the provider"

_TURN_SECONDS = 0.15
_FEWEST_TURNS = 4
#: OpenVINO's messages start with a chain of places in its source.
_SOURCE = re.compile(r"(?:Exception from|Check '.*' failed at) \S+:\d+:")


def open_session(task: Task, plugin: Plugin | None, model: Path) -> Session:
    """On the provider, or else on ORT's CPU provider, with all of ORT's optimisations."""
    if plugin is None:
        return open_on_cpu(model, optimize=True, timed_threads=task.threads)
    options = with_threads(task.options, task.threads)
    return plugin.open(model, options=options, allow_cpu=True, timed_threads=task.threads)


def race(task: Task) -> Race:
    plugin = load_plugin(task.library, task.provider_name)
    announce("running the model")
    truth = _truth(task, task.original) if task.original else None
    try:
        cpu = make_runner(task, open_session(task, None, task.model))
        expected = [cpu.result(feeds) for feeds in task.feeds]
    except Exception as error:  # ORT's exceptions have no base class of their own.
        raise UsageError(short(f"ORT's CPU provider cannot run it: {error}")) from None
    try:
        session = open_session(task, plugin, task.model)
    except Exception as error:
        open_session(replace(task, options={}), plugin, task.model)
        raise UsageError(short(f"--option was refused: {error}")) from None

    if not (placement := session.placement).partitions:
        raise CheckError(NOTHING_TAKEN)
    ours = make_runner(task, session, plugin)
    judge = functools.partial(_judge, task, expected, truth)
    precision = plugin.precision_with(task.options)
    accuracy = judge(ours, precision)
    if task.on_hardware and plugin.has_own_memory:
        # A device's provider may tune itself in its second run, and replay a capture from its
        # third. Those later runs are the ones to time, so they are judged too.
        accuracy = judge(ours, precision)

    peer, peers = _open_peer(task, judge) if task.openvino else (None, [])
    runs = [each.repeat for each in (ours, cpu, *peers)]
    provider, baseline, *others = take_turns(runs, task.seconds)
    is_decoding = task.steps is not None and task.steps.phase == "decoding"
    return Race(
        plugin.chip,
        len(placement.provider_nodes),
        len(placement.cpu_nodes),
        accuracy,
        provider,
        baseline,
        replace(peer, latency=others[0]) if peer and others else peer,
        read_bandwidth(task.threads) if is_decoding and not plugin.has_own_memory else None,
    )


def _truth(task: Task, original: Path) -> list[list[Array]]:
    if task.steps:
        # It may come from another exporter, and so take other inputs.
        if not (layout := find_layout(read_model(original))):
            raise UsageError(f"{original} is not a decoder.", "Give --original the float model.")
        task = replace(task, steps=replace(task.steps, layout=layout))
    try:
        runner = make_runner(task, open_session(task, None, original))
        return [runner.result(feeds) for feeds in task.feeds]
    except Exception as error:
        raise UsageError(short(f"ORT's CPU provider cannot run --original: {error}")) from None


def _open_peer(task: Task, judge: Callable[[Runner, str], Accuracy]) -> tuple[Peer, list[Runner]]:
    """A peer that cannot run the model, or is wrong, gets no time and fails nothing."""
    version = ""
    try:
        version = import_openvino().get_version()
        session = Session(OpenVinoSession(task.model, task.threads), None)
        runner = make_runner(task, session, share=False)
        return Peer(version, accuracy=judge(runner, "fp32")), [runner]
    except Exception as error:
        words = error.message if isinstance(error, EpforgeError) else _SOURCE.sub("", str(error))
        return Peer(version, message=short(" ".join(words.split()))), []


def _judge(
    task: Task,
    expected: list[list[Array]],
    truth: list[list[Array]] | None,
    runner: Runner,
    precision: str,
) -> Accuracy:
    # A peer writes later outputs into the same memory.
    actual = [list(map(np.array, runner.result(feeds))) for feeds in task.feeds]
    if truth is None and any(output.dtype == np.float16 for output in expected[0]):
        precision = "fp16"
    allowed = NETWORK_TOLERANCE[precision] if task.rtol is None else task.rtol
    may_be_too_strict = bool(task.options) and task.rtol is None and precision == "fp32"
    if truth is None:
        error = max(map(_error, actual, expected))
        if error > allowed:
            raise CheckError(
                f"wrong numbers: off the CPU's by {error:.2g}, where {allowed:g} is allowed",
                "A quantised model is judged by the float model that --original names."
                + f" {LOWER_PRECISION}." * may_be_too_strict,
            )
        return Accuracy(error, allowed, None)

    error, cpu_error = (relative_error(outputs, truth) for outputs in (actual, expected))
    allowed += cpu_error * QUANTISED_MARGIN
    if not error <= allowed:
        raise CheckError(
            f"wrong numbers: off the float model's by {error:.2g}, where ORT's CPU provider is off "
            f"by {cpu_error:.2g}"
        )
    return Accuracy(error, allowed, cpu_error)


def _error(actual: list[Array], expected: list[Array]) -> float:
    """A merged decoder leaves some outputs empty, and those have only a shape to compare."""
    for pair in zip(actual, expected, strict=True):
        check_form(*pair)
    filled = [index for index, output in enumerate(expected) if output.size]
    if not filled:
        raise CheckError("every output is empty, which proves nothing", "Give other inputs.")
    return network_error([actual[n] for n in filled], [expected[n] for n in filled])


def take_turns(runs: Sequence[Callable[[], object]], seconds: float) -> list[Latency]:
    """A turn is several runs, so that each side also runs with its own weights in the caches."""
    times: list[list[float]] = [[] for _ in runs]
    busy = [0.0 for _ in runs]
    deadline, turn = time.perf_counter() + seconds, 0
    while turn < _FEWEST_TURNS or time.perf_counter() < deadline:
        # Taking turns to go first cancels a drift in the machine's speed.
        for side in range(len(runs))[:: -1 if turn % 2 else 1]:
            _wait_until_idle()
            end = time.perf_counter() + min(_TURN_SECONDS, seconds / _FEWEST_TURNS / len(runs))
            used, count = time.process_time(), 0
            while count < 2 or time.perf_counter() < end:
                times[side].append(_time(runs[side]))
                count += 1
            busy[side] += time.process_time() - used
        turn += 1
    return [
        Latency(min(each), float(np.median(each)), len(each), used / sum(each))
        for each, used in zip(times, busy, strict=True)
    ]


def _wait_until_idle() -> None:
    """A provider's private pool may spin on after its run. A driver may poll for ever."""
    for _ in range(40):
        used = time.process_time()
        time.sleep(0.005)
        if time.process_time() - used < 0.001:
            return


def _time(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def per_node(task: Task) -> dict[str, Any]:
    return profile(task, load_plugin(task.library, task.provider_name))


def kernels(task: Task) -> dict[str, Any]:
    return profile_kernels(task, load_plugin(task.library, task.provider_name))


def start_up(task: Task, side: Side) -> Startup:
    create_environment()  # Neither side pays for it.
    baseline = _memory("VmRSS")
    plugin = load_plugin(task.library, task.provider_name) if side == "provider" else None
    announce("starting a session")
    started = time.perf_counter()
    session = open_session(task, plugin, task.model)
    creation = time.perf_counter() - started
    runner = make_runner(task, session, plugin)
    first_run = _time(lambda: runner.result(task.feeds[0]))
    runner.repeat()  # ORT lays out its memory anew after the first run.
    return Startup(creation, creation + first_run, _memory("VmHWM") - baseline)


def _memory(field: str) -> int:
    status = Path("/proc/self/status").read_text(encoding="utf-8", errors="replace")
    [kibibytes] = re.findall(rf"^{field}:\s+(\d+) kB", status, re.MULTILINE)
    return int(kibibytes) * 1024
