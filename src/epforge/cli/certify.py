"""The conformance suite, then the benchmark, on one library that was built anywhere.

A provider's certify.py runs this, on a host that may have only NumPy, ONNX and ONNX Runtime.
"""

import argparse
import faulthandler
import json
import os
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from epforge.base import outputs
from epforge.base.errors import HostError, UsageError
from epforge.base.files import sha256
from epforge.base.progress import Progress
from epforge.bench.catalog import MODELS
from epforge.bench.inference import Method, Workload, measure
from epforge.bench.pytorch import compare_with_pytorch
from epforge.build.manifest import FILE_NAME
from epforge.build.providers import Provider, load_sdk, open_provider
from epforge.cli import arguments
from epforge.cli.main import run_guarded
from epforge.conformance import accepted
from epforge.conformance.certification import check_groups
from epforge.conformance.groups import SUITE, WHOLE_MODELS
from epforge.models import full_size
from epforge.models.user.storage import model_files
from epforge.runtime.built import BuiltProvider
from epforge.runtime.libraries import build_info
from epforge.sdk import Certification, Runtime
from epforge.smoke.plugin import NoDeviceError, Plugin, load_plugin

SCHEMA = 1

_ALL_GROUPS = (*SUITE, *WHOLE_MODELS)
_TIMEOUT_SECONDS = 600


def main(argv: Sequence[str]) -> int:
    """The provider's folder comes first."""
    faulthandler.enable()
    provider, options = open_provider(Path(argv[0])), _parse(argv[1:])
    outputs.check_file(options.out, "--out", _inputs(provider, options))
    with tempfile.TemporaryDirectory(prefix="epforge-certify-") as folder:
        # Finding the user's cache takes a package that the host may lack.
        os.environ.setdefault("EPFORGE_CACHE_DIR", folder)
        report = _certify(provider, options, Path(folder))
    if options.out:
        outputs.write_file(options.out, json.dumps(report, indent=2) + "\n")
    print(f"{report['status']} on {report['device']} ({report['ran_on']})")
    return 0 if report["status"] == "passed" else 1


def _parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = arguments.Parser(description="Certify a library on this host's device, and time it.")
    parser.prog = "certify.py"
    parser.add_argument("library", type=Path, help="the provider's library")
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
    options = parser.parse(argv)
    for path in filter(None, (options.library, options.minilm)):
        if not path.is_file():
            parser.error(f"{path} is not a file")
    if options.out and (options.out.is_dir() or not options.out.absolute().parent.is_dir()):
        parser.error(f"{options.out} cannot be written")
    if not 0 < options.seconds <= _TIMEOUT_SECONDS:
        parser.error(f"--seconds must be above 0, and at most {_TIMEOUT_SECONDS}")
    return options


def _inputs(provider: Provider, options: argparse.Namespace) -> Iterator[Path]:
    yield from (
        options.library,
        *(provider.directory / name for name in (FILE_NAME, accepted.FILE_NAME)),
    )
    if options.minilm:
        yield from model_files(options.minilm)


def _certify(provider: Provider, options: argparse.Namespace, scratch: Path) -> dict[str, Any]:
    plugin = _load(options.library, provider.manifest.provider_name)
    host: Certification = load_sdk(provider).find_certification()  # type: ignore[attr-defined]
    runtime = Runtime("hardware" if plugin.chip in host.chips else "emulated", plugin.chip)
    print(f"{plugin.library} on {plugin.chip} ({runtime.kind})", flush=True)
    built = BuiltProvider(
        provider.name, plugin.provider_name, provider.directory, plugin.library, runtime
    )

    groups = check_groups(built, options.groups)
    rows = [] if options.no_bench else _bench(built, host, options, scratch)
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
        reason = build_info(library.resolve()).get("no_device_reason")
        raise HostError(f"{error.message}: {reason or 'is it the right library?'}") from None
    except Exception as error:  # ORT's exceptions have no base class of their own.
        raise UsageError(f"{library} does not load: {error}") from None


def _bench(
    provider: BuiltProvider, host: Certification, options: argparse.Namespace, scratch: Path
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
            row["pytorch"] = compare_with_pytorch(provider, name, file, host.tf32_option, method)
        print(_describe(row), flush=True)
        rows.append(row)
    return rows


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


if __name__ == "__main__":
    sys.exit(run_guarded(main, sys.argv[1:]))
