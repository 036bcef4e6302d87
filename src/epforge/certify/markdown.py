"""The report of `certify` as Markdown, short enough to paste into a bug report."""

import re
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import zip_longest
from typing import Any

from epforge.base.text import plural, printable
from epforge.certify.timing import comparisons, omissions
from epforge.conformance.groups import ALL_GROUPS, WHOLE_MODELS

Report = Mapping[str, Any]

#: GitHub takes 65,536 characters in an issue.
_MOST_FAILURES, _LONGEST_TEXT = 25, 600
_MOST_KINDS, _MOST_OMISSIONS = 6, 8


def render_markdown(report: Report) -> str:
    sections = [_heading, _summary, _failures, _models, _bench, _kernels, _doctor]
    return "\n\n".join(block for section in sections for block in section(report)) + "\n"


def suspects(report: Report) -> list[str]:
    return sorted({each["operator"] for each in report["failures"]} - {None})


def _text(value: object) -> str:
    """Whatever it holds, it stays text, and stays in its line or its cell."""
    line = printable(" ".join(str(value).split()))
    line = line if len(line) <= _LONGEST_TEXT else f"{line[:_LONGEST_TEXT]} ..."
    return re.sub(r"[\\`*_\[\]<>|~&#$@!]", r"\\\g<0>", line)


def _code(text: str) -> str:
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    padding = " " * (len(fence) > 1)
    return f"{fence}{padding}{printable(text)}{padding}{fence}"


def _table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [headings, ["---"] * len(headings), *([*map(_text, row)] for row in rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _heading(report: Report) -> Iterator[str]:
    verdict = f"{report['provider']} {report['status']} on {report['device']} ({report['ran_on']})"
    yield f"# {_text(verdict)}"
    if report["ran_on"] == "emulated":
        yield "**This ran on an emulator, and says nothing about a real device.**"
    if report["reduced"]:
        yield "**This is a reduced build, so it had no accepted counts to meet.**"
    facts = {
        "Runs on": report["runtime"],
        "Library, SHA-256": report["library_sha256"],
        "epforge": report["epforge"],
        "ONNX Runtime": report["onnxruntime"],
        "System": f"{report['platform']}, {report['processor']}",
    }
    yield "\n".join(f"- {name}: {_text(value)}" for name, value in facts.items())


def _summary(report: Report) -> Iterator[str]:
    groups = report["conformance"]
    suite = [result for name, result in groups.items() if name not in WHOLE_MODELS]
    parts = {f"Conformance, {plural(len(suite), 'group')}": suite}
    parts |= {name.title(): [groups[name]] for name in WHOLE_MODELS if name in groups}
    rows = [
        [
            title,
            f"{sum(each['cases'] for each in results):,}",
            f"{sum(each['accepted'] for each in results):,}",
            sum(len(each["failures"]) for each in results),
        ]
        for title, results in parts.items()
        if results
    ]
    if rows:
        yield _table(["Checks", "Cases", "Accepted", "Failed"], rows)
    if report["case"]:
        yield f"**Only the case {_text(report['case'])} was run.**"
    elif left_out := set(ALL_GROUPS) - set(groups):
        yield f"**{len(left_out)} of {len(ALL_GROUPS)} groups were left out.**"


def _failures(report: Report) -> Iterator[str]:
    if not (failures := report["failures"]):
        return
    yield "## Failures"
    if operators := suspects(report):
        yield f"Operators at fault: {', '.join(map(_code, operators))}."
    by_group: dict[str, list[Report]] = {}
    for failure in failures:
        by_group.setdefault(failure["group"], []).append(failure)
    # The groups take turns, so that a fault with many cases hides no other.
    in_turns = [each for turn in zip_longest(*by_group.values()) for each in turn if each]
    yield "\n".join(_failure(report, each) for each in in_turns[:_MOST_FAILURES])
    if len(failures) > _MOST_FAILURES:
        yield f"The JSON has {len(failures) - _MOST_FAILURES:,} more."


def _failure(report: Report, failure: Report) -> str:
    command = ["epforge", "certify", "--providers", report["provider"], *failure["flags"]]
    lines = [
        f"- **{_text(failure['group'])}, {_text(failure['case'])}**: {_text(failure['message'])}",
        f"  - Again: {_code(shlex.join([*command, '--out', 'again.json']))}",
    ]
    if failure["reproducer"]:
        lines.append(f"  - Reproducer: {_code(failure['reproducer'])}")
    return "\n".join(lines)


def _models(report: Report) -> Iterator[str]:
    def cells(row: Report) -> list[str]:
        nodes = row["provider_nodes"]
        return [
            row["model"],
            "-" if nodes is None else f"{nodes} of {nodes + row['cpu_nodes']}",
            *("-" if row[key] is None else f"{row[key]:.1e}" for key in ("error", "tolerance")),
            ". ".join(filter(None, [row["status"], row["note"]])),
        ]

    if report["models"]:
        yield "## Models"
        yield _table(["Model", "Nodes", "Error", "Allowed", "Result"], map(cells, report["models"]))


def _bench(report: Report) -> Iterator[str]:
    rows = []
    omitted: dict[str, list[str]] = {}
    for row in (each for each in report["bench"] if each["status"] == "passed"):
        for sentence in omissions(row):
            omitted.setdefault(sentence, []).append(row["model"])
        start = [row["title"], f"{row['accuracy']['error']:.1e}"]
        rows += [
            [*start, title, f"{theirs:.2f}", f"{ours:.2f}", f"{theirs / ours:.2f}"]
            for title, theirs, ours in comparisons(row)
        ] or [[*start, "-", "-", "-", "emulated"]]
    if rows:
        yield "## Benchmark"
        yield _table(["Model", "Error", "Against", "Theirs, ms", "Ours, ms", "Speed-up"], rows)
    if omitted:
        shown = list(omitted.items())[:_MOST_OMISSIONS]
        yield "\n".join(f"- {_text(', '.join(models))}: {_text(why)}" for why, models in shown)
    if len(omitted) > _MOST_OMISSIONS:
        yield f"The JSON has {len(omitted) - _MOST_OMISSIONS} more reasons for a missing time."


def _kernels(report: Report) -> Iterator[str]:
    rows = [row for row in report["bench"] if (row.get("kernels") or {}).get("costliest")]
    if rows:
        yield "## Costliest kernels"
        yield "A profiled run waits for each kernel, so these times include the launches."
    for row in rows:
        yield f"### {_text(row['title'])}"
        yield from _kernels_of(row["kernels"])


def _kernels_of(profile: Report) -> Iterator[str]:
    def share(part: Report) -> str:
        return f"{part['seconds'] / (profile['seconds'] or 1):.1%}"

    def cells(kernel: Report) -> list[str]:
        nodes = " to ".join(filter(None, [kernel["node"], kernel["fused_up_to"]]))
        time = f"{kernel['seconds'] * 1e3:.3f}"
        return [nodes, kernel["kernel"], kernel["candidate"] or "-", time, share(kernel)]

    yield _table(["Nodes", "Kernel", "Algorithm", "ms", "Share"], map(cells, profile["costliest"]))
    # A network's layers repeat, so the table may hold one kind alone.
    kinds = ", ".join(
        f"{each['count']} {each['kernel']} {share(each)}" for each in profile["kinds"][:_MOST_KINDS]
    )
    total = f"{profile['seconds'] * 1e3:.3f} ms in {plural(profile['count'], 'kernel')}"
    yield _text(f"In all, {total}. The costliest kinds: {kinds}.")


def _doctor(report: Report) -> Iterator[str]:
    yield "## Doctor"
    keys = ("name", "status", "detail", "remedy")
    rows = ([check[key] for key in keys] for check in report["doctor"])
    yield _table([key.title() for key in keys], rows)
