"""`bench --build`: the build, as ratios to bare CMake and Ninja and to an empty nox session."""

import argparse
import json
import os
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import asdict

from epforge.base.errors import UsageError
from epforge.base.progress import Progress
from epforge.base.tables import print_table
from epforge.bench.build import BuildTimes, measure_build
from epforge.bench.measure import Comparison
from epforge.build.pipeline import fetch_downloads
from epforge.build.plan import Request, make_plan

SCHEMA = 1


def bench_build(options: argparse.Namespace, request: Request, flags: Sequence[str]) -> int:
    """`flags` go to the builds."""
    if options.build_dir:
        raise UsageError("bench builds in a temporary folder.", "Set TMPDIR, not --build-dir.")

    progress = Progress()
    with redirect_stdout(sys.stderr):
        # Bad input is refused at once, and no download is timed.
        plan = make_plan(request, require_device=options.require_device)
        sdk_settings = fetch_downloads(plan, request, progress)
    times = measure_build(request.providers, flags, sdk_settings, options.rounds, progress)

    if options.json:
        document = {
            "schema": SCHEMA,
            "providers": [provider.name for provider in request.providers],
            "cores": len(os.sched_getaffinity(0)),
            "jobs": request.jobs,
            "build": asdict(times)
            | {"cold": _json(times.cold), "no_change": _json(times.no_change)},
        }
        print(json.dumps(document, indent=2))
    else:
        _print_times(times, request.jobs)
    return 0


def _json(comparison: Comparison | None) -> dict[str, float] | None:
    return asdict(comparison) | {"ratio": comparison.ratio} if comparison else None


def _print_times(times: BuildTimes, jobs: int) -> None:
    def compared(title: str, baseline: str, result: Comparison | None) -> list[str]:
        if result is None:
            return [title, "-", "not measured: it needs ./nox in a checkout", ""]
        against = f"{result.baseline_seconds:.2f} s, {baseline}"
        return [title, f"{result.seconds:.2f} s", against, f"{result.ratio:.2f}"]

    print_table(
        [f"With --jobs {jobs}", "Measured", "Baseline", "Ratio"],
        [
            compared("Nothing changed", "an empty nox session", times.no_change),
            compared("Cold, without smoke", "bare CMake and Ninja", times.cold),
            ["Cold to proven", f"{times.cold_to_proven_seconds:.2f} s"],
            [f"Edit of {times.edited_file} to proven", f"{times.edit_to_proven_seconds:.2f} s"],
            ["Largest compiler process", f"{times.peak_compiler_bytes / 1e6:.0f} MB"],
        ],
    )
