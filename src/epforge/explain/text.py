"""One provider's explanation, for a terminal."""

from collections.abc import Mapping, Sequence
from typing import Any

from epforge.base.tables import print_table
from epforge.base.text import plural, printable
from epforge.explain import words

_MOST_ROWS = 20


def print_explanation(name: str, result: Mapping[str, Any]) -> None:
    print(f"{name}: {words.device_line(result)}")
    print(f"All of this refers to {result['graph']}.")
    if result["inputs"]:
        print(f"Inputs: {printable(words.input_line(result))}")
    print(f"Offloaded: {words.coverage_line(result)}")

    partitions = result["partitions"]
    shown = sorted(partitions, key=lambda each: -each["work"])[:_MOST_ROWS]
    shown.sort(key=lambda each: each["number"])
    _table(["Partition", "Nodes", "Work", "Operators"], [_partition_row(each) for each in shown])
    _say_rest(len(partitions) - len(shown), "smaller partition")

    crossings = [row for each in shown for row in _boundary_rows(each)]
    _table(["Partition", "Crosses", "Tensor", "Type", "Size"], crossings[: 3 * _MOST_ROWS])
    _say_rest(len(crossings) - 3 * _MOST_ROWS, "more tensor")

    _table(
        ["On the CPU", "Nodes", "Work", "Crosses", "For example", "Reason"],
        [_refusal_row(each) for each in result["refusals"]],
    )
    for note in result["notes"]:
        print(f"\n{printable(note)}")


def _table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    if rows:
        print()
        print_table(headings, [[printable(cell) for cell in row] for row in rows])


def _say_rest(count: int, noun: str) -> None:
    if count > 0:
        print(f"... and {plural(count, noun)}, which --json lists")


def _partition_row(partition: Mapping[str, Any]) -> list[str]:
    inside = f" (in {partition['subgraph']})" if partition["subgraph"] else ""
    return [
        str(partition["number"]),
        str(len(partition["nodes"])),
        words.share(partition["work"], partition["work_percent"]),
        words.operator_counts(partition["operators"], most=6) + inside,
    ]


def _boundary_rows(partition: Mapping[str, Any]) -> list[list[str]]:
    ways = [(f"from {each['from']}", each) for each in partition["inputs"]]
    ways += [(f"to {', '.join(each['to'][:4])}", each) for each in partition["outputs"]]
    return [
        [
            str(partition["number"]),
            way,
            tensor["name"],
            words.tensor_form(tensor),
            "?" if tensor["bytes"] is None else words.amount(tensor["bytes"], "B"),
        ]
        for way, tensor in ways
    ]


def _refusal_row(refusal: Mapping[str, Any]) -> list[str]:
    return [
        ":".join(filter(None, [refusal["domain"], refusal["op_type"]])),
        str(len(refusal["nodes"])),
        words.share(refusal["work"], refusal["work_percent"]),
        words.amount(refusal["boundary_bytes"], "B"),
        refusal["nodes"][0],
        refusal["reason"],
    ]
