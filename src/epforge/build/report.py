"""The result of `build` and `smoke`, which is also the format of report.json."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

from epforge import __version__
from epforge.base.errors import EpforgeError
from epforge.build.plan import Component
from epforge.runtime.libraries import Kind, label
from epforge.runtime.machine import HERE, Machine
from epforge.sdk import Runtime, Sdk
from epforge.verify.result import SmokeResult

SCHEMA = 1


@dataclass(frozen=True)
class Outcome:
    """What is known about one library."""

    component: Component
    kind: Kind
    library: Path
    library_sha256: str
    exports: tuple[str, ...]
    runtime: Runtime
    smoke: SmokeResult | None = None
    smoke_reused: bool = False

    @property
    def label(self) -> str:
        return label(self.component.name, self.kind)


@dataclass(frozen=True)
class Report:
    target: str
    config: str
    sanitize: str
    outcomes: Sequence[Outcome]
    #: Where their runtimes are.
    machine: Machine = HERE

    @property
    def status(self) -> Literal["passed", "built", "failed"]:
        statuses = {outcome.smoke.status if outcome.smoke else None for outcome in self.outcomes}
        if "failed" in statuses:
            return "failed"
        return "passed" if statuses == {"passed"} else "built"


def document(report: Report) -> dict[str, Any]:
    providers: dict[str, dict[str, Any]] = {}
    for outcome in report.outcomes:
        if outcome.kind == "onnxifi":
            providers[outcome.component.name]["onnxifi"] = _library(outcome)
        else:
            providers[outcome.component.name] = _provider(outcome)
    return {
        "schema": SCHEMA,
        "epforge": __version__,
        "status": report.status,
        "target": report.target,
        "config": report.config,
        "sanitize": report.sanitize,
        "host": report.machine.destination or None,
        "providers": providers,
    }


def failure_document(error: EpforgeError) -> dict[str, Any]:
    return {
        "schema": SCHEMA,
        "epforge": __version__,
        "status": "failed",
        "error": {"message": error.message, "hint": error.hint, "exit_status": error.exit_status},
        "providers": {},
    }


def sdk_document(sdk: Sdk) -> dict[str, str | None]:
    return {"kind": sdk.kind, "home": str(sdk.home) if sdk.home else None, "version": sdk.version}


def describe_sdk(sdk: Sdk) -> str:
    return " ".join(filter(None, [sdk.kind, sdk.version, f"in {sdk.home}" if sdk.home else ""]))


def _provider(outcome: Outcome) -> dict[str, Any]:
    provider, runtime = outcome.component.provider, outcome.runtime
    return {
        "kind": outcome.kind,
        "provider_name": provider.manifest.provider_name or None,
        "directory": str(provider.directory),
        "sdk": sdk_document(outcome.component.sdk),
        "runtime": {
            "kind": runtime.kind,
            "description": runtime.description,
            "environment": runtime.environment,
        },
        **_library(outcome),
    }


def _library(outcome: Outcome) -> dict[str, Any]:
    return {
        "library": str(outcome.library),
        "library_sha256": outcome.library_sha256,
        "exports": list(outcome.exports),
        "smoke": asdict(outcome.smoke) if outcome.smoke else None,
        "smoke_reused": outcome.smoke_reused,
    }
