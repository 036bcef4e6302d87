"""Phrases that the text, the Markdown and the page share."""

from collections.abc import Mapping
from typing import Any

from epforge.base.text import plural
from epforge.models.user.listing import list_inputs


def amount(count: float, unit: str) -> str:
    for prefix in ("", "k", "M", "G", "T"):
        if count < 999.5 or prefix == "T":
            break
        count /= 1000
    return f"{count:.3g} {prefix}{unit}"


def is_counted(result: Mapping[str, Any]) -> bool:
    """Whether the work of every node is known. Otherwise no share of it means anything."""
    return not any(result["uncounted"].values())


def share(result: Mapping[str, Any], group: Mapping[str, Any]) -> str:
    """Of the work, for a partition or a refusal."""
    if not is_counted(result):
        return "?"
    percent = group["work_percent"]
    return "<0.1%" if group["work"] and not percent else f"{percent:.1f}%"


def tensor_form(tensor: Mapping[str, Any]) -> str:
    shape = "?" if tensor["shape"] is None else "x".join(map(str, tensor["shape"]))
    return f"{tensor['type'] or '?'}[{shape}]"


def operator_counts(operators: Mapping[str, int], most: int) -> str:
    listed = [f"{count} {name}" for name, count in list(operators.items())[:most]]
    return ", ".join(listed + ["..."] * (len(operators) > most))


def device_line(result: Mapping[str, Any]) -> str:
    where = "emulated " if result["ran_on"] == "emulated" else ""
    return f"{result['provider_name']} on {where}{result['device']}"


def traffic_line(result: Mapping[str, Any]) -> str:
    count, traffic = len(result["partitions"]), result["traffic"]
    if not count:
        return "none"
    bound = "at least " * bool(traffic["unknown_tensors"])
    inward, outward = (amount(traffic[key], "B") for key in ("bytes_in", "bytes_out"))
    ways = f"{bound}{inward} enter them and {bound}{outward} leave, in the host's memory"
    if traffic["copied"]:
        ways = f"{bound}{inward} are copied to the device and {bound}{outward} back"
    inner = amount(traffic["bytes_with_cpu_nodes"], "B")
    because = f" Of that, {inner} is for nodes on the CPU." * bool(traffic["bytes_with_cpu_nodes"])
    return f"{count:,}. In each run, {ways}.{because}"


def coverage_line(result: Mapping[str, Any]) -> str:
    nodes, work = result["coverage"]["nodes"], result["coverage"]["work"]
    line = f"{nodes['offloaded']:,} of {plural(nodes['total'], 'node')} ({nodes['percent']:.1f}%)"
    if not is_counted(result):
        return f"{line}. The share of the work is unknown"
    return (
        f"{line} and {work['percent']:.1f}% of the estimated work ({amount(work['total'], 'op')})"
    )


def input_line(result: Mapping[str, Any]) -> str:
    return list_inputs(result["inputs"])


def headlines(result: Mapping[str, Any]) -> list[tuple[str, str]]:
    """Each with its label. What decides the speed comes first."""
    lines = [("Partitions", traffic_line(result))]
    lines += [("Warning", warning) for warning in result["warnings"]]
    lines.append(("Offloaded", coverage_line(result)))
    return lines + [("Inputs", input_line(result))] * bool(result["inputs"])
