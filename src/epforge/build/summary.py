"""Shows a report to people, or as JSON."""

import json
import sys
from pathlib import Path

from epforge.base.errors import CheckError
from epforge.base.tables import print_table
from epforge.base.text import short_path
from epforge.build.report import Outcome, Report, document


def conclude(report: Report, log: Path | None, *, as_json: bool) -> int:
    """Print the report, and return the exit status."""
    if as_json:
        print(json.dumps(document(report), indent=2))
    else:
        _print_tables(report)
    sys.stdout.flush()
    for outcome in report.outcomes:
        if outcome.smoke and outcome.smoke.status == "failed":
            print(
                f"epforge: error: The smoke test of {outcome.label} failed: "
                f"{outcome.smoke.message}\nThe full log is {log}",
                file=sys.stderr,
            )
    return CheckError.exit_status if report.status == "failed" else 0


def _print_tables(report: Report) -> None:
    print_table(
        ["Provider", "SDK", "Exports", "Library"],
        [_library_row(outcome) for outcome in report.outcomes],
    )
    print()
    print_table(
        ["Provider", "Model", "On provider", "Error", "Allowed", "Ran on", "Smoke"],
        [row for outcome in report.outcomes for row in _smoke_rows(outcome)],
    )
    print()
    for outcome in (each for each in report.outcomes if each.kind != "onnxifi"):
        # In full: this is where a user learns why a device was not used.
        verdict = "compiled only: " if outcome.runtime.kind == "none" else ""
        where = report.machine.destination and f" on {report.machine.destination}"
        print(f"{outcome.component.name}{where}: {verdict}{outcome.runtime.description}")
        if not verdict and outcome.smoke and outcome.smoke.status == "compiled only":
            print(f"{outcome.component.name}: compiled only: {outcome.smoke.message}")
        if outcome.smoke and outcome.smoke.status == "passed" and outcome.smoke.speed_hint:
            print(f"{outcome.component.name}: {outcome.smoke.speed_hint}")


def _library_row(outcome: Outcome) -> list[str]:
    sdk = outcome.component.sdk
    return [
        outcome.label,
        f"{sdk.kind} {sdk.version or ''}".strip(),
        f"{len(outcome.exports)}, as listed",
        short_path(outcome.library),
    ]


def _smoke_rows(outcome: Outcome) -> list[list[str]]:
    name, smoke = outcome.label, outcome.smoke
    if smoke is None:
        return [[name, "-", "-", "-", "-", "-", "not run"]]
    ran_on = "-" if smoke.ran_on == "none" else smoke.ran_on
    suffix = " (reused)" if outcome.smoke_reused else ""
    rows = [
        [
            name,
            model.name,
            f"{model.provider_nodes}/{model.provider_nodes + model.cpu_nodes} nodes",
            "-" if model.error is None else f"{model.error:.1e}",
            f"{model.tolerance:.0e}",
            ran_on,
            ("passed" if model.passed else "failed") + suffix,
        ]
        for model in smoke.models
    ]
    # A crash after the last model, or before the first, belongs to none of them.
    if smoke.status != "passed" and all(model.passed for model in smoke.models):
        rows.append([name, "-", "-", "-", "-", ran_on, smoke.status + suffix])
    return rows
