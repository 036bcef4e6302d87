"""The benchmark of a certification: against ORT's CPU provider, and the provider's own peers."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from epforge.base.errors import EpforgeError
from epforge.base.progress import Progress
from epforge.bench.catalog import MODELS
from epforge.bench.child import NOTHING_TAKEN
from epforge.bench.inference import Method, Workload, measure
from epforge.bench.peers import compare_with_peer
from epforge.bench.pytorch import compare_with_pytorch
from epforge.certify.device import Device
from epforge.certify.order import Failure, Order
from epforge.models import full_size
from epforge.runtime.built import BuiltProvider
from epforge.sdk import Certification

Row = dict[str, Any]


def run_bench(
    order: Order,
    built: BuiltProvider,
    device: Device,
    certification: Certification,
    progress: Progress,
) -> list[Row]:
    assert order.seconds is not None
    method = Method([1], {}, order.seconds, rounds=0, timeout=order.timeout)
    rows = []
    with tempfile.TemporaryDirectory(prefix="epforge-certify-") as folder:
        files = {"resnet50": (resnet := Path(folder, "resnet50.onnx")), "minilm": order.minilm}
        resnet.write_bytes(full_size.resnet50().model.SerializeToString())
        for name, file in files.items():
            entry = MODELS[name]
            if file is None:
                print(f"{entry.title}: skipped, because --minilm was not given", flush=True)
                continue
            workload = Workload(name, entry.title, file, None, entry.feeds)
            row = _measure(built, workload, method, progress)
            if row["status"] == "passed":
                tf32_option = certification.tf32_option
                row["pytorch"] = compare_with_pytorch(built, name, file, tf32_option, method)
                row["peers"] = {
                    peer: compare_with_peer(built, order.provider, peer, workload, method)
                    for peer in certification.peers
                }
            elif row["message"].startswith(NOTHING_TAKEN) and "Add" not in device.operators:
                print(f"{entry.title}: skipped, because {NOTHING_TAKEN}", flush=True)
                continue
            print(_describe(row, bool(certification.tf32_option)), flush=True)
            rows.append(row)
    return rows


def _measure(built: BuiltProvider, workload: Workload, method: Method, progress: Progress) -> Row:
    """No error may cost the results of the suite, which has run by now."""
    try:
        [row] = measure(built, workload, method, progress)
    except EpforgeError as error:
        row = {"provider": built.name, "model": workload.name, "title": workload.title}
        facts = {"threads": 1, "ran_on": built.runtime.kind}
        return row | facts | {"status": "failed", "message": error.message}
    return row


def bench_failures(rows: list[Row]) -> Iterator[Failure]:
    flags = ["--groups", "none"]
    for row in rows:
        sides = {"": row, "PyTorch": row.get("pytorch", {}), **row.get("peers", {})}
        for side, result in sides.items():
            if result.get("status") == "failed":
                case = f"{row['model']} against {side}" if side else row["model"]
                extra = ["--minilm", "model.onnx"] if row["model"] == "minilm" else []
                yield Failure("bench", case, result["message"], flags + extra)


def comparisons(row: Row) -> Iterator[tuple[str, float, float]]:
    """Each peer's title, its best milliseconds and ours. An emulator's times are left out."""
    races = [("ORT's CPU provider, one thread", "cpu", row["latency"])]
    for precision, latency in row["pytorch"].get("latency", {}).items():
        races.append((f"PyTorch, eager, {precision}", "eager", latency))
        races.append((f"PyTorch, CUDA graph, {precision}", "graph", latency))
    for name, peer in row["peers"].items():
        races += [(name, "peer", peer["latency"])] if "latency" in peer else []
    for title, side, latency in races if row["ran_on"] == "hardware" else ():
        yield title, latency[side]["best_seconds"] * 1e3, latency["provider"]["best_seconds"] * 1e3


def _describe(row: Row, has_pytorch: bool) -> str:
    if row["status"] != "passed":
        return f"{row['title']}: FAILED: {row['message']}"
    lines = [f"{row['title']}: off the CPU's results by {row['accuracy']['error']:.1e}"]
    for title, theirs, ours in comparisons(row):
        speedup = f"a speed-up of {theirs / ours:.2f}"
        lines.append(f"  {title}: {theirs:.2f} ms against {ours:.2f} ms, {speedup}")
    for name, peer in (({"PyTorch": row["pytorch"]} if has_pytorch else {}) | row["peers"]).items():
        if peer["status"] != "passed":
            lines.append(f"  {name} {peer['status']}: {peer['message']}")
    return "\n".join(lines)
