"""Phrases that the text and the page share."""

from collections.abc import Mapping
from typing import Any

from epforge.base.text import plural


def amount(count: float, unit: str) -> str:
    for prefix in ("", "k", "M", "G", "T"):
        if count < 999.5 or prefix == "T":
            break
        count /= 1000
    return f"{count:.3g} {prefix}{unit}"


def share(work: int, percent: float) -> str:
    return "<0.1%" if work and not percent else f"{percent:.1f}%"


def tensor_form(tensor: Mapping[str, Any]) -> str:
    shape = "?" if tensor["shape"] is None else "x".join(map(str, tensor["shape"]))
    return f"{tensor['type'] or '?'}[{shape}]"


def operator_counts(operators: Mapping[str, int], most: int) -> str:
    listed = [f"{count} {name}" for name, count in list(operators.items())[:most]]
    return ", ".join(listed + ["..."] * (len(operators) > most))


def device_line(result: Mapping[str, Any]) -> str:
    where = "emulated " if result["ran_on"] == "emulated" else ""
    return f"{result['provider_name']} on {where}{result['device']}"


def coverage_line(result: Mapping[str, Any]) -> str:
    nodes, work = result["coverage"]["nodes"], result["coverage"]["work"]
    return (
        f"{nodes['offloaded']:,} of {plural(nodes['total'], 'node')} ({nodes['percent']:.1f}%) "
        f"and {work['percent']:.1f}% of the estimated work ({amount(work['total'], 'op')}), "
        f"in {plural(len(result['partitions']), 'partition')}"
    )


def input_line(result: Mapping[str, Any]) -> str:
    return ", ".join(
        f"{each['name']}={'x'.join(map(str, each['shape'])) or 'scalar'}"
        + " (assumed)" * each["assumed"]
        for each in result["inputs"]
    )
