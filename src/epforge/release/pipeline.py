"""Puts the stages of a release in order. Nothing is released until all have passed."""

import shutil
import sys
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from epforge_symbols.audit import audit

from epforge.base import checksums
from epforge.base.errors import CheckError, UsageError
from epforge.base.files import read_json, sha256
from epforge.base.locations import SOURCE_ROOT, cache_dir
from epforge.base.output_folder import publishing_folder
from epforge.base.progress import Progress
from epforge.base.replacement import write_json
from epforge.base.targets import is_windows
from epforge.build.ops.reduction import Reduction
from epforge.build.ownership import check_outside, discard, recording
from epforge.build.paths import check_path
from epforge.build.plan import Component, check_onnxifi, find_component
from epforge.build.prepare import copy_licenses, prepare_sdk
from epforge.build.proof import SmokeSettings, find_runtime
from epforge.build.providers import Provider
from epforge.build.tree import BuildTree
from epforge.fetch import ort_headers
from epforge.fetch.downloads import fetch, read_pin
from epforge.fetch.prefixes import install
from epforge.release import inspection, previous
from epforge.release.archives import release_date, write_tarball
from epforge.release.builder import Builder
from epforge.release.manifest import MANIFEST, SBOM, Artifact, Binary, manifest, sbom
from epforge.release.python_package import module_name
from epforge.release.sdist import distribution_name, stage_reduction, stage_sources
from epforge.runtime.interpreters import OLDEST_ORT, newest_ort, prepare_interpreter, require_runner
from epforge.runtime.libraries import Kind, file_name, kinds_built, label
from epforge.runtime.wine import find_wine
from epforge.sdk import Preparation, Prepared
from epforge.sdk.ninja import wait_for_orphans
from epforge.sdk.toolchain import Toolchain, pinned_toolchain
from epforge.verify.result import SmokeResult
from epforge.verify.smoke import run_smoke


@dataclass(frozen=True)
class Order:
    #: Each provider, with each of its targets.
    builds: list[tuple[Provider, str]]
    provider_options: dict[str, dict[str, Any]]
    tree: BuildTree
    out: Path
    previous: Path | None
    onnxifi: bool
    jobs: int
    reduction: Reduction | None = None


def make_release(order: Order, settings: SmokeSettings, progress: Progress) -> dict[str, Any]:
    """Returns the manifest."""
    version = _common_version(order)
    components = _check(order, settings, progress)
    toolchains = {target: pinned_toolchain(target) for _, target in order.builds}
    tree, pin = order.tree, read_pin(ort_headers.PIN)
    is_replaceable = partial(_is_release_of, version)
    inputs = [order.previous, Path(settings.sources.conda_channel)]
    with (
        publishing_folder(order.out, is_replaceable, inputs, progress) as draft,
        tree.claim(progress),
        recording(tree),
    ):
        progress.start_log(tree.root / "package.log")
        wait_for_orphans(tree.root, progress)
        work = tree.root / "release"
        discard(tree, work)
        if work.exists():
            raise UsageError(
                f"{work} has files that epforge did not write, and a release needs it empty.",
                "Move them away, or give --build-dir another folder.",
            )
        headers = fetch(pin, settings.sources.conda_channel, progress)
        builder = Builder(tree, order.jobs, progress)

        artifacts = []
        for part in components:
            folder = work / part.name
            kinds = kinds_built(part.provider.manifest.kind, onnxifi=order.onnxifi)
            jobs = [
                _Job(part, kinds, target, toolchains[target], folder / target, builder, settings)
                for provider, target in order.builds
                if provider == part.provider
            ]
            stage_sources(part.provider, headers, folder / "staged", onnxifi=order.onnxifi)
            if order.reduction:
                stage_reduction(part.provider, order.reduction, folder / "staged")
            copy_licenses(jobs[0].prepare(), folder / "staged/licenses")
            sdist = builder.sdist(part.name, folder / "staged", folder / "sdist")
            artifacts.append(Artifact(sdist, "sdist", part))
            for job in jobs:
                artifacts += job.make_artifacts(sdist, order.previous)

        for artifact in artifacts:
            shutil.copyfile(artifact.path, draft / artifact.path.name)
        document = manifest(version, artifacts, pin)
        if order.reduction:
            document["ops_config"] = order.reduction.config
        write_json(draft / MANIFEST, document)
        write_json(draft / SBOM, sbom(artifacts, pin))
        checksums.write(draft, sorted(draft.iterdir()))
    return document


def _common_version(order: Order) -> str:
    versions = {provider.name: provider.manifest.version for provider, _ in order.builds}
    version, *others = set(versions.values())
    if others:
        each = ", ".join(f"{name} {version}" for name, version in versions.items())
        raise UsageError(
            f"A release has one version, and these differ: {each}.",
            "Choose those of one version with --providers.",
        )
    return version


def _check(order: Order, settings: SmokeSettings, progress: Progress) -> list[Component]:
    """Refuses what cannot work before anything is downloaded or compiled."""
    release_date()
    out, root = order.out.resolve(), order.tree.root
    if root.is_relative_to(out) or out.is_relative_to(root):
        raise UsageError(f"{out} and the build tree {root} overlap.", "Give --out another folder.")
    for path in (root, cache_dir(), Path(sys.executable)):
        check_path(path)
    order.tree.check_usable()
    check_outside(order.tree, [order.previous, *(each.directory for each, _ in order.builds)])
    if order.onnxifi:
        check_onnxifi(*zip(*order.builds, strict=True))
    components = {
        provider.name: find_component(provider, order.provider_options, settings.require_device)
        for provider, _ in order.builds
    }
    if order.previous:
        providers = [component.provider for component in components.values()]
        previous.check_previous(order.previous, providers, progress, onnxifi=order.onnxifi)
    for provider, target in order.builds:
        require_runner(target)
        if settings.require_device:
            find_runtime(components[provider.name], order.tree, target, require_device=True)
    return list(components.values())


def _is_release_of(version: str, folder: Path) -> bool:
    """A release of another version is someone's record, and is never replaced."""
    stored = read_json(folder / MANIFEST)
    if stored.get("version") != version or "artifacts" not in stored:
        return False
    own = {MANIFEST, SBOM, checksums.FILE_NAME, *(each["file"] for each in stored["artifacts"])}
    return all(path.name in own for path in folder.iterdir())


@dataclass(frozen=True)
class _Job:
    """One provider for one target."""

    part: Component
    #: Of the libraries in its wheel.
    kinds: list[Kind]
    target: str
    tools: Toolchain
    work: Path
    builder: Builder
    settings: SmokeSettings

    @property
    def cmake_tree(self) -> BuildTree:
        return BuildTree(self.work / "build")

    @property
    def module(self) -> str:
        return module_name(self.part.provider)

    def prepare(self) -> Prepared:
        assert self.tools.prefix is not None
        sources, progress = self.settings.sources, self.builder.progress
        install(self.tools.prefix, sources, progress)
        job = Preparation(self.target, self.tools, sources, self.builder.jobs, progress)
        return prepare_sdk(self.part, job)

    def make_artifacts(self, sdist: Path, earlier: Path | None) -> list[Artifact]:
        prepared = self.prepare()
        wheel = self.builder.wheel(self.part, prepared, self.target, self.tools, sdist, self.work)
        self._install(wheel)
        libraries = [self._installed(kind) for kind in self.kinds]
        paths = [self.builder.tree.root, SOURCE_ROOT, cache_dir(), self.part.provider.directory]
        inspection.check_wheel(wheel, libraries, self.target, paths)
        exports = {kind: self._audit(kind) for kind in self.kinds}
        if earlier:
            previous.check_exports_kept(earlier, self.part.provider, self.target, libraries)

        # The rest of the tree has what the provider is tested on, such as an emulator.
        command = [str(self.tools.cmake), "--build", str(self.cmake_tree.root)]
        self.builder.run(f"Compiling the test support of {self.part.name}", command)
        binary, *backends = (self._prove(kind, exports[kind]) for kind in self.kinds)
        binary = replace(
            binary, ingredients=prepared.ingredients, onnxifi=next(iter(backends), None)
        )
        provider = self.part.provider
        stem = f"{distribution_name(provider)}-{provider.manifest.version}-{self.target}"
        return [
            Artifact(wheel, "wheel", self.part, binary),
            Artifact(self._tarball(stem, libraries), "tarball", self.part, binary),
            Artifact(self._debug_symbols(stem), "debug", self.part, binary),
        ]

    def _installed(self, kind: Kind) -> Path:
        return self.work / "site" / self.module / file_name(self.part.name, kind, self.target)

    def _audit(self, kind: Kind) -> tuple[str, ...]:
        expected = self.cmake_tree.export_list(self.part.name, kind, self.target)
        audited = audit(self._installed(kind), expected)
        if not audited.ok:
            raise CheckError(audited.describe())
        return audited.exports

    def _prove(self, kind: Kind, exports: tuple[str, ...]) -> Binary:
        assert self.tools.prefix is not None
        library = self._installed(kind)
        tests = tuple(self._smoke(kind, ort) for ort in dict.fromkeys([OLDEST_ORT, newest_ort()]))
        build_id = inspection.build_id(library)
        binary = Binary(self.target, self.tools.prefix, sha256(library), build_id, exports, tests)
        return replace(binary, wine=find_wine().version) if is_windows(self.target) else binary

    def _install(self, wheel: Path) -> None:
        """Install the wheel in a folder that has nothing else."""
        words: list[str | Path] = [
            "--no-index",
            "--no-deps",
            "--no-compile",
            "--target",
            self.work / "site",
            wheel,
        ]
        self.settings.sources.pip("install", words, self.target, "3.11", self.builder.progress)

    def _smoke(self, kind: Kind, ort: str) -> SmokeResult:
        progress, settings, facts = (
            self.builder.progress,
            self.settings,
            self.part.provider.manifest,
        )
        python = prepare_interpreter(self.target, ort, settings.sources, progress)
        runtime = find_runtime(
            self.part, self.cmake_tree, self.target, require_device=settings.require_device
        )
        subject = f"{label(self.part.name, kind)} for {self.target} on ONNX Runtime {ort}"
        with progress.step(f"Testing {subject}"), progress.following_log():
            result = run_smoke(
                library=self._installed(kind),
                provider_name=facts.provider_name,
                models=facts.smoke_models,
                runtime=runtime,
                timeout=settings.timeout,
                log=progress.log,
                interpreter=replace(python, packages=(self.work / "site", *python.packages)),
                module=self.module,
                kind=kind,
                directory=self.part.provider.directory,
            )
        if result.status == "failed":
            raise CheckError(
                f"The smoke test of {subject} failed: {result.message}",
                f"Nothing was released. The full log is {progress.log}",
            )
        return result

    def _tarball(self, stem: str, tested_libraries: list[Path]) -> Path:
        folder = self.work / "tarball"
        command = (self.tools.cmake, "--install", self.cmake_tree.root, "--prefix", folder)
        self.builder.run(f"Packing {stem}", [*command, "--component", self.module])
        for library in tested_libraries:
            shutil.copyfile(library, folder / "lib" / library.name)
        shutil.copytree(self.work / "source/licenses", folder / "licenses")
        shutil.copyfile(self.work / "source/LICENSE", folder / "LICENSE")
        return write_tarball(folder, self.work / f"{stem}.tar.gz")

    def _debug_symbols(self, stem: str) -> Path:
        objcopy = self.tools.compiler[0].removesuffix("g++") + "objcopy"
        for kind in self.kinds:
            build_id = inspection.build_id(self._installed(kind))
            # Where debuggers look, below their folder of debug files.
            symbols = self.work / "debug/.build-id" / build_id[:2] / f"{build_id[2:]}.debug"
            symbols.parent.mkdir(parents=True, exist_ok=True)
            library = self.cmake_tree.library(self.part.name, kind, self.target)
            command: list[str | Path] = [objcopy, "--only-keep-debug", library, symbols]
            self.builder.run(f"Packing {stem}-debug", command)
        return write_tarball(self.work / "debug", self.work / f"{stem}-debug.tar.gz")
