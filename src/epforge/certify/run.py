"""The steps of a certification, on the machine that has the device."""

import platform
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from epforge import __version__
from epforge.base.child import ChildError
from epforge.base.errors import CheckError, EpforgeError, UsageError
from epforge.base.files import sha256
from epforge.base.progress import Progress
from epforge.base.resources import processor_name
from epforge.build.doctor.python import check_onnxruntime, check_python
from epforge.build.providers import load_sdk, sdk_options
from epforge.certify.device import certification_of, open_device
from epforge.certify.flags import provider_flags, trial_flags
from epforge.certify.order import Failure, Order
from epforge.certify.reproducers import reproduce_suite
from epforge.certify.timing import bench_failures, run_bench
from epforge.conformance.certification import PROCESS, Checklist, check_groups
from epforge.runtime.built import BuiltProvider
from epforge.runtime.worker import Worker
from epforge.sdk import Check
from epforge.smoke.plugin import ORT_VERSION
from epforge.verify.result import SmokeResult
from epforge.verify.trial import REPRODUCER, Trial, run_trial

SCHEMA = 1


def certify(order: Order, reproducers: Path, progress: Progress) -> dict[str, Any]:
    """Prints each result, and returns the report. Its texts may still name the user."""
    certification = certification_of(order.provider)
    try:
        built, device = open_device(order, certification)
    except ChildError as error:
        message = f"{order.library.name} {error.message}. Is the file whole?"
        print(message, flush=True)
        return _report(order, _examine(order), [Failure("load", PROCESS, message, ["--no-bench"])])
    print(f"{order.library} on {device.chip} ({built.runtime.kind})", flush=True)
    doctor = _examine(order)

    # These come first, so that a model which cannot be read is refused before the long suite.
    models, failures = [], []
    for number, result in enumerate(_try_models(order, built, reproducers, progress), 1):
        trial = order.trials[number - 1]
        models.append(_model_row(trial.subject.path.name, result))
        print(_describe(models[-1]), flush=True)
        if result.status != "passed":
            failures.append(_model_failure(trial, models[-1], reproducers, f"models/{number}"))

    groups = check_groups(built, Checklist(order.groups, order.timeout, order.case))
    if order.case and not any(each["cases"] or each["failures"] for each in groups.values()):
        raise UsageError(f"No case is named {order.case!r}.", "Give its group with --groups.")
    failures += reproduce_suite(Worker(built, progress, order.timeout), groups, reproducers)
    rows = [] if order.seconds is None else run_bench(order, built, device, certification, progress)
    failures += bench_failures(rows)
    if not (failures or models or rows or any(each["accepted"] for each in groups.values())):
        raise CheckError(
            f"{built.name} took no node of these groups, which proves nothing.",
            "Give --groups some of its operators.",
        )

    return _report(order, doctor, failures) | {
        "device": device.chip,
        "ran_on": built.runtime.kind,
        "runtime": built.runtime.description,
        "reduced": device.is_reduced,
        "conformance": groups,
        "models": models,
        "bench": rows,
    }


def _report(order: Order, doctor: list[Check], failures: list[Failure]) -> dict[str, Any]:
    """All that is known of a library that has not loaded."""
    own_flags = list(provider_flags(order))
    return {
        "schema": SCHEMA,
        "epforge": __version__,
        "status": "failed" if failures else "passed",
        "provider": order.provider.name,
        "device": "an unknown device",
        "ran_on": "none",
        "runtime": order.runtime.description,
        "library_sha256": sha256(order.library),
        "reduced": None,
        "onnxruntime": ORT_VERSION,
        "platform": platform.platform(),
        "processor": processor_name(),
        "doctor": [asdict(check) for check in doctor],
        "case": order.case,
        "conformance": {},
        "models": [],
        "bench": [],
        "failures": [asdict(each) | {"flags": [*each.flags, *own_flags]} for each in failures],
    }


def _examine(order: Order) -> list[Check]:
    """`doctor`'s lines, but for those of the tools that only a build needs."""
    options = sdk_options(order.provider, order.options, require_device=order.require_device)
    try:
        own = load_sdk(order.provider).diagnose(options)
    except (EpforgeError, OSError) as error:  # It may look for sources that this machine lacks.
        own = [Check(order.provider.name, "warning", f"Its checks did not run: {error}")]
    return [check_python(), check_onnxruntime(), *own]


def _try_models(
    order: Order, built: BuiltProvider, reproducers: Path, progress: Progress
) -> Iterator[SmokeResult]:
    worker = Worker(built, progress, order.timeout)
    for number, trial in enumerate(order.trials, 1):
        folder = reproducers / "models" / str(number)
        yield run_trial(worker, trial, built.runtime.kind, folder, list, shows_flags=False)


def _model_row(name: str, result: SmokeResult) -> dict[str, Any]:
    """A model that crashed the provider has no figures."""
    model = result.models[0] if result.models else None
    return {
        "model": name,
        "status": result.status,
        "message": result.message,
        "note": model.judgement.note if model and model.judgement else "",
        "provider_nodes": model and model.provider_nodes,
        "cpu_nodes": model and model.cpu_nodes,
        "error": model and model.error,
        "tolerance": model and model.tolerance,
        "operator": model.divergence.op_type if model and model.divergence else None,
    }


def _model_failure(trial: Trial, row: dict[str, Any], reproducers: Path, place: str) -> Failure:
    flags = ["--groups", "none", "--no-bench", *trial_flags(trial)]
    written = place if (reproducers / place / REPRODUCER).exists() else None
    return Failure("models", row["model"], row["message"], flags, row["operator"], written)


def _describe(row: dict[str, Any]) -> str:
    if row["status"] != "passed":
        return f"{row['model']}: FAILED: {row['message']}"
    line = f"{row['model']}: off the CPU's results by {row['error']:.1e}"
    return f"{line}. {row['note']}" if row["note"] else line
