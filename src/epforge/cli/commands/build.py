"""Compile providers, audit their exports and prove them by inference."""

import argparse
import json
import re
import shlex
import sys
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout

from epforge.base.locations import parse_path
from epforge.base.progress import Progress
from epforge.base.resources import default_jobs
from epforge.build import hosts, launchers, pipeline
from epforge.build.ownership import check_outside
from epforge.build.plan import Plan, Request, make_plan
from epforge.build.proof import SmokeSettings
from epforge.build.providers import Provider, select
from epforge.build.report import SCHEMA, describe_sdk, sdk_document
from epforge.build.summary import conclude
from epforge.cli import arguments, build_py, changed, host_flags
from epforge.runtime.machine import Machine


def main(argv: Sequence[str]) -> int:
    parser = arguments.Parser("build", __doc__)
    add_build_flags(parser)
    parser.add_argument("--no-smoke", action="store_true", help="stop after the audit")
    parser.add_argument(
        "--dry-run", action="store_true", help="show the SDKs and commands, and change nothing"
    )
    arguments.add_json_flag(parser)
    changed.add_flag(parser)
    host_flags.add_host_flags(parser)
    build_py.add_flags(parser, _define)
    argv = build_py.translate(argv)
    available = arguments.add_provider_flags(parser, argv)
    options = parser.parse(argv)
    build_py.settle(options)
    progress = Progress(verbose=options.verbose)
    with host_flags.chosen_machine(options, progress) as machine:
        if not changed.narrow(options, available, [arguments.chosen_target(options)]):
            return 0
        return _build(options, make_request(options, available), machine, progress)


def _build(
    options: argparse.Namespace, request: Request, machine: Machine, progress: Progress
) -> int:
    if options.dry_run:
        with redirect_stdout(sys.stderr):
            request = hosts.request_for(request, machine, progress)
            plan = make_plan(request, require_device=options.require_device)
        (_print_plan_as_json if options.json else _print_plan)(plan)
        return 0
    settings = SmokeSettings(
        options.require_device,
        options.smoke_timeout,
        reuse=True,
        sources=request.sources,
        machine=machine,
    )
    with redirect_stdout(sys.stderr):  # What a provider's sdk.py prints is not the result.
        report = pipeline.build(request, settings, progress, run_smoke=not options.no_smoke)
    return conclude(report, progress.log, as_json=options.json)


def add_build_flags(parser: arguments.Parser) -> None:
    """With `add_provider_flags`, these are what `make_request` reads."""
    arguments.add_tree_flags(parser)
    arguments.add_onnxifi_flag(parser)
    arguments.add_jobs_flag(parser)
    arguments.add_reduction_flag(parser)
    parser.add_argument(
        "--launcher",
        default=launchers.AUTO,
        metavar="PROGRAM",
        help="a compiler cache, or none (default: ccache or sccache, if there is one)",
    )
    parser.add_argument(
        "--pinned-compiler",
        action="store_true",
        help="use the GCC from conda-forge that releases use, and not this host's compiler",
    )
    parser.add_argument(
        "-D",
        dest="defines",
        type=_define,
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="set a CMake variable, for this build only (can be repeated)",
    )
    parser.add_argument(
        "--ort-include",
        type=parse_path,
        metavar="DIR",
        help="use these headers of ONNX Runtime, and download none",
    )
    arguments.add_source_flags(parser)
    arguments.add_smoke_flags(parser)


def make_request(options: argparse.Namespace, available: Mapping[str, Provider]) -> Request:
    target, tree = arguments.chosen_target(options), arguments.chosen_tree(options)
    check_outside(tree, [options.ops_config, options.offline])
    return Request(
        providers=select(available, options.providers, target),
        tree=tree,
        config=options.config,
        sanitize=options.sanitize,
        jobs=options.jobs or default_jobs(),
        provider_options=options.provider_options,
        defines=dict(options.defines),
        ort_include=options.ort_include,
        sources=arguments.chosen_sources(options),
        target=target,
        pinned_compiler=options.pinned_compiler,
        launcher=options.launcher,
        onnxifi=options.onnxifi,
        reduction=arguments.chosen_reduction(options),
    )


def _define(text: str) -> tuple[str, str]:
    # CMake's cache keeps only the first line of a value.
    match = re.fullmatch(r"([\w.+-]+(?::[A-Za-z]+)?)=(.*)", text, re.ASCII)
    if match is None:
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=VALUE on one line")
    return match[1], match[2]


def _print_plan(plan: Plan) -> None:
    for part in plan.components:
        print(f"# {part.name}: {describe_sdk(part.sdk)}")
        if part.sdk.needs:
            print(f"# needs {part.sdk.needs}")
    for pin in plan.downloads:
        print(f"# needs {pin.file}, which is kept in {pin.location}")
    if prefix := plan.toolchain.prefix:
        print(
            f"# needs {len(prefix.packages)} compiler packages, which are kept in {prefix.location}"
        )
    print(shlex.join(plan.configure_command))
    print(shlex.join(plan.compile_command))


def _print_plan_as_json(plan: Plan) -> None:
    compiler = plan.toolchain.prefix.packages if plan.toolchain.prefix else ()
    document = {
        "schema": SCHEMA,
        "status": "planned",
        "providers": {part.name: {"sdk": sdk_document(part.sdk)} for part in plan.components},
        "downloads": [package.file for package in (*plan.downloads, *compiler)],
        "needs": [part.sdk.needs for part in plan.components if part.sdk.needs],
        "commands": [plan.configure_command, plan.compile_command],
    }
    print(json.dumps(document, indent=2))
