"""What a build has to do with the machine of --host: take its SDK, and send it the libraries."""

import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from epforge.base.files import fingerprint, sha256
from epforge.base.locations import cache_dir
from epforge.base.progress import Progress
from epforge.build.plan import Component, Request
from epforge.build.providers import Provider, load_sdk, sdk_options
from epforge.build.tree import MARKER, BuildTree
from epforge.fetch.downloads import cached
from epforge.runtime.libraries import kinds_built
from epforge.runtime.machine import Machine
from epforge.sdk import HostSdk, Runtime, Sdk
from epforge.verify.result import SmokeResult
from epforge.verify.smoke import run_smoke

#: Only the compiler reads these. Editing one changes nothing to send but the library.
_SOURCE_SUFFIXES = {".c", ".cc", ".cpp", ".cu", ".cuh", ".h", ".hpp", ".inc"}


def request_for(request: Request, machine: Machine, progress: Progress) -> Request:
    given = request.provider_options
    options = {
        each.name: options_for(each, given.get(each.name, {}), machine, progress)
        for each in request.providers
    }
    return replace(request, provider_options=given | options)


def options_for(
    provider: Provider, given: Mapping[str, Any], machine: Machine, progress: Progress
) -> dict[str, Any]:
    """`given`, with what the provider's `find_host_sdk` adds on another machine."""
    if not machine.destination or not hasattr(load_sdk(provider), "find_host_sdk"):
        return dict(given)

    def fill(scratch: Path) -> Path:
        (folder := scratch / "files").mkdir()
        machine.call(_copy_host_sdk, provider, given, folder, fills=folder)
        return folder

    machine.send(provider_files(provider))
    options, digest = machine.call(_describe_host_sdk, provider, given)
    folder = None
    if digest:  # By its contents, so that the hosts of a fleet share one copy and one build.
        title = f"Copying the SDK of {provider.name} from {machine.destination}"
        folder = cached(cache_dir() / "hosts" / f"{provider.name}-{digest}", title, fill, progress)
    return {**given, **options, "host_files": str(folder or "")}


def _find_host_sdk(provider: Provider, given: Mapping[str, Any]) -> HostSdk:
    options = sdk_options(provider, given, require_device=False)
    found: HostSdk = load_sdk(provider).find_host_sdk(options)  # type: ignore[attr-defined]
    return found


def _describe_host_sdk(provider: Provider, given: Mapping[str, Any]) -> tuple[dict[str, str], str]:
    found = _find_host_sdk(provider, given)
    digests = {name: sha256(path) for name, path in found.files.items()}
    return found.options, fingerprint(digests)[:12] if digests else ""


def _copy_host_sdk(provider: Provider, given: Mapping[str, Any], folder: Path) -> None:
    for name, path in _find_host_sdk(provider, given).files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, folder / name)


def provider_files(provider: Provider) -> Iterator[Path]:
    """All of its folder that its Python might read."""
    return (path for path in _files_in(provider.directory) if path.suffix not in _SOURCE_SUFFIXES)


def _files_in(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        hidden = [name for name in (*folders, *names) if name.startswith((".", "__pycache__"))]
        folders[:] = [
            n for n in folders if n not in hidden and not Path(parent, n, MARKER).exists()
        ]
        yield from (Path(parent, name) for name in names if name not in hidden)


def find_runtime_there(
    component: Component, tree: BuildTree, machine: Machine, *, require_device: bool
) -> Runtime:
    """This also sends what the tree has for the provider. The answer's paths are the machine's."""
    provider, name, sdk = component.provider, component.name, component.sdk
    kinds = kinds_built(provider.manifest.kind, onnxifi=True)
    libraries = [tree.library(name, kind) for kind in kinds]
    machine.send([*provider_files(provider), *libraries, *_files_in(tree.root / "emulator" / name)])
    # As a text, the SDK's home is taken for the same place there, and not for a file to send.
    question = provider, component.options, replace(sdk, home=None), sdk.home and str(sdk.home)
    runtime = machine.call(_find_runtime, *question, tree.root, require_device, verbatim=True)
    if runtime.kind != "none" and (more := getattr(load_sdk(provider), "runtime_files", None)):
        machine.send(more(tree.root))
    return runtime


def _find_runtime(
    provider: Provider,
    given: Mapping[str, Any],
    sdk: Sdk,
    home: str | None,
    build_dir: Path,
    require_device: bool,
) -> Runtime:
    options = sdk_options(provider, given, require_device=require_device)
    sdk = replace(sdk, home=Path(home) if home else None)
    return replace(load_sdk(provider).find_runtime(options, sdk, build_dir), files=())


def smoke_there(settings: dict[str, Any], progress: Progress) -> SmokeResult:
    """`settings` are those of `run_smoke`. The log goes to `progress`."""
    with tempfile.TemporaryDirectory(prefix="epforge-") as folder:
        result = run_smoke(**settings, log=Path(folder, "log"))
        progress.record(Path(folder, "log").read_text(encoding="utf-8").rstrip())
    return result
