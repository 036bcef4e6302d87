"""Installs a provider's module so that it loads the library in a build tree."""

import base64
import hashlib
import sys
import tempfile
import zipfile
from pathlib import Path

from epforge.base.errors import HostError
from epforge.base.programs import run
from epforge.build.providers import Provider
from epforge.release.python_package import module_name, write_module
from epforge.sdk import Runtime

_WHEEL = "Wheel-Version: 1.0\nGenerator: epforge\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def install_module(provider: Provider, library: Path, runtime: Runtime, python: Path) -> None:
    """As a wheel, so that pip can list it, remove it, and replace it with a release."""
    # The loader has read its own variables before any module is imported.
    variables = {k: v for k, v in runtime.environment.items() if k.startswith("EPFORGE_")}
    with tempfile.TemporaryDirectory() as scratch:
        contents = Path(scratch, "contents")
        write_module(provider, contents / module_name(provider), library, variables)
        wheel = _pack(provider, contents)
        pip = [sys.executable, "-I", "-m", "pip", "--python", str(python), "install"]
        flags = ["--no-index", "--no-deps", "--force-reinstall", "--disable-pip-version-check"]
        finished = run([*pip, *flags, wheel])
    if finished.status != 0:
        raise HostError(
            f"pip cannot install {module_name(provider)} for {python}: {finished.complaint}",
            "Activate a virtual environment of Python 3.11 or later, or name one with --python.",
        )


def _pack(provider: Provider, contents: Path) -> Path:
    name, version = module_name(provider), f"{provider.manifest.version}+develop"
    paths = sorted(path for path in contents.rglob("*") if path.is_file())
    files = {path.relative_to(contents).as_posix(): path.read_bytes() for path in paths}
    info = f"{name}-{version}.dist-info"
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\nRequires-Python: >=3.11\n"
    files |= {f"{info}/METADATA": metadata.encode(), f"{info}/WHEEL": _WHEEL.encode()}
    record = [f"{path},sha256={_digest(data)},{len(data)}\n" for path, data in files.items()]
    files[f"{info}/RECORD"] = "".join([*record, f"{info}/RECORD,,\n"]).encode()

    wheel = contents.with_name(f"{name}-{version}-py3-none-any.whl")
    with zipfile.ZipFile(wheel, "w") as archive:
        for path, data in files.items():
            archive.writestr(path, data)
    return wheel


def _digest(data: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
