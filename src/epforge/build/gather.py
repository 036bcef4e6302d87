"""Gathers an offline bundle."""

import email
import tarfile
import tomllib
import zipfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name, parse_wheel_filename

from epforge import __version__
from epforge.base import checksums
from epforge.base.errors import UsageError
from epforge.base.files import read_json
from epforge.base.locations import SOURCE_ROOT
from epforge.base.output_folder import publishing_folder
from epforge.base.progress import Progress
from epforge.base.replacement import write_json
from epforge.base.targets import machine_of
from epforge.build.providers import Provider, load_sdk
from epforge.fetch import bundle, ort_headers
from epforge.fetch.downloads import Package, download, read_pin
from epforge.fetch.prefixes import LOCKS, Prefix, install, read_lock
from epforge.fetch.sources import Sources
from epforge.sdk.toolchain import compiler_lock

# With the tests, an offline host can certify its hardware too.
_GROUPS = ("nox", "tests")


@dataclass(frozen=True)
class Order:
    #: Each provider, with each of its targets.
    builds: list[tuple[Provider, str]]
    targets: list[str]
    python: str
    with_python: bool
    with_compiler: bool


def gather(order: Order, out: Path, sources: Sources, progress: Progress) -> None:
    pythons = {target: _python_lock(order, target) for target in order.targets if order.with_python}
    packages: list[Package] = [read_pin(ort_headers.PIN)]
    for target in order.targets if order.with_compiler else ():
        packages += compiler_lock(target, host=target).packages

    with publishing_folder(out, _is_bundle, [Path(sources.conda_channel)], progress) as draft:
        for target in order.targets:
            with progress.step(f"Downloading Python packages for {target}"):
                _download_wheels(order.python, target, draft / "wheels", sources, progress)
        with progress.step("Downloading conda-forge packages"):
            for done, package in enumerate(dict.fromkeys(packages)):
                progress.advance(done, len(packages), package.name)
                (draft / "conda" / package.file).parent.mkdir(parents=True, exist_ok=True)
                download(package, sources.conda_channel, draft / "conda" / package.file)
        for provider, target in order.builds:
            if gather_sdk := getattr(load_sdk(provider), "gather_sdk", None):
                (draft / "sdk" / provider.name).mkdir(parents=True, exist_ok=True)
                gather_sdk(draft / "sdk" / provider.name, target, sources, progress)
        for target, prefix in pythons.items():
            folder = install(prefix, sources, progress)
            with progress.step(f"Packing Python {order.python} for {target}"):
                _pack(folder, draft / "python" / f"{target}.tar.gz")

        files = sorted(filter(Path.is_file, draft.rglob("*")))
        index = {
            "schema": bundle.SCHEMA,
            "epforge": __version__,
            "providers": sorted({provider.name for provider, _ in order.builds}),
            "targets": order.targets,
            "python": order.python,
            "compiler": order.with_compiler,
        }
        write_json(draft / bundle.INDEX, index)
        # With the index last, a list that was cut short is noticed.
        checksums.write(draft, [*files, draft / bundle.INDEX])


def _is_bundle(folder: Path) -> bool:
    own = {bundle.INDEX, checksums.FILE_NAME, *bundle.FOLDERS}
    return "targets" in read_json(folder / bundle.INDEX) and all(
        path.name in own for path in folder.iterdir()
    )


def _python_lock(order: Order, target: str) -> Prefix:
    if prefix := read_lock(f"python-{order.python}-{target}"):
        return prefix
    known = sorted(path.name.split("-")[1] for path in LOCKS.glob(f"python-*-{target}.txt"))
    raise UsageError(
        f"--with-python cannot carry Python {order.python}.", f"Use --python {', '.join(known)}."
    )


def _download_wheels(
    python: str, target: str, folder: Path, sources: Sources, progress: Progress
) -> None:
    project = tomllib.loads((SOURCE_ROOT / "pyproject.toml").read_text(encoding="utf-8-sig"))
    wanted = list(project["project"]["dependencies"])
    for group in _GROUPS:
        wanted += project["dependency-groups"][group]
    environment = {
        "python_version": python,
        "python_full_version": f"{python}.0",
        "platform_machine": machine_of(target),
        "extra": "",
    }
    own = folder.with_name(f"wheels-{target}")
    # pip judges markers by the Python that runs it, and so misses what only the target needs.
    while True:
        sources.pip("download", ["--dest", own, *wanted], target, python, progress)
        missing = sorted(set(_unmet(list(own.glob("*.whl")), environment)) - set(wanted))
        if not missing:
            break
        wanted += missing
    folder.mkdir(exist_ok=True)
    for wheel in list(own.iterdir()):
        wheel.rename(folder / wheel.name)
    own.rmdir()


def _unmet(wheels: list[Path], environment: dict[str, str]) -> Iterable[str]:
    present = {parse_wheel_filename(wheel.name)[0] for wheel in wheels}
    for wheel in wheels:
        with zipfile.ZipFile(wheel) as archive:
            [folder] = (p for p in zipfile.Path(archive).iterdir() if p.name.endswith(".dist-info"))
            metadata = email.message_from_bytes((folder / "METADATA").read_bytes())
        for need in map(Requirement, metadata.get_all("Requires-Dist", [])):
            applies = need.marker is None or need.marker.evaluate(environment)
            if applies and canonicalize_name(need.name) not in present:
                yield f"{need.name}{need.specifier}"


def _pack(folder: Path, archive: Path) -> None:
    """As a tarball, because the host that lacks a Python has only tar to unpack it with."""
    archive.parent.mkdir(exist_ok=True)
    with tarfile.open(archive, "w:gz", compresslevel=6) as tar:
        tar.add(folder, arcname=".")
