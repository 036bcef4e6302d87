"""The tables that the text and the Markdown share."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from epforge.base.text import plural
from epforge.explain import words
from epforge.models.user.listing import fold

_MOST_PARTITIONS, _MOST_CROSSINGS = 20, 60

_Document = Mapping[str, Any]


@dataclass(frozen=True)
class Table:
    headings: list[str]
    rows: list[list[str]]
    #: A line on the rows that were left out.
    rest: str = ""


def tables_of(result: _Document) -> list[Table]:
    partitions = result["partitions"]
    shown = sorted(partitions, key=lambda each: -each["work"])[:_MOST_PARTITIONS]
    shown.sort(key=lambda each: each["number"])
    crossings = [row for each in shown for row in _boundary_rows(each)]
    tables = [
        Table(
            ["Partition", "Nodes", "Work", "Operators"],
            [_partition_row(result, each) for each in shown],
            _rest(len(partitions) - len(shown), "smaller partition"),
        ),
        Table(
            ["Partition", "Crosses", "Tensor", "Type", "Size"],
            crossings[:_MOST_CROSSINGS],
            _rest(len(crossings) - _MOST_CROSSINGS, "more row"),
        ),
        Table(
            ["On the CPU", "Nodes", "Work", "Crosses", "For example", "Reason"],
            [_refusal_row(result, each) for each in result["refusals"]],
        ),
    ]
    return [table for table in tables if table.rows]


def _rest(count: int, noun: str) -> str:
    return f"... and {plural(count, noun)}, which --json lists" if count > 0 else ""


def _partition_row(result: _Document, partition: _Document) -> list[str]:
    inside = f" (in {partition['subgraph']})" if partition["subgraph"] else ""
    return [
        str(partition["number"]),
        str(len(partition["nodes"])),
        words.share(result, partition),
        words.operator_counts(partition["operators"], most=6) + inside,
    ]


def _boundary_rows(partition: _Document) -> list[list[str]]:
    ways = [(f"from {each['from']}", each) for each in partition["inputs"]]
    ways += [(f"to {', '.join(each['to'][:4])}", each) for each in partition["outputs"]]
    rows = []
    for name, group in fold(
        ways, lambda each: each[1]["name"], lambda each: (each[0], words.tensor_form(each[1]))
    ):
        way, tensor = group[0]
        size = "?" if tensor["bytes"] is None else words.amount(tensor["bytes"] * len(group), "B")
        name += f" ({len(group)} tensors)" * (len(group) > 1)
        rows.append([str(partition["number"]), way, name, words.tensor_form(tensor), size])
    return rows


def _refusal_row(result: _Document, refusal: _Document) -> list[str]:
    is_unknown = result["traffic"]["unknown_tensors"] and not refusal["boundary_bytes"]
    return [
        ":".join(filter(None, [refusal["domain"], refusal["op_type"]])),
        str(len(refusal["nodes"])),
        words.share(result, refusal),
        "?" if is_unknown else words.amount(refusal["boundary_bytes"], "B"),
        refusal["nodes"][0],
        refusal["reason"],
    ]
