"""Shows what `bench --per-node` found: as a table, and as a trace that Perfetto opens."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from epforge.base.tables import print_table
from epforge.base.text import printable

Row = Mapping[str, Any]

_MOST_TYPES = 4
#: ORT's profiler adds microseconds to each of its own kernels, which would flatter the provider.
_SHORTEST_PER_KERNEL = 20e-6
_HEAVY = {
    *("Attention", "Conv", "ConvTranspose", "Einsum", "GRU", "Gemm", "GroupQueryAttention", "LSTM"),
    *("MatMul", "MatMulInteger", "MatMulNBits", "MultiHeadAttention", "Softmax"),
}


def print_nodes(row: Row) -> None:
    """`row` is one model's, at one number of threads. The costliest group comes first."""
    name, groups = row["provider"], row["per_node"]["groups"]
    is_timed = row["ran_on"] == "hardware"
    is_counted = any(group["calls"] is not None for group in groups)
    is_tuned = any(group.get("candidates") for group in groups)
    print(f"\n{printable(row['title'])} by node, threads: {row['threads']}")
    if not row["per_node"]["has_kernels"]:
        print(
            f"The nodes on {name} have only one time among them. More needs ONNX Runtime 1.25, "
            "and a provider that uses the core's executor."
        )

    def cells(label: list[str], these: Sequence[Row]) -> list[str]:
        ours, theirs, calls, size = (
            sum(group[key] or 0 for group in these)
            for key in ("provider_seconds", "cpu_seconds", "calls", "bytes")
        )
        is_clear = ours and theirs >= _SHORTEST_PER_KERNEL * max(_cpu_kernels(these), 1)
        speedup = f"{theirs / ours:.2f}" if is_clear else ""
        times = [f"{ours * 1e3:.3f}", f"{theirs * 1e3:.3f}", speedup]
        counts = [str(calls), f"{size / 1e6:.3f}"] * is_counted
        return [*label, *counts, *(times if is_timed else times[1:2])]

    def cost(group: Row) -> tuple[float, float]:
        return (group["provider_seconds"] if is_timed else group["bytes"] or 0), group[
            "cpu_seconds"
        ]

    shown = [group for group in groups if group["nodes"] or is_timed]
    rows = [
        cells([*_label(group), *[_candidates(group)] * is_tuned], [group])
        for group in sorted(shown, key=cost, reverse=True)
    ]
    headings = ["Node", "Operators", *["Algorithm"] * is_tuned, *["Calls", "MB"] * is_counted]
    headings += [f"{name}, ms", "CPU, ms", "Speed-up"] if is_timed else ["CPU, ms"]
    print_table(headings, [*rows, cells(["All", "", *[""] * is_tuned], groups)])


def _cpu_kernels(groups: Sequence[Row]) -> int:
    return sum(len(group["cpu_kernels"]) for group in groups)


def _candidates(group: Row) -> str:
    return printable(", ".join(group.get("candidates", ())))


def _kind(node: Row) -> str:
    if node["op_type"] in ("If", "Loop", "Scan"):
        return f"{node['op_type']} with its subgraphs"
    return str(node["op_type"]) + " on the CPU" * (not node["on_provider"])


def _label(group: Row) -> list[str]:
    if not (nodes := group["nodes"]):
        return [f"({group['title']})", ""]
    # Weights are dequantised and shapes computed first, which says little about a group.
    leader = next((each for each in nodes if each["op_type"] in _HEAVY), nodes[-1])
    types = Counter(map(_kind, nodes))
    ranked = sorted(types, key=lambda each: each.split()[0] not in _HEAVY)
    words = [f"{types[each]} {each}" if types[each] > 1 else each for each in ranked[:_MOST_TYPES]]
    if others := sum(types[each] for each in ranked[_MOST_TYPES:]):
        words.append(f"{others} more")
    return [printable(leader["name"]), printable(", ".join(words))]


def take_trace(rows: Sequence[Row]) -> str:
    """Move the rows' events into Chrome's format: a process for each, with a track a side."""
    events: list[Row] = []
    for process, row in enumerate((each for each in rows if each.get("per_node")), 1):
        sides = row["per_node"].pop("trace")
        title = f"{row['title']}, threads: {row['threads']}"
        events.append({"ph": "M", "name": "process_name", "pid": process, "args": {"name": title}})
        ours = row["provider"] + " (EMULATED)" * (row["ran_on"] != "hardware")
        for side, name in (("provider", ours), ("cpu", "ORT's CPU provider")):
            where = {"pid": process, "tid": 2 * process + (side == "cpu")}
            events.append({"ph": "M", "name": "thread_name", "args": {"name": name}} | where)
            events += [{"ph": "X", **event, **where} for event in sides[side]]
    return json.dumps({"traceEvents": events, "displayTimeUnit": "ms"}) + "\n"
