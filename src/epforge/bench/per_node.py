"""The child process's part of `bench --per-node` and of `certify`'s kernels: it takes profiles."""

import tempfile
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import onnx

from epforge.base.child import announce
from epforge.bench.kernels import rank_kernels
from epforge.bench.node_groups import Flow, Unit, groups
from epforge.bench.profiles import (
    Event,
    cpu_units,
    name_for,
    name_of,
    places_in,
    provider_units,
    read_repeats,
)
from epforge.bench.results import Task, with_threads
from epforge.bench.runners import make_runner
from epforge.models.user.graphs import all_nodes, node_name
from epforge.models.user.offered import PlacedNode, offer
from epforge.models.user.subject import Subject
from epforge.smoke.plugin import Plugin, open_profiled

#: A profile has an event for each node of each run, and this many are read in a few seconds.
_MOST_EVENTS = 100_000
_FEWEST_REPEATS, _MOST_REPEATS = 2, 100
#: ORT lays out its memory anew after the first run, and a provider may tune itself in the second.
_WARM_UP_RUNS = 3
_EXCLUSIONS = "exclude_nodes"
_SHOWN_ARGUMENTS = ("op_name", "kernel", "candidate", "calls", "bytes")


def profile(task: Task, plugin: Plugin) -> dict[str, Any]:
    """The `per_node` of a row of the report, and under `trace` each side's events."""
    announce("profiling the model")
    with tempfile.TemporaryDirectory(prefix="epforge-") as scratch:
        folder = Path(scratch)
        task, model, placed, described = _name_nodes(task, plugin, folder)
        ours = _repeats(task, model, plugin, len(placed))
        theirs = _repeats(task, model, None, len(placed))
        final = onnx.load(folder / "final.onnx", load_external_data=False).graph

    partitions = {place: node.partition for place, node in enumerate(placed) if node.partition}
    flow = Flow([node.proto for node in placed])
    on_cpu = cpu_units(theirs, flow, final)
    on_provider = provider_units(ours, flow, task.provider_name, partitions)
    own = set(on_provider)
    cpu_nodes = {name: unit.nodes for name, unit in on_cpu.items()}
    return {
        "groups": [
            _describe(group, own, described) for group in groups([*on_provider, *on_cpu.values()])
        ],
        "has_kernels": any(event["cat"] == "Kernel" for event in ours[-1]),
        "trace": {
            "provider": _timeline(ours, {}, described),
            "cpu": _timeline(theirs, cpu_nodes, described),
        },
    }


def profile_kernels(task: Task, plugin: Plugin) -> dict[str, Any]:
    """The `kernels` of a row of `certify`. ORT's CPU provider does not run."""
    announce("profiling the model")
    with tempfile.TemporaryDirectory(prefix="epforge-") as scratch:
        task, model, placed, described = _name_nodes(task, plugin, Path(scratch))
        return rank_kernels(_repeats(task, model, plugin, len(placed)), described)


def _name_nodes(
    task: Task, plugin: Plugin, folder: Path
) -> tuple[Task, Path, list[PlacedNode], list[dict[str, Any]]]:
    """The task for a model whose nodes go by their places, that model, and the nodes' own names."""
    options = with_threads(task.options, task.threads)
    offered = offer(plugin, Subject(task.model, options=options), folder)
    placed = [node for node in offered.nodes if node.scope.parent is None]
    described = [
        {
            "name": node_name(node.proto),
            "op_type": node.proto.op_type,
            "on_provider": node.partition is not None,
        }
        for node in placed
    ]
    listed = options.get(_EXCLUSIONS, "")
    names = {name.strip() for name in listed.split(",")}
    excluded = [
        node
        for node in all_nodes(offered.model.graph.node)
        if node_name(node) in names or f",{node_name(node)}," in f",{listed},"
    ]
    # A model's own names may be absent, repeated, or such as ORT's profile cannot hold.
    for number, node in enumerate(all_nodes(offered.model.graph.node)):
        node.name = f"inner_{number}"
    for place, each in enumerate(placed):
        each.proto.name = name_for(place)
    (model := folder / "named.onnx").write_bytes(offered.model.SerializeToString())
    if listed:
        renamed = ",".join(node.name for node in excluded)
        task = replace(task, options={**task.options, _EXCLUSIONS: renamed})
    return task, model, placed, described


def _repeats(task: Task, model: Path, plugin: Plugin | None, nodes: int) -> list[list[Event]]:
    options = with_threads(task.options, task.threads)
    final = None if plugin else model.with_name("final.onnx")
    session = open_profiled(model, plugin, options, task.threads, final)
    runner = make_runner(task, session, plugin)
    runner.result(task.feeds[-1])
    for _ in range(_WARM_UP_RUNS - 1):
        runner.repeat()
    runs = task.steps.new if task.steps and task.steps.phase == "decoding" else 1
    most = min(_MOST_EVENTS // (nodes * runs), _MOST_REPEATS)
    deadline, count = time.perf_counter() + task.seconds / 2, 0
    while count < _FEWEST_REPEATS or (count < most and time.perf_counter() < deadline):
        runner.repeat()
        count += 1
    return read_repeats(Path(session.ort.end_profiling()), count, runs)


def _describe(group: list[Unit], own: set[Unit], nodes: Sequence[object]) -> dict[str, Any]:
    ours = [unit for unit in group if unit in own]
    theirs = [unit for unit in group if unit not in own]
    counted = [unit for unit in ours if unit.calls is not None]
    places = sorted({place for unit in group for place in unit.nodes})
    return {
        "nodes": [nodes[place] for place in places],
        "title": None if places else group[0].title,
        "provider_seconds": sum(unit.seconds for unit in ours),
        "cpu_seconds": sum(unit.seconds for unit in theirs),
        "cpu_kernels": [unit.title for unit in theirs],
        "candidates": list(dict.fromkeys(name for unit in ours for name in unit.candidates)),
        "calls": sum(unit.calls or 0 for unit in counted) if counted else None,
        "bytes": sum(unit.bytes or 0 for unit in counted) if counted else None,
    }


def _timeline(
    repeats: list[list[Event]], known: dict[str, set[int]], nodes: Sequence[dict[str, Any]]
) -> list[Event]:
    """The fastest repeat, from the time 0 on and with the model's own names."""

    def span(events: list[Event]) -> int:
        return int(max(each["ts"] + each["dur"] for each in events) - events[0]["ts"])

    fastest, timeline = min(repeats, key=span), []
    for event in fastest:
        name, given = name_of(event), event["args"]
        places = known.get(name) or places_in(f"{name} {given.get('fused_up_to', '')}")
        names = [nodes[place]["name"] for place in sorted(places)]
        shown = {key: given[key] for key in _SHOWN_ARGUMENTS if key in given}
        timeline.append(
            {
                "name": min((nodes[place]["name"] for place in places_in(name)), default=None)
                or (names[-1] if names else given.get("op_name", name)),
                "ts": event["ts"] - fastest[0]["ts"],
                "dur": event["dur"],
                "args": shown | {"nodes": names},
            }
        )
    return timeline
