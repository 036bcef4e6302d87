"""Reads ORT's profiles of a model whose nodes are called by their places."""

import bisect
import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from onnx import GraphProto

from epforge.base.errors import CheckError
from epforge.bench.node_groups import Flow, Unit

Event = dict[str, Any]

#: ORT names what it fuses after one of the nodes, or after a value and the layout.
_PLACE = re.compile(r"epforge_node_(\d+)_")
_LAYOUT_SUFFIX = re.compile(r"(?:_bn|_mul)?_nchwc(?:_token_\d+)?$")
_NODE_SUFFIX = "_kernel_time"


def name_for(place: int) -> str:
    return f"epforge_node_{place}_"


def places_in(text: str) -> set[int]:
    return set(map(int, _PLACE.findall(text)))


def name_of(event: Event) -> str:
    return str(event["name"]).removesuffix(_NODE_SUFFIX)


def read_repeats(profile: Path, count: int, runs_in_each: int) -> list[list[Event]]:
    """The events of nodes and kernels in each of the last `count` repeats."""
    events = json.loads(profile.read_text(encoding="utf-8", errors="replace"))
    runs = sorted(each["ts"] for each in events if each["name"] == "model_run")
    if len(runs) < count * runs_in_each:
        raise CheckError("ORT's profile lacks some of the runs", "Give a smaller --seconds.")
    starts = runs[-count * runs_in_each :: runs_in_each]
    repeats: list[list[Event]] = [[] for _ in starts]
    for event in sorted(events, key=lambda each: (each["ts"], -each["dur"])):
        is_work = event["cat"] == "Kernel" or event["name"].endswith(_NODE_SUFFIX)
        if is_work and event["ts"] >= starts[0]:
            repeats[bisect.bisect(starts, event["ts"]) - 1].append(event)
    return repeats


def seconds_of(event: Event) -> float:
    return float(event["args"].get("nanoseconds", event["dur"] * 1000)) / 1e9


def _outermost(events: Iterable[Event]) -> list[Event]:
    """ORT's nodes, without those of subgraphs: the time of an If or a Loop includes them."""
    nodes, inside_until = [], -1
    for event in events:
        if event["cat"] == "Node" and event["ts"] >= inside_until:
            nodes.append(event)
            if event["args"].get("op_name") in ("If", "Loop", "Scan"):
                inside_until = event["ts"] + event["dur"]
    return nodes


def _units(repeats: Sequence[list[Event]], key: Callable[[Event], str]) -> dict[str, Unit]:
    """One for the events that have a key in common."""
    units: dict[str, Unit] = {}
    for events in repeats:
        sums: dict[str, float] = defaultdict(float)
        for event in events:
            sums[key(event)] += seconds_of(event)
            if key(event) not in units:
                units[key(event)] = Unit(event["args"].get("op_name", ""), seconds=float("inf"))
        for name, seconds in sums.items():
            units[name].seconds = min(units[name].seconds, seconds)
    for event in (each for each in repeats[-1] if "calls" in each["args"]):
        unit = units[key(event)]
        unit.calls = (unit.calls or 0) + int(event["args"]["calls"])
        unit.bytes = (unit.bytes or 0) + int(event["args"]["bytes"])
    for event in (each for each in repeats[-1] if each["args"].get("candidate")):
        units[key(event)].candidates.append(event["args"]["candidate"])
    return units


def cpu_units(repeats: Sequence[list[Event]], flow: Flow, final: GraphProto) -> dict[str, Unit]:
    """By their names in `final`, which is the graph that ORT's CPU provider made of the model."""
    units = _units(list(map(_outermost, repeats)), name_of)
    nodes = [node for node in final.node if node.name in units]
    for node in nodes:
        value = _LAYOUT_SUFFIX.sub("", node.name)
        is_of_value = value != node.name and value in flow.makers
        units[node.name].nodes = {flow.makers[value]} if is_of_value else places_in(node.name)
    named = {place for unit in units.values() for place in unit.nodes}
    kept_values = {name for node in final.node for name in node.output}
    for node in nodes:
        own = units[node.name].nodes
        if ends := {flow.makers[name] for name in node.output if name in flow.makers}:
            own |= ends
        elif own:
            own.update(flow.epilogue(max(own), kept_values, named))
    # What ORT has added, such as a change of layout, counts towards the node that reads it.
    readers = Flow(nodes).readers
    for node in reversed(nodes):
        if not units[node.name].nodes and (places := readers[node.output[0]]):
            units[node.name].nodes = set(sorted(units[nodes[places[0]].name].nodes)[:1])
    flow.absorb(list(units.values()), {})
    return units


def provider_units(
    repeats: Sequence[list[Event]], flow: Flow, provider_name: str, partitions: dict[int, int]
) -> list[Unit]:
    """`partitions` has the number of each node that the provider took."""

    def is_partition(event: Event) -> bool:
        return name_of(event).startswith(provider_name)

    def kernel_key(event: Event) -> str:
        return f"{event['name']} {event['args'].get('fused_up_to', '')}"

    nodes = list(map(_outermost, repeats))
    kernels = [
        [each for each in events if each["cat"] == "Kernel" and places_in(each["name"])]
        for events in repeats
    ]
    named = _units([[e for e in events if not is_partition(e)] for events in nodes], name_of)
    named |= _units(kernels, kernel_key)
    for name, unit in named.items():
        unit.nodes = places_in(name)
    # Without kernels, the provider's nodes have only one time among them.
    rest = Unit("Between kernels", set() if any(kernels) else set(partitions))
    rest.seconds = min(
        max(sum(map(seconds_of, filter(is_partition, outer))) - sum(map(seconds_of, inner)), 0)
        for outer, inner in zip(nodes, kernels, strict=True)
    )
    units = [*named.values(), rest]
    flow.absorb(units, partitions)
    return units
