"""manifest.json and the SBOM: what each artifact was built against, and where it was tested."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from epforge import __version__
from epforge.base.files import sha256
from epforge.base.locations import host_platform
from epforge.base.targets import is_foreign, is_windows
from epforge.build.plan import Component
from epforge.fetch.downloads import Package
from epforge.fetch.prefixes import Prefix
from epforge.release.sdist import distribution_name
from epforge.sdk import Ingredient
from epforge.verify.result import SmokeResult

SCHEMA = 1
MANIFEST = "manifest.json"
SBOM = "sbom.cdx.json"


@dataclass(frozen=True)
class Binary:
    """One provider's library for one target."""

    target: str
    compiler: Prefix
    sha256: str
    build_id: str
    exports: tuple[str, ...]
    tests: tuple[SmokeResult, ...]
    ingredients: tuple[Ingredient, ...] = ()
    #: The ONNXIFI backend beside it.
    onnxifi: "Binary | None" = None
    #: The version of Wine, if that ran the tests.
    wine: str | None = None


@dataclass(frozen=True)
class Artifact:
    path: Path
    kind: Literal["sdist", "wheel", "tarball", "debug"]
    component: Component
    binary: Binary | None = None


def manifest(version: str, artifacts: Sequence[Artifact], ort_headers: Package) -> dict[str, Any]:
    return {
        "schema": SCHEMA,
        "version": version,
        "epforge": __version__,
        "artifacts": [_describe(artifact, ort_headers) for artifact in artifacts],
    }


def _describe(artifact: Artifact, ort_headers: Package) -> dict[str, Any]:
    entry = {
        "file": artifact.path.name,
        "kind": artifact.kind,
        "provider": artifact.component.name,
        "size": artifact.path.stat().st_size,
        "sha256": sha256(artifact.path),
    }
    binary, sdk = artifact.binary, artifact.component.sdk
    if binary is None:
        return entry | {"built_against": {"onnxruntime_headers": ort_headers.version}}
    return entry | {
        "target": binary.target,
        **_describe_library(binary),
        **({"onnxifi": _describe_library(binary.onnxifi)} if binary.onnxifi else {}),
        "built_against": {
            "sdk": {"kind": sdk.kind, "version": sdk.version},
            "onnxruntime_headers": ort_headers.version,
            "gcc": _version_of(binary.compiler, "gxx_impl"),
            **_c_library(binary),
            "toolchain": {package.file: package.sha256 for package in binary.compiler.packages},
        },
    }


def _c_library(binary: Binary) -> dict[str, str]:
    if is_windows(binary.target):
        return {"mingw_w64": _version_of(binary.compiler, "m2w64-sysroot")}
    return {"glibc": _version_of(binary.compiler, "sysroot")}


def _describe_library(binary: Binary) -> dict[str, Any]:
    return {
        "library": {"sha256": binary.sha256, "build_id": binary.build_id},
        "exports": list(binary.exports),
        "tests": [_describe_test(test, binary) for test in binary.tests],
    }


def _describe_test(test: SmokeResult, binary: Binary) -> dict[str, Any]:
    return {
        "onnxruntime": test.ort_version,
        "host": host_platform(),
        "qemu": is_foreign(binary.target) and not binary.wine,
        "wine": binary.wine,
        "ran_on": test.ran_on,
        "device": test.device,
        "status": test.status,
        "models": [model.name for model in test.models],
    }


def _version_of(compiler: Prefix, name: str) -> str:
    return next(each.version for each in compiler.packages if each.name.startswith(name))


def sbom(artifacts: Sequence[Artifact], ort_headers: Package) -> dict[str, Any]:
    """CycloneDX. It has no date and no serial number, so that it can be reproduced."""
    components: dict[str, dict[str, Any]] = {}
    dependencies = []
    for artifact in artifacts:
        inside = _ingredients(artifact, ort_headers)
        for component in (_artifact_component(artifact), *inside):
            components[component["bom-ref"]] = component
        refs = [each["bom-ref"] for each in inside]
        dependencies.append({"ref": artifact.path.name, "dependsOn": refs})
    tool = {"type": "application", "name": "epforge", "version": __version__}
    return {
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "version": 1,
        "metadata": {"tools": {"components": [tool]}},
        "components": list(components.values()),
        "dependencies": dependencies,
    }


def _artifact_component(artifact: Artifact) -> dict[str, Any]:
    provider = artifact.component.provider
    name, version, file = distribution_name(provider), provider.manifest.version, artifact.path.name
    ecosystem = "pypi" if artifact.kind in ("sdist", "wheel") else "generic"
    return _library(name, version, provider.manifest.release_license) | {
        "bom-ref": file,
        "purl": f"pkg:{ecosystem}/{name}@{version}?file_name={file}",
        "hashes": [{"alg": "SHA-256", "content": sha256(artifact.path)}],
    }


def _ingredients(artifact: Artifact, ort_headers: Package) -> list[dict[str, Any]]:
    found = [_library("onnxruntime-headers", ort_headers.version, "MIT")]
    if artifact.binary is None:
        return found
    gcc = _version_of(artifact.binary.compiler, "gxx_impl")
    found.append(_library("libstdc++", gcc, "GPL-3.0-or-later WITH GCC-exception-3.1"))
    if is_windows(artifact.binary.target):
        mingw = _version_of(artifact.binary.compiler, "m2w64-sysroot")
        found.append(_library("mingw-w64-crt", mingw, "ZPL-2.1"))
        found.append(_library("winpthreads", mingw, "MIT AND BSD-3-Clause"))
    if linked := artifact.binary.ingredients:
        found += [_library(each.name, each.version, each.license) for each in linked]
    elif (sdk := artifact.component.sdk).version:
        found.append(_library(f"{artifact.component.name}-{sdk.kind}", sdk.version))
    return found


def _library(name: str, version: str, licence: str = "") -> dict[str, Any]:
    component = {
        "type": "library",
        "bom-ref": f"{name}@{version}",
        "name": name,
        "version": version,
    }
    return component | ({"licenses": [{"expression": licence}]} if licence else {})
