"""The doctor's report for people and as JSON. Both are fit to paste into a bug report."""

import json
import os
import platform
import re
from collections import Counter

from rich.console import Console
from rich.text import Text

from epforge import __version__
from epforge.base.text import printable
from epforge.build.doctor.report import ProviderReport, Report
from epforge.build.report import sdk_document
from epforge.sdk import Check, Sdk

SCHEMA = 1

_STYLES = {"ok": "green", "warning": "yellow", "failed": "bold red"}


def print_report(report: Report, *, as_json: bool) -> int:
    """Returns the exit status."""
    (_print_json if as_json else _print_text)(report)
    return report.exit_status


def _print_json(report: Report) -> None:
    document = {
        "schema": SCHEMA,
        "ok": report.exit_status == 0,
        "epforge": __version__,
        "platform": platform.platform(),
        "checks": [_check_json(check) for check in report.host],
        "providers": {name: _provider_json(part) for name, part in report.providers.items()},
    }
    print(json.dumps(document, indent=2))


def _print_text(report: Report) -> None:
    console = Console(highlight=False)
    sections = [("host", report.host)]
    sections += [(name, part.checks) for name, part in report.providers.items()]
    width = max(len(check.name) for check in report.checks)
    for title, checks in sections:
        console.print(Text(title, style="bold"))
        for check in checks:
            status = Text(f"{check.status:7}", style=_STYLES[check.status])
            line = Text.assemble("  ", status, f"  {check.name:{width}}  ", _shown(check.detail))
            # Wrapping is left to the terminal, so that paths and commands can be copied whole.
            console.print(line, soft_wrap=True)
            if check.remedy:
                remedy = f"{'':{width + 13}}Remedy: {_shown(check.remedy)}"
                console.print(Text(remedy), soft_wrap=True)
    counts = Counter[str](check.status for check in report.checks)
    console.print(Text(", ".join(f"{counts[status]} {status}" for status in _STYLES)))


def _provider_json(part: ProviderReport) -> dict[str, object]:
    unknown = dict.fromkeys(("kind", "home", "version"))
    sdk = sdk_document(part.sdk) if isinstance(part.sdk, Sdk) else unknown
    return {"sdk": sdk, "checks": [_check_json(check) for check in part.checks]}


def _check_json(check: Check) -> dict[str, str]:
    return {
        "name": check.name,
        "status": check.status,
        "detail": _shown(check.detail),
        "remedy": _shown(check.remedy),
    }


def _shown(text: str) -> str:
    """`text` with the home folder as ~, and with escapes for what a terminal would act on."""
    home = os.path.expanduser("~").rstrip("/")  # noqa: PTH111 (Path.home() raises without one)
    if home:
        for spelling in (os.path.realpath(home), home):
            text = re.sub(rf"(?<![\w./-]){re.escape(spelling)}(?![\w-]|\.\w)", "~", text)
    return printable(text)
