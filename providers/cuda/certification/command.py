"""The conformance suite, then the benchmark, on one library."""

import argparse
import faulthandler
import json
import multiprocessing
import os
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path
from typing import Any

from epforge.base import outputs
from epforge.base.errors import EpforgeError, HostError, UsageError
from epforge.base.files import sha256
from epforge.base.progress import Progress
from epforge.bench.catalog import MODELS
from epforge.bench.inference import Method, Workload, measure
from epforge.build.manifest import FILE_NAME, read_manifest
from epforge.conformance import accepted
from epforge.conformance.suite import GROUPS
from epforge.models import full_size
from epforge.models.user.storage import model_files
from epforge.runtime.built import BuiltProvider
from epforge.sdk import Runtime
from epforge.smoke.plugin import NoDeviceError, Plugin, load_plugin

from ..toolkit.driver import query_driver
from .checks import EXTRA_GROUPS
from .isolation import check_groups
from .pytorch import compare_with_pytorch

SCHEMA = 1

_DIRECTORY = Path(__file__).parents[1]
_ALL_GROUPS = (*GROUPS, *EXTRA_GROUPS)
_TIMEOUT_SECONDS = 600


def main(argv: Sequence[str]) -> int:
    faulthandler.enable()
    options = _parse(argv)
    try:
        outputs.check_file(options.out, "--out", _inputs(options))
        with tempfile.TemporaryDirectory(prefix="epforge-certify-") as folder:
            # Finding the user's cache takes a package that the host may lack.
            os.environ.setdefault("EPFORGE_CACHE_DIR", folder)
            report = _certify(options, Path(folder))
    except EpforgeError as error:
        print(f"certify: error: {error.message}\n{error.hint}".strip(), file=sys.stderr)
        return error.exit_status
    if options.out:
        outputs.write_file(options.out, json.dumps(report, indent=2) + "\n")
    print(f"{report['status']} on {report['device']} ({report['ran_on']})")
    return 0 if report["status"] == "passed" else 1


def _parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser("certify.py", description=__doc__, allow_abbrev=False)
    parser.add_argument("library", type=Path, help="libepforge_cuda.so, built anywhere")
    parser.add_argument(
        "--minilm", type=Path, metavar="FILE", help="onnx/model.onnx of Xenova/all-MiniLM-L6-v2"
    )
    parser.add_argument(
        "--groups",
        nargs="+",
        choices=_ALL_GROUPS,
        default=_ALL_GROUPS,
        metavar="GROUP",
        help=f"operators, or {', '.join(n for n in _ALL_GROUPS if n.islower())} (default: all)",
    )
    parser.add_argument("--no-bench", action="store_true", help="stop after the conformance suite")
    parser.add_argument("--seconds", type=float, default=3, help="for each latency (default: 3)")
    parser.add_argument("--out", type=Path, metavar="FILE", help="write the results as JSON")
    options = parser.parse_args(argv)
    for path in filter(None, (options.library, options.minilm)):
        if not path.is_file():
            parser.error(f"{path} is not a file")
    if options.out and (options.out.is_dir() or not options.out.absolute().parent.is_dir()):
        parser.error(f"{options.out} cannot be written")
    if not 0 < options.seconds <= _TIMEOUT_SECONDS:
        parser.error(f"--seconds must be above 0, and at most {_TIMEOUT_SECONDS}")
    return options


def _inputs(options: argparse.Namespace) -> Iterator[Path]:
    yield from (options.library, _DIRECTORY / FILE_NAME, _DIRECTORY / accepted.FILE_NAME)
    if options.minilm:
        yield from model_files(options.minilm)


def _certify(options: argparse.Namespace, scratch: Path) -> dict[str, Any]:
    facts = read_manifest(_DIRECTORY / FILE_NAME)
    plugin = _load(options.library, facts.provider_name)
    runtime = Runtime("hardware" if _is_a_gpu(plugin) else "emulated", plugin.chip)
    print(f"{plugin.library} on {plugin.chip} ({runtime.kind})", flush=True)

    built = BuiltProvider(facts.name, facts.provider_name, _DIRECTORY, plugin.library, runtime)
    groups = {}
    for group, result in check_groups(built, options.groups):
        groups[group] = result
        print(f"{group}: {result['cases']} cases, {result['accepted']} accepted", flush=True)
        for name, failure in result["failures"].items():
            print(f"  FAILED {name}: {failure}", flush=True)
    rows = [] if options.no_bench else _bench(built, options, scratch)
    failed = any(result["failures"] for result in groups.values()) or any(
        "failed" in (row["status"], row.get("pytorch", {}).get("status")) for row in rows
    )
    return {
        "schema": SCHEMA,
        "status": "failed" if failed else "passed",
        "device": plugin.chip,
        "ran_on": runtime.kind,
        "library_sha256": sha256(plugin.library),
        "conformance": groups,
        "bench": rows,
    }


def _load(library: Path, provider_name: str) -> Plugin:
    try:
        return load_plugin(library, provider_name)
    except NoDeviceError as error:
        reason = Plugin(library.resolve(), provider_name, ()).build_info().get("no_device_reason")
        raise HostError(f"{error.message}: {reason or 'is it the CUDA library?'}") from None
    except Exception as error:  # ORT's exceptions have no base class of their own.
        raise UsageError(f"{library} does not load: {error}") from None


def _is_a_gpu(plugin: Plugin) -> bool:
    """EPFORGE_CUDA_LIBRARY_PATH may have led the library to something else than the driver."""
    try:
        return plugin.chip in [gpu.name for gpu in query_driver().gpus]
    except HostError:
        return False


def _bench(
    provider: BuiltProvider, options: argparse.Namespace, scratch: Path
) -> list[dict[str, Any]]:
    # A quiet one would need rich for its live line.
    progress = Progress(verbose=True)
    method = Method([1], {}, options.seconds, rounds=0, timeout=_TIMEOUT_SECONDS)
    rows = []
    files = {"resnet50": scratch / "resnet50.onnx", "minilm": options.minilm}
    files["resnet50"].write_bytes(full_size.resnet50().model.SerializeToString())
    for name, file in files.items():
        entry = MODELS[name]
        if file is None:
            print(f"{entry.title}: skipped, because --minilm was not given")
            continue
        workload = Workload(name, entry.title, file, None, entry.feeds)
        [row] = measure(provider, workload, method, progress)
        if row["status"] == "passed":
            row["pytorch"] = _in_child(compare_with_pytorch, provider, name, file, method)
        print(_describe(row), flush=True)
        rows.append(row)
    return rows


def _in_child(work: Callable[..., dict[str, Any]], *arguments: object) -> dict[str, Any]:
    """PyTorch must load its own cuDNN before the provider loads one."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        try:
            return pool.submit(work, *arguments).result()
        except BrokenProcessPool:
            return {"status": "failed", "message": "the process crashed"}


def _describe(row: dict[str, Any]) -> str:
    if row["status"] != "passed":
        return f"{row['title']}: FAILED: {row['message']}"
    lines = [f"{row['title']}: off the CPU's results by {row['accuracy']['error']:.1e}"]
    if row["ran_on"] == "hardware":
        lines.append(_compare("ORT's CPU provider, one thread", "cpu", row["latency"]))
    torch = row["pytorch"]
    if torch["status"] != "passed":
        lines.append(f"  PyTorch {torch['status']}: {torch['message']}")
    for precision, latency in torch.get("latency", {}).items():
        lines.append(_compare(f"PyTorch, eager, {precision}", "eager", latency))
        lines.append(_compare(f"PyTorch, CUDA graph, {precision}", "graph", latency))
    return "\n".join(lines)


def _compare(title: str, side: str, latency: dict[str, Any]) -> str:
    ours, theirs = (latency[name]["best_seconds"] * 1e3 for name in ("provider", side))
    return f"  {title}: {theirs:.2f} ms against {ours:.2f} ms, a speed-up of {theirs / ours:.2f}"
