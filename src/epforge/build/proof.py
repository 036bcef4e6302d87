"""The stages that examine a linked library. A result is kept for as long as its inputs are."""

import importlib.util
import os
import sys
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from epforge.base.errors import CheckError, HostError
from epforge.base.files import fingerprint, read_json, sha256
from epforge.base.locations import PACKAGE
from epforge.base.progress import Progress
from epforge.base.replacement import write_json
from epforge.base.targets import is_foreign, is_windows
from epforge.build import hosts
from epforge.build.dll_imports import check_no_mingw_runtime
from epforge.build.foreign import as_foreign
from epforge.build.plan import Component
from epforge.build.providers import load_sdk
from epforge.build.record import Record
from epforge.build.report import Outcome
from epforge.build.tree import BuildTree
from epforge.custom_ops import CASES_FILE
from epforge.fetch.sources import Sources
from epforge.runtime.interpreters import newest_ort, prepare_interpreter
from epforge.runtime.libraries import Kind, file_name, label
from epforge.runtime.machine import HERE, Machine
from epforge.sdk import Runtime
from epforge.verify.result import SmokeResult
from epforge.verify.smoke import run_smoke

# Variables that the smoke test inherits, and that can change its result.
_VARIABLE_PREFIXES = ("EPFORGE_", "LD_", "ORT_", "ASAN_", "TSAN_", "UBSAN_")


@dataclass(frozen=True)
class SmokeSettings:
    require_device: bool
    timeout: float
    #: Whether an earlier result stands if nothing that it depends on has changed.
    reuse: bool
    #: For what runs a foreign target.
    sources: Sources
    machine: Machine = HERE


def find_runtime(
    component: Component,
    tree: BuildTree,
    target: str,
    *,
    require_device: bool,
    machine: Machine = HERE,
) -> Runtime:
    options = component.sdk_options(require_device=require_device)
    module = load_sdk(component.provider)
    if machine.destination:
        runtime = hosts.find_runtime_there(component, tree, machine, require_device=require_device)
    elif is_foreign(target):
        find = getattr(module, "find_foreign_runtime", module.find_runtime)
        runtime = as_foreign(find(options, component.sdk, tree.root), target)
    else:
        runtime = module.find_runtime(options, component.sdk, tree.root)
    if require_device and runtime.kind != "hardware":
        raise HostError(
            f"--require-device was given, but {component.name} has no hardware to run on: "
            f"{runtime.description}",
            "Run `epforge doctor` to see what is missing.",
        )
    return runtime


def examine(
    component: Component,
    tree: BuildTree,
    target: str,
    *,
    require_device: bool,
    kind: Kind | None = None,
    machine: Machine = HERE,
) -> Outcome:
    """Audit the exports of its own library, or that of `kind`, and find where it would run."""
    kind = kind or component.provider.manifest.kind
    library = tree.library(component.name, kind, target)
    function = "epforge_add_custom_ops" if kind == "custom-ops" else "epforge_add_provider"
    for path in (library, tree.export_list(component.name, kind, target)):
        if not path.is_file():
            raise CheckError(
                f"The provider {component.name} has no {path}.",
                f"Run `epforge build`. Its CMakeLists.txt must call {function}.",
            )
    digest = sha256(library)
    exports = _audit(component.name, kind, tree, target, digest)
    runtime = find_runtime(component, tree, target, require_device=require_device, machine=machine)
    return Outcome(component, kind, library, digest, exports, runtime)


def _audit(name: str, kind: Kind, tree: BuildTree, target: str, digest: str) -> tuple[str, ...]:
    library, expected = tree.library(name, kind, target), tree.export_list(name, kind, target)
    memo = tree.state(f"{label(name, kind)}.audit.json")
    key = fingerprint(digest, sha256(expected), files=_package_files("epforge_symbols", "*.py"))
    if (stored := read_json(memo)).get("key") == key:
        return tuple(stored["exports"])

    from epforge_symbols.audit import audit
    from epforge_symbols.errors import SymbolsError

    try:
        result = audit(library, expected)
    except SymbolsError as error:
        if error.exit_status == HostError.exit_status:
            raise HostError(error.message, error.hint) from error
        # One of the two is damaged, and Ninja would take it for up to date for ever.
        library.unlink()
        expected.unlink()
        raise CheckError(error.message, "Run `epforge build` to make it anew.") from error
    if not result.ok:
        raise CheckError(result.describe())
    if is_windows(target):
        check_no_mingw_runtime(library)
    write_json(memo, {"key": key, "exports": result.exports})
    return result.exports


def smoke(
    outcome: Outcome, tree: BuildTree, record: Record, settings: SmokeSettings, progress: Progress
) -> Outcome:
    name, manifest = outcome.label, outcome.component.provider.manifest
    if settings.machine.destination:
        return replace(outcome, smoke=_smoke_there(outcome, settings, progress))
    memo = tree.state(f"{name}.smoke.json")
    key = _smoke_key(outcome, record.sanitize)
    if settings.reuse and (stored := read_json(memo)).get("key") == key:
        return replace(outcome, smoke=SmokeResult.from_dict(stored["result"]), smoke_reused=True)

    memo.unlink(missing_ok=True)
    if is_windows(record.target) and outcome.runtime.kind == "none":
        message = outcome.runtime.description
        return replace(outcome, smoke=SmokeResult("compiled only", "none", message=message))
    interpreter = None
    if is_foreign(record.target):
        interpreter = prepare_interpreter(record.target, newest_ort(), settings.sources, progress)
    with progress.step(f"Running the smoke test of {name}"), progress.following_log():
        result = run_smoke(
            library=outcome.library,
            provider_name=manifest.provider_name,
            models=manifest.smoke_models,
            runtime=outcome.runtime,
            sanitize=record.sanitize,
            interpreter=interpreter,
            timeout=settings.timeout,
            log=progress.log,
            kind=outcome.kind,
            directory=outcome.component.provider.directory,
        )
    if result.status != "failed":
        write_json(memo, {"key": key, "result": asdict(result)})
    return replace(outcome, smoke=result)


def _smoke_there(outcome: Outcome, settings: SmokeSettings, progress: Progress) -> SmokeResult:
    """No result is reused, because nothing here shows a change to the other machine."""
    provider, machine = outcome.component.provider, settings.machine
    job = {
        "library": outcome.library,
        "provider_name": provider.manifest.provider_name,
        "models": provider.manifest.smoke_models,
        "runtime": outcome.runtime,
        "timeout": settings.timeout,
        "kind": outcome.kind,
        "directory": provider.directory,
    }
    with progress.step(f"Running the smoke test of {outcome.label} on {machine.destination}"):
        return machine.call(hosts.smoke_there, job, progress)


def _smoke_key(outcome: Outcome, sanitize: str) -> str:
    runtime = outcome.runtime
    files = [*runtime.files, PACKAGE / "custom_ops.py"]
    if outcome.kind == "custom-ops":
        files.append(outcome.component.provider.directory / CASES_FILE)
    if outcome.kind == "onnxifi":
        files.append(outcome.library.with_name(file_name(outcome.component.name, "provider")))
    for package in ("models", "runtime", "smoke", "verify", "verify/onnxifi"):
        files += sorted((PACKAGE / package).glob("*.py"))
    # Another version is another file, and looking at it is much quicker than importing it.
    for package in ("onnxruntime", "onnx", "numpy"):
        files += _package_files(package, "__init__.py")
    return fingerprint(
        outcome.library_sha256,
        outcome.component.provider.manifest,
        asdict(runtime),
        sanitize,
        sys.version,
        {name: value for name, value in os.environ.items() if name.startswith(_VARIABLE_PREFIXES)},
        files=files,
    )


def _package_files(name: str, pattern: str) -> list[Path]:
    spec = importlib.util.find_spec(name)
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError(f"No module named {name!r}", name=name)
    return sorted(Path(spec.origin).parent.glob(pattern))
