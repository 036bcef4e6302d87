"""The benchmark of a certification: against ORT's CPU provider, and the provider's own peers."""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from epforge.base.errors import EpforgeError
from epforge.base.progress import Progress
from epforge.base.text import plural
from epforge.bench.built_in_peer import compare_with_built_in
from epforge.bench.catalog import MODELS
from epforge.bench.child import NOTHING_TAKEN
from epforge.bench.contest import Terms
from epforge.bench.inference import Method, Workload, costliest_kernels, measure
from epforge.bench.peers import compare_with_peer
from epforge.bench.pytorch import OTHER_DEVICES, compare_with_pytorch
from epforge.certify.device import Device
from epforge.certify.order import Failure, Order
from epforge.certify.workloads import Variant, variants
from epforge.runtime.built import BuiltProvider
from epforge.sdk import Certification

Row = dict[str, Any]

_MOST_THREADS = 16


def run_bench(
    order: Order,
    built: BuiltProvider,
    device: Device,
    certification: Certification,
    progress: Progress,
) -> list[Row]:
    assert order.seconds is not None
    is_full = certification.full_bench and built.runtime.kind == "hardware"
    rows = []
    with tempfile.TemporaryDirectory(prefix="epforge-certify-") as folder:
        for variant in variants(Path(folder), order.minilm, is_full=is_full):
            # On one thread, ORT's CPU provider would take minutes over a large batch.
            threads = 1 if variant.batch == 1 else min(len(os.sched_getaffinity(0)), _MOST_THREADS)
            method = Method([threads], {}, order.seconds, rounds=0, timeout=order.timeout)
            workload = variant.workload
            row = _measure(built, workload, method, progress)
            row |= {"precision": variant.precision, "batch": variant.batch}
            if row["status"] == "passed":
                with progress.step(f"Examining {workload.title} on {built.name}"):
                    row |= _against_peers(order, built, certification, variant, is_full)
                    row["kernels"] = costliest_kernels(built, workload, method) if is_full else None
            elif row["message"].startswith(NOTHING_TAKEN) and "Add" not in device.operators:
                print(f"{workload.title}: skipped, because {NOTHING_TAKEN}", flush=True)
                continue
            print(_describe(row), flush=True)
            rows.append(row)
    if order.minilm is None:
        print(f"{MODELS['minilm'].title}: skipped, because --minilm was not given", flush=True)
    return rows


def _against_peers(
    order: Order,
    built: BuiltProvider,
    certification: Certification,
    variant: Variant,
    is_full: bool,
) -> Row:
    assert order.seconds is not None
    on_hardware = built.runtime.kind == "hardware"
    terms = Terms(variant.workload, variant.precision, order.seconds, order.timeout, on_hardware)
    pytorch = compare_with_pytorch(built, variant.network, certification.tf32_option, terms)
    peers = {
        name: compare_with_peer(built, order.provider, name, terms) for name in certification.peers
    }
    if is_full and (built_in := order.provider.manifest.stands_in_for).name:
        peers |= compare_with_built_in(built, built_in, certification, terms)
    return {"pytorch": pytorch, "peers": peers}


def _measure(built: BuiltProvider, workload: Workload, method: Method, progress: Progress) -> Row:
    """No error may cost the results of the suite, which has run by now."""
    try:
        [row] = measure(built, workload, method, progress)
    except EpforgeError as error:
        row = {"provider": built.name, "model": workload.name, "title": workload.title}
        facts = {"threads": method.threads[0], "ran_on": built.runtime.kind}
        return row | facts | {"status": "failed", "message": error.message}
    return row


def bench_failures(rows: list[Row]) -> Iterator[Failure]:
    flags = ["--groups", "none"]
    for row in rows:
        name = row["model"]
        peers = {"PyTorch": row.get("pytorch", {}), **row.get("peers", {})}
        results = {name: row, f"{name} by kernel": row.get("kernels") or {}}
        results |= {f"{name} against {peer}": result for peer, result in peers.items()}
        for case, result in results.items():
            if result.get("status") == "failed":
                extra = ["--minilm", "model.onnx"] if name == "minilm" else []
                yield Failure("bench", case, result["message"], flags + extra)


def comparisons(row: Row) -> Iterator[tuple[str, float, float]]:
    """Each peer's title, its best milliseconds and ours. An emulator's times are left out."""
    threads = "one thread" if row["threads"] == 1 else plural(row["threads"], "thread")
    races = [(f"ORT's CPU provider, {threads}", "cpu", row["latency"])]
    for precision, latency in row["pytorch"].get("latency", {}).items():
        races.append((f"PyTorch, eager, {precision}", "eager", latency))
        races.append((f"PyTorch, CUDA graph, {precision}", "graph", latency))
    for name, peer in row["peers"].items():
        races += [(name, "peer", peer["latency"])] if "latency" in peer else []
    for title, side, latency in races if row["ran_on"] == "hardware" else ():
        yield title, latency[side]["best_seconds"] * 1e3, latency["provider"]["best_seconds"] * 1e3


def omissions(row: Row) -> Iterator[str]:
    """A sentence for each part of a passed row that has no times."""
    parts = {"PyTorch": row["pytorch"], **row["peers"], "The profile": row.get("kernels")}
    for name, part in parts.items():
        if part and part["status"] != "passed" and part["message"] != OTHER_DEVICES:
            yield f"{name} {part['status']}: {part['message']}"


def _describe(row: Row) -> str:
    if row["status"] != "passed":
        return f"{row['title']}: FAILED: {row['message']}"
    lines = [f"{row['title']}: off the CPU's results by {row['accuracy']['error']:.1e}"]
    for title, theirs, ours in comparisons(row):
        speedup = f"a speed-up of {theirs / ours:.2f}"
        lines.append(f"  {title}: {theirs:.2f} ms against {ours:.2f} ms, {speedup}")
    lines += [f"  {sentence}" for sentence in omissions(row)]
    return "\n".join(lines)
