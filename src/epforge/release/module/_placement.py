"""Where a session's nodes run."""

import json
from collections import Counter
from dataclasses import dataclass

_MOST_KINDS_NAMED = 5


@dataclass(frozen=True)
class Refusal:
    """A node that the provider left to the CPU."""

    name: str
    op_type: str
    code: str
    reason: str


@dataclass(frozen=True)
class Placement:
    """How much of a model the provider took. As text, it is one line."""

    #: The chip, and whether it is emulated.
    device: str
    #: How many nodes are on the provider, and how many pieces they form.
    nodes: int
    partitions: int
    refusals: tuple[Refusal, ...]
    #: Options of the built-in provider that were given, and have no effect.
    ignored_options: tuple[str, ...]

    def __str__(self) -> str:
        text = f"{self.nodes} of {_counted(self.nodes + len(self.refusals), 'node')}"
        text += f" on {self.device}"
        if not self.nodes:
            text += f". {why_nothing_runs(self)}"
        else:
            text += f", in {_counted(self.partitions, 'partition')}."
            if self.refusals:
                text += f" Left to the CPU: {_commonest([n.op_type for n in self.refusals], ', ')}."
        if self.ignored_options:
            text += f" Options without effect: {', '.join(self.ignored_options)}."
        return printable(text)


def read_report(report: bytes, device: str, ignored_options: list[str]) -> Placement:
    """`report` is what the provider wrote to its option `report_file`."""
    document = json.loads(report.decode(errors="replace"))
    refusals = (
        Refusal(node["name"] or node["output"], node["op_type"], node["code"], node["reason"])
        for node in document["refusals"]
    )
    sizes = [len(partition["nodes"]) for partition in document["partitions"]]
    return Placement(device, sum(sizes), len(sizes), tuple(refusals), tuple(ignored_options))


def why_nothing_runs(placement: Placement) -> str:
    if not placement.refusals:
        return "It was offered none: they folded into constants, or an earlier provider took them."
    reasons = [f"{node.op_type}, because {node.reason}" for node in placement.refusals]
    return f"It refused {_commonest(reasons, '; ')}."


def printable(text: str) -> str:
    """Names come from the model, and must neither break the line nor steer a terminal."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def _commonest(items: list[str], separator: str) -> str:
    counts = Counter(items).most_common()
    named = [f"{count} {item}" for item, count in counts[:_MOST_KINDS_NAMED]]
    if rest := sum(count for _, count in counts[_MOST_KINDS_NAMED:]):
        named.append(f"{rest} more")
    return separator.join(named)


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
