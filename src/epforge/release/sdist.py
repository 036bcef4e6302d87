"""A provider's source distribution: a copy of epforge that has only this provider."""

import json
import shutil
from pathlib import Path

from epforge.base.locations import PACKAGE, SOURCE_ROOT
from epforge.build.ops.reduction import DEFAULT_FILE, Reduction
from epforge.build.providers import Provider
from epforge.fetch.downloads import LICENSES
from epforge.release.python_package import module_name, write_module
from epforge.runtime.interpreters import OLDEST_ORT
from epforge.runtime.libraries import cmake_target, kinds_built

ORT_HEADERS = "third_party/onnxruntime"

_SHARED = ("CMakeLists.txt", "LICENSE", "clients", "cmake", "providers/common", "tools/symbols")
_LEFT_OUT = shutil.ignore_patterns(".*", "__pycache__", "*~", "*.orig", "*.rej")

# A wheel neither bundles ORT nor depends on it, because several distributions provide that module.
_PYPROJECT = """\
[build-system]
requires = ["packaging>=24.2", "platformdirs>=4", "scikit-build-core>=1.2"]
build-backend = "epforge.release.backend"
backend-path = ["src"]

[project]
name = "{distribution}"
version = "{version}"
description = {description}
readme = "README.md"
license = "{license}"
license-files = ["LICENSE", "licenses/*/*"]
requires-python = ">=3.11"
dependencies = {dependencies}
classifiers = {classifiers}

[tool.scikit-build]
minimum-version = "build-system.requires"
build.targets = {targets}
cmake.define.EPFORGE_ONNXIFI = {onnxifi}
install.components = ["{module}_wheel"]
sdist.inclusion-mode = "manual"
sdist.exclude = ["__pycache__"]
wheel.packages = ["python/{module}"]
wheel.py-api = "py3"
wheel.reproducible = true
"""

_README = """\
# {distribution}

An execution provider for ONNX Runtime {oldest_ort} or later: {description}.

```python
import {module}

session = {module}.InferenceSession("model.onnx")
```

`python -m {module} app.py` runs an unedited application on it.
"""

_CUSTOM_OPS_README = """\
# {distribution}

Custom operators for ONNX Runtime {oldest_ort} or later: {description}.

```python
import onnxruntime
import {module}

options = onnxruntime.SessionOptions()
{module}.register(options)
session = onnxruntime.InferenceSession("model.onnx", options)
```
"""


def distribution_name(provider: Provider) -> str:
    return module_name(provider).replace("_", "-")


def stage_sources(
    provider: Provider, ort_headers: Path, root: Path, *, onnxifi: bool = False
) -> None:
    """Lay out in `root` the project that scikit-build-core makes the sdist from."""
    for name in _SHARED:
        _copy(SOURCE_ROOT / name, root / name)
    _copy(provider.directory, root / "providers" / provider.name)
    for part in PACKAGE.iterdir():
        if part != SOURCE_ROOT and not _LEFT_OUT(PACKAGE, [part.name]):
            _copy(part, root / "src/epforge" / part.name)
    kind = provider.manifest.kind
    is_provider = kind == "provider"
    # The core uses the C API alone, and custom operators also the C++ one.
    for header in ort_headers.glob("onnxruntime_*c_api.h" if is_provider else "onnxruntime_*.h"):
        _copy(header, root / ORT_HEADERS / header.name)
    # The package's other licences are those of what ORT's own library links.
    _copy(ort_headers / LICENSES / "LICENSE", root / "licenses/onnxruntime/LICENSE")
    for text in filter(Path.is_file, provider.directory.glob("LICEN[CS]E*")):
        _copy(text, root / "licenses" / distribution_name(provider) / text.name)

    module = module_name(provider)
    kinds = kinds_built(kind, onnxifi=onnxifi)
    facts = {
        "targets": json.dumps([cmake_target(provider.name, each) for each in kinds]),
        "onnxifi": json.dumps("onnxifi" in kinds),
        "distribution": distribution_name(provider),
        "module": module,
        "version": provider.manifest.version,
        "license": provider.manifest.release_license,
        "oldest_ort": OLDEST_ORT,
        "classifiers": json.dumps(_classifiers(provider)),
        "dependencies": json.dumps(provider.manifest.wheel_dependencies),
    }
    description = " ".join(provider.manifest.description.split())
    quoted = json.dumps(description, ensure_ascii=False)
    _write(root / "pyproject.toml", _PYPROJECT.format(**facts, description=quoted))
    readme = _README if is_provider else _CUSTOM_OPS_README
    _write(root / "README.md", readme.format(**facts, description=description.rstrip(".")))
    write_module(provider, root / "python" / module)


def _classifiers(provider: Provider) -> list[str]:
    platforms = provider.manifest.platforms
    systems = {"linux-": "POSIX :: Linux", "windows-": "Microsoft :: Windows"}
    named = [name for key, name in systems.items() if any(p.startswith(key) for p in platforms)]
    return [*(f"Operating System :: {name}" for name in named), "Typing :: Typed"]


def stage_reduction(provider: Provider, reduction: Reduction, root: Path) -> None:
    """In the sources, so that the sdist builds the same library as the release has."""
    _write(root / DEFAULT_FILE, reduction.source)
    _write(root / "python" / module_name(provider) / "required_operators.config", reduction.config)


def _copy(source: Path, target: Path) -> None:
    """Contents only: dates and permissions differ between clones."""
    target.parent.mkdir(parents=True, exist_ok=True)
    if not source.is_dir():
        shutil.copyfile(source, target)
        return
    names = [path.name for path in source.iterdir()]
    for name in set(names) - _LEFT_OUT(source, names):
        _copy(source / name, target / name)


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
