"""The process that loads a provider for `bench`. Each start-up is measured in a fresh one."""

import functools
import os
import pickle
import re
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime

from epforge.base.arrays import Array, Feeds
from epforge.base.errors import CheckError, EpforgeError, UsageError
from epforge.bench.results import Accuracy, Latency, Race, Side, Startup, Task, with_threads
from epforge.smoke.plugin import Plugin, load_plugin
from epforge.verify.compare import LOWER_PRECISION, NETWORK_TOLERANCE, check_form, network_error
from epforge.verify.job import short

#: Two correct quantised results differ by their rounding, so their errors differ a little too.
QUANTISED_MARGIN = 1.1

_TURN_SECONDS = 0.15
_FEWEST_TURNS = 4
_FATAL_ONLY = 4


def open_session(task: Task, plugin: Plugin | None, model: Path) -> Any:
    """On the provider, or else on ORT's CPU provider, with all of ORT's optimisations."""
    settings = onnxruntime.SessionOptions()
    settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    settings.intra_op_num_threads = task.threads
    settings.log_severity_level = _FATAL_ONLY  # Its errors are raised as well.
    # A pool spins between the nodes of its own run, as it does for users, and not after it.
    settings.add_session_config_entry("session.force_spinning_stop", "1")
    settings.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    if plugin:
        options = with_threads(task.options, task.threads)
        settings.add_provider_for_devices([plugin.devices[0]], options)
    providers = None if plugin else ["CPUExecutionProvider"]
    return onnxruntime.InferenceSession(model, settings, providers=providers, enable_fallback=0)


def race(task: Task) -> Race:
    plugin = load_plugin(task.library, task.provider_name)
    try:
        cpu = open_session(task, None, task.model)
        expected = [cpu.run(None, dict(feeds)) for feeds in task.feeds]
    except Exception as error:  # ORT's exceptions have no base class of their own.
        raise UsageError(short(f"ORT's CPU provider cannot run it: {error}")) from None
    try:
        ours = open_session(task, plugin, task.model)
    except Exception as error:
        open_session(replace(task, options={}), plugin, task.model)
        raise UsageError(short(f"--option was refused: {error}")) from None

    nodes = {True: 0, False: 0}
    for part in ours.get_provider_graph_assignment_info():
        nodes[part.ep_name == task.provider_name] += len(part.get_nodes())
    if not nodes[True]:
        raise CheckError("no node ran on the provider")
    actual = [ours.run(None, dict(feeds)) for feeds in task.feeds]
    accuracy = _judge(task, plugin, actual, expected)

    runs = [functools.partial(each.run, None, dict(task.feeds[0])) for each in (ours, cpu)]
    provider, baseline = take_turns(runs, task.seconds)
    return Race(plugin.chip, nodes[True], nodes[False], accuracy, provider, baseline)


def _judge(
    task: Task, plugin: Plugin, actual: list[list[Array]], expected: list[list[Array]]
) -> Accuracy:
    precision = plugin.precision_with(task.options)
    if task.original is None and any(output.dtype == np.float16 for output in expected[0]):
        precision = "fp16"
    allowed = NETWORK_TOLERANCE[precision] if task.rtol is None else task.rtol
    may_be_too_strict = bool(task.options) and task.rtol is None and precision == "fp32"
    if task.original is None:
        error = max(map(network_error, actual, expected))
        if error > allowed:
            raise CheckError(
                f"wrong numbers: off the CPU's by {error:.2g}, where {allowed:g} is allowed",
                "A quantised model is judged by the float model that --original names."
                + f" {LOWER_PRECISION}." * may_be_too_strict,
            )
        return Accuracy(error, allowed, None)

    original = open_session(task, None, task.original)
    truth = [original.run(None, dict(feeds)) for feeds in task.feeds]
    error, cpu_error = (relative_error(outputs, truth) for outputs in (actual, expected))
    allowed += cpu_error * QUANTISED_MARGIN
    if not error <= allowed:
        raise CheckError(
            f"wrong numbers: off the float model's by {error:.2g}, where ORT's CPU provider is off "
            f"by {cpu_error:.2g}"
        )
    return Accuracy(error, allowed, cpu_error)


def relative_error(runs: Sequence[Sequence[Array]], truth: Sequence[Sequence[Array]]) -> float:
    """The root mean square over all runs, as a share of the truth's, in the worst output."""
    errors = []
    for results, references in zip(zip(*runs, strict=True), zip(*truth, strict=True), strict=True):
        pairs = list(zip(results, references, strict=True))
        for result, reference in pairs:
            check_form(result, reference)
        noise = sum(np.square(result.astype(np.float64) - right).sum() for result, right in pairs)
        signal = sum(np.square(right, dtype=np.float64).sum() for right in references)
        errors.append(np.sqrt(noise / max(signal, np.finfo(np.float64).tiny)))
    return float(np.max(errors))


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


def start_up(task: Task, side: Side) -> Startup:
    onnxruntime.get_ep_devices()  # This makes ORT's environment, which neither side pays for.
    feeds: Feeds = dict(task.feeds[0])
    baseline = _memory("VmRSS")
    plugin = load_plugin(task.library, task.provider_name) if side == "provider" else None
    started = time.perf_counter()
    session = open_session(task, plugin, task.model)
    creation = time.perf_counter() - started
    first_run = _time(lambda: session.run(None, feeds))
    session.run(None, feeds)  # ORT lays out its memory anew after the first run.
    return Startup(creation, creation + first_run, _memory("VmHWM") - baseline)


def _memory(field: str) -> int:
    status = Path("/proc/self/status").read_text(encoding="utf-8", errors="replace")
    [kibibytes] = re.findall(rf"^{field}:\s+(\d+) kB", status, re.MULTILINE)
    return int(kibibytes) * 1024


def main() -> None:
    """The file holds the task, and afterwards its result or its error."""
    path = Path(sys.argv[1])
    task, side = pickle.loads(path.read_bytes())
    path.unlink()
    result: object
    try:
        result = start_up(task, side) if side else race(task)
    except EpforgeError as error:
        result = error
    except Exception as error:
        result = CheckError(short(str(error)))
    path.write_bytes(pickle.dumps(result))


if __name__ == "__main__":
    main()
