"""Compare providers with ONNX Runtime's CPU provider, or measure the build."""

import argparse
import importlib.util
import json
import math
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from epforge import __version__
from epforge.base import outputs
from epforge.base.errors import HostError, UsageError
from epforge.base.files import read_limited
from epforge.base.locations import parse_path
from epforge.base.progress import Progress
from epforge.base.text import split_list
from epforge.bench.build_command import SCHEMA, bench_build
from epforge.bench.catalog import MODELS
from epforge.bench.display import draw_chart, print_report
from epforge.bench.inference import Method, describe_machine, measure
from epforge.bench.node_display import take_trace
from epforge.bench.results import with_threads
from epforge.bench.selection import (
    CACHED_TOKENS,
    NEW_TOKENS,
    PROMPT_TOKENS,
    choose_providers,
    choose_workloads,
)
from epforge.build.plan import Request
from epforge.cli import arguments, host_flags, shape_flags
from epforge.cli.commands.build import add_build_flags, make_request
from epforge.cli.inputs import files_read
from epforge.runtime.machine import Machine

_MOST_THREADS = 1024


def main(argv: Sequence[str]) -> int:
    parser = arguments.Parser("bench", __doc__)
    _add_shared_flags(parser)
    inference_flags = _add_inference_flags(parser)
    add_build_flags(parser)
    host_flags.add_host_flags(parser)
    available = arguments.add_provider_flags(parser, argv)
    options = parser.parse(argv)

    for name in ("build", "from-json", "openvino") if options.host else ():
        if getattr(options, name.replace("-", "_")):
            parser.error(f"--{name} works only on this machine, and not with --host")
    if options.build:
        for flag in inference_flags:
            if getattr(options, flag.dest) != flag.default:
                parser.error(f"{flag.option_strings[0]} is for inference, and --build is not")
        return bench_build(options, make_request(options, available), _build_flags(argv))

    if options.chart and not options.chart.absolute().parent.is_dir():
        raise UsageError(f"{options.chart.parent} is not a folder.", "Give --chart another path.")
    if options.from_json and (options.per_node or options.trace):
        parser.error("--per-node and --trace measure, and --from-json does not")
    if options.trace and options.chart and options.trace.resolve() == options.chart.resolve():
        parser.error("--trace and --chart name one file")
    if options.from_json:
        outputs.check_file(options.chart, "--chart", files_read(options))
        report = _read_report(options.from_json)
    else:
        progress = Progress(verbose=options.verbose)
        # What a provider's sdk.py prints is not the result.
        with redirect_stdout(sys.stderr), host_flags.chosen_machine(options, progress) as machine:
            report = _bench_inference(options, make_request(options, available), machine, progress)
    if options.json:
        print(json.dumps(report, indent=2))
    else:
        print_report(report)
    if options.chart and report["status"] == "passed":
        outputs.write_file(options.chart, draw_chart(report))
    return 0 if report["status"] == "passed" else 1


def _bench_inference(
    options: argparse.Namespace, request: Request, machine: Machine, progress: Progress
) -> dict[str, Any]:
    facts = machine.call(describe_machine)
    method = Method(
        threads=options.threads or sorted({1, min(2, facts["cores"])}),
        options=dict(options.option),
        seconds=options.seconds,
        rounds=0 if options.latency_only else options.rounds,
        timeout=options.smoke_timeout,
        rtol=options.rtol,
        openvino=options.openvino,
        per_node=options.per_node or options.trace is not None,
    )
    if options.openvino and not importlib.util.find_spec("openvino"):
        raise HostError(
            "--openvino needs OpenVINO, which is not installed.",
            f"Install it: {sys.executable} -m pip install openvino",
        )
    workloads, skipped = choose_workloads(options, shape_flags.chosen_hints(options), progress)
    models = [path for each in workloads for path in (each.model, each.original)]
    outputs.check_file(options.chart, "--chart", files_read(options, models))
    outputs.check_file(options.trace, "--trace", files_read(options, models))
    reports = [with_threads(method.options, each).get("report_file") for each in method.threads]
    written = map(Path, filter(None, reports))
    outputs.check_not_inputs(written, "--option report_file", files_read(options, models))
    providers = choose_providers(options, request, machine, progress)
    machine.send(host_flags.model_files(options, *models))
    rows = [
        row
        for provider in providers
        for workload in workloads
        for row in measure(provider, workload, method, progress)
    ]
    trace = take_trace(rows)
    if options.trace and any(row["status"] == "passed" for row in rows):
        outputs.write_file(options.trace, trace)
    return {
        "schema": SCHEMA,
        "epforge": __version__,
        "status": "passed" if all(row["status"] == "passed" for row in rows) else "failed",
        "host": machine.destination or None,
        **facts,
        "options": method.options,
        "results": rows,
        "skipped": [{"model": name, "message": why} for name, why in skipped.items()],
    }


def _read_report(path: Path) -> dict[str, Any]:
    hint = "Give --from-json what `epforge bench --json` printed."
    if not path.is_file():
        raise UsageError(f"{path} is not a file.", hint)
    try:
        report: dict[str, Any] = json.loads(read_limited(path))
        if report["schema"] != SCHEMA:
            raise UsageError(f"{path} has schema {report['schema']}, not {SCHEMA}.", hint)
        with redirect_stdout(None):  # All that is read later is read here first.
            print_report(report)
        report["status"]
    except (ValueError, LookupError, TypeError, ArithmeticError):
        raise UsageError(f"{path} is not a report of inference.", hint) from None
    return report


def _add_shared_flags(parser: arguments.Parser) -> None:
    parser.add_argument("--build", action="store_true", help="measure the build, not inference")
    parser.add_argument(
        "--rounds",
        type=arguments.count,
        default=2,
        metavar="N",
        help="start-ups, or cold builds, on each side of a comparison (default: %(default)s)",
    )
    arguments.add_json_flag(parser)


def _add_inference_flags(parser: arguments.Parser) -> list[argparse.Action]:
    group = parser.add_argument_group("inference")
    group.add_argument(
        "--model",
        nargs="+",
        action="extend",
        metavar="MODEL",
        help=f"ONNX files, or names among {', '.join(MODELS)} (default: all of these)",
    )
    group.add_argument(
        "--original",
        type=parse_path,
        metavar="FILE",
        help="the float model that a quantised --model was made from, to judge its results by",
    )
    shape_flags.add_shape_flags(group)
    shape_flags.add_seed_flag(group)
    group.add_argument(
        "--inputs",
        type=parse_path,
        metavar="PATH",
        help="an .npz file or an ONNX test-data folder for one --model (default: seeded inputs)",
    )
    group.add_argument(
        "--prompt-tokens",
        type=arguments.count,
        metavar="N",
        help=f"the length of a decoder's prompt (default: {PROMPT_TOKENS})",
    )
    group.add_argument(
        "--cached-tokens",
        type=arguments.count,
        nargs="+",
        action="extend",
        metavar="N",
        help="time decoding behind each of these numbers of tokens "
        f"(default: {' '.join(map(str, CACHED_TOKENS))})",
    )
    group.add_argument(
        "--new-tokens",
        type=arguments.count,
        metavar="N",
        help=f"the tokens that one timed run decodes (default: {NEW_TOKENS})",
    )
    group.add_argument(
        "--openvino", action="store_true", help="time OpenVINO too, which must be installed"
    )
    group.add_argument(
        "--threads", type=_threads, metavar="LIST", help="for each side (default: 1,2)"
    )
    group.add_argument(
        "--option",
        type=_option,
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="a provider option, in which {threads} is the number of threads (can be repeated)",
    )
    group.add_argument(
        "--rtol",
        type=arguments.tolerance,
        help="the allowed error, as a share of an output's largest value "
        "(default: 1e-3, or 2e-2 in low precision)",
    )
    group.add_argument(
        "--seconds",
        type=_seconds,
        default=3.0,
        help="how long to time each model at each number of threads (default: %(default)g)",
    )
    group.add_argument(
        "--latency-only", action="store_true", help="leave out session creation and memory"
    )
    group.add_argument(
        "--per-node",
        action="store_true",
        help="also time each node or fused group, beside ORT's CPU provider",
    )
    group.add_argument(
        "--trace",
        type=parse_path,
        metavar="FILE",
        help="as --per-node, and write a trace of one run on each side, for Perfetto",
    )
    group.add_argument(
        "--library",
        type=parse_path,
        metavar="FILE",
        help="measure this library of the provider, and build nothing",
    )
    group.add_argument(
        "--chart", type=parse_path, metavar="FILE", help="draw the speed-ups, as SVG"
    )
    group.add_argument(
        "--from-json",
        type=parse_path,
        metavar="FILE",
        help="show or draw what --json printed earlier, and measure nothing",
    )
    return group._group_actions


def _threads(text: str) -> list[int]:
    counts = sorted({arguments.count(word) for word in split_list([text]) or [text]})
    if counts[-1] > _MOST_THREADS:
        raise argparse.ArgumentTypeError(f"{counts[-1]} is more than {_MOST_THREADS}")
    return counts


def _option(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not (equals and key.strip()):
        raise argparse.ArgumentTypeError(f"{text!r} is not KEY=VALUE")
    return key.strip(), value.strip()


def _seconds(text: str) -> float:
    try:
        if 0 < float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a number above 0")


def _build_flags(argv: Sequence[str]) -> list[str]:
    """What is left for the builds. They find the providers in the copy of the sources."""
    parser = arguments.Parser("bench")
    _add_shared_flags(parser)
    arguments.add_selection_flags(parser)
    return parser.parse_known_args(argv)[1]
