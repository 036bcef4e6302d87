"""Shows a report of `bench` as tables, and as a chart."""

import math
from collections.abc import Mapping
from html import escape
from typing import Any

from epforge.base.errors import UsageError
from epforge.base.tables import print_table
from epforge.base.text import printable
from epforge.bench.node_display import print_nodes
from epforge.models.user.listing import list_inputs

Row = Mapping[str, Any]

_COLOURS = ("#8db8e8", "#1f5fa8", "#e8a95c", "#a85f1f", "#7cbf8a", "#2e7d43")
_LABEL_WIDTH, _PLOT_WIDTH, _BAR_HEIGHT, _GAP, _TOP = 250, 440, 14, 10, 62


def print_report(report: Mapping[str, Any]) -> None:
    print(f"Against the CPU provider of ONNX Runtime {report['onnxruntime']}, on {_host(report)}")
    if report["options"]:
        print(f"Provider options: {', '.join(map('='.join, report['options'].items()))}")
    shapes = {row["title"]: row["inputs"] for row in report["results"] if row.get("inputs")}
    for title, inputs in shapes.items():
        print(printable(f"Inputs of {title}: {list_inputs(inputs)}"))
    for name in dict.fromkeys(row["provider"] for row in report["results"]):
        rows = [row for row in report["results"] if row["provider"] == name]
        passed = [row for row in rows if row["status"] == "passed"]
        print()
        if rows[0]["ran_on"] != "hardware":
            print(f"{name} is EMULATED: its times say nothing about the hardware.")
        if passed:
            headings = ["Model", "Threads", "Nodes", "Error", f"{name}, ms", "CPU, ms", "Speed-up"]
            print_table(headings, map(_latency_cells, passed))
        _print_peer(name, [row for row in passed if row.get("openvino")])
        _print_tokens(name, [row for row in passed if row.get("tokens")])
        if started := [row for row in passed if row["startup"]]:
            print()
            print_table(
                [f"{name} / CPU", "Threads", "Session, ms", "With the first run, ms", "Peak, MB"],
                map(_startup_cells, started),
            )
        for row in passed:
            if row.get("per_node"):
                print_nodes(row)
        for row in rows:
            subject = f"{row['title']}, threads: {row['threads']}"
            if row["status"] != "passed":
                print(f"FAILED {subject}: {row['message']}")
            elif (busy := row["latency"]["provider"]["busy_cores"]) > row["threads"] + 0.3:
                print(f"Unequal threads in {subject}: {name} kept {busy:.1f} cores busy.")
    for skipped in report["skipped"]:
        print(f"Skipped {skipped['model']}: {skipped['message']}")


def _host(report: Mapping[str, Any]) -> str:
    return f"{report['processor']} with {report['cores']} cores"


def _latency_cells(row: Row) -> list[str]:
    accuracy = row["accuracy"]
    error = f"{accuracy['error']:.2g}"
    if accuracy["cpu_error"] is not None:
        error = f"{accuracy['error']:.3g} (CPU: {accuracy['cpu_error']:.3g})"
    return [
        row["title"],
        str(row["threads"]),
        f"{row['provider_nodes']} of {row['provider_nodes'] + row['cpu_nodes']}",
        error,
        *(f"{row['latency'][side]['best_seconds'] * 1e3:.2f}" for side in ("provider", "cpu")),
        f"{row['speedup']:.2f}" if row["speedup"] else "emulated",
    ]


def _print_peer(name: str, rows: list[Row]) -> None:
    if not rows:
        return
    print(f"\nAgainst OpenVINO {rows[0]['openvino']['version']}")
    if timed := [row for row in rows if row["openvino"]["latency"]]:
        headings = ["Model", "Threads", f"{name}, ms", "OpenVINO, ms", "Speed-up"]
        print_table(headings, map(_peer_cells, timed))
    for row in rows:
        if message := row["openvino"]["message"]:
            print(f"No time for {row['title']}, threads: {row['threads']}: {message}")


def _peer_cells(row: Row) -> list[str]:
    peer = row["openvino"]
    latencies = row["latency"]["provider"], peer["latency"]
    return [
        row["title"],
        str(row["threads"]),
        *(f"{each['best_seconds'] * 1e3:.2f}" for each in latencies),
        f"{peer['speedup']:.2f}" if peer["speedup"] else "emulated",
    ]


def _print_tokens(name: str, rows: list[Row]) -> None:
    if not rows:
        return
    names = {"provider": name, "cpu": "CPU", "openvino": "OpenVINO"}
    sides = [side for side in names if any(side in row["tokens"]["per_second"] for row in rows)]
    headings = ["Tokens a second", "Threads", "Cache", *(names[side] for side in sides)]
    if any(row["tokens"]["bandwidth"] for row in rows):
        headings.append("Weights / memory, GB/s")
    print()
    print_table(headings, (_token_cells(row, sides) for row in rows))


def _token_cells(row: Row, sides: list[str]) -> list[str]:
    tokens, rates = row["tokens"], row["tokens"]["per_second"]
    cells = [row["title"], str(row["threads"]), "shared" if tokens["shared_cache"] else "growing"]
    cells += [f"{rates[side]:.1f}" if side in rates else "" for side in sides]
    if bandwidth := tokens["bandwidth"]:
        read, limit = (bandwidth[f"{each}_bytes_per_second"] / 1e9 for each in ("weight", "memory"))
        cells.append(f"{read:.1f} / {limit:.1f} = {read / limit:.2f}")
    return cells


def _startup_cells(row: Row) -> list[str]:
    cells = [row["title"], str(row["threads"])]
    units = {"creation_seconds": 1e3, "first_result_seconds": 1e3, "peak_bytes": 1e-6}
    for key, unit in units.items():
        ours, cpu = (row["startup"][side][key] * unit for side in ("provider", "cpu"))
        cells.append(f"{ours:.0f} / {cpu:.0f} = {ours / cpu:.2f}")
    return cells


def draw_chart(report: Mapping[str, Any]) -> str:
    """An SVG of the speed-ups: a group of bars for each model."""
    rows = [row for row in report["results"] if row.get("speedup")]
    if not rows:
        raise UsageError("There is no speed-up to draw.", "Only a passed run on hardware has one.")
    series = list(dict.fromkeys(map(_series_of, rows)))
    colours = {name: _COLOURS[index % len(_COLOURS)] for index, name in enumerate(series)}
    groups: dict[str, list[Row]] = {}
    for row in rows:
        groups.setdefault(row["title"], []).append(row)
    longest = max(1.0, *(row["speedup"] for row in rows))
    scale = _PLOT_WIDTH / longest
    bottom = _TOP + len(rows) * _BAR_HEIGHT + len(groups) * _GAP

    heading = f"Speed-up over the CPU provider of ONNX Runtime {report['onnxruntime']}"
    shapes = [_text(10, 20, f"{heading}, on {_host(report)}", 'font-weight="bold"')]
    for index, name in enumerate(series):
        x = 10 + index * 150
        shapes += [_bar(x, 31, 12, colours[name]), _text(x + 17, 42, name)]
    for tick in range(0, math.floor(longest) + 1, math.ceil(longest / 8)):
        x = _LABEL_WIDTH + round(tick * scale)
        shapes.append(f'<path d="M{x} {_TOP - 6}V{bottom}" stroke="#ddd"/>')
        shapes.append(_text(x, bottom + 14, str(tick), 'text-anchor="middle"'))
    y = _TOP
    for title, group in groups.items():
        middle = y + len(group) * _BAR_HEIGHT / 2 + 3
        shapes.append(_text(_LABEL_WIDTH - 8, middle, title, 'text-anchor="end"'))
        for row in group:
            length = row["speedup"] * scale
            shapes.append(_bar(_LABEL_WIDTH, y, length, colours[_series_of(row)]))
            # Clear of the line at 1, which a loss ends just short of.
            label_at = _LABEL_WIDTH + max(length, scale) + 5
            shapes.append(_text(label_at, y + 11, f"{row['speedup']:.2f}"))
            y += _BAR_HEIGHT
        y += _GAP
    parity = _LABEL_WIDTH + round(scale)
    shapes.append(f'<path d="M{parity} {_TOP - 6}V{bottom}" stroke="#222" stroke-dasharray="4"/>')

    size = f'width="{_LABEL_WIDTH + _PLOT_WIDTH + 60}" height="{bottom + 24}"'
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    )
    return "\n".join([opening, f'<rect {size} fill="#fff"/>', *shapes, "</svg>", ""])


def _series_of(row: Row) -> str:
    return f"{row['provider']}, {row['threads']} thread{'' if row['threads'] == 1 else 's'}"


def _text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(words)}</text>'


def _bar(x: float, y: float, length: float, colour: str) -> str:
    return (
        f'<rect x="{x}" y="{y}" width="{length:.1f}" height="{_BAR_HEIGHT - 1}" fill="{colour}"/>'
    )
