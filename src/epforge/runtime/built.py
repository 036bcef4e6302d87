"""A provider's library, with all that it takes to load it."""

import json
import os
from dataclasses import dataclass
from pathlib import Path

from epforge.base.errors import UsageError
from epforge.runtime.machine import HERE, Machine
from epforge.runtime.sanitizers import child_environment
from epforge.sdk import Runtime


@dataclass(frozen=True)
class BuiltProvider:
    name: str
    provider_name: str
    #: Its sources.
    directory: Path
    library: Path
    runtime: Runtime
    sanitize: str = ""
    #: Where `runtime` is.
    machine: Machine = HERE

    @property
    def environment(self) -> dict[str, str]:
        return environment_for(self.library, self.runtime, self.sanitize)


def environment_for(library: Path, runtime: Runtime, sanitize: str) -> dict[str, str]:
    """That of a process which loads `library`."""
    return os.environ | runtime.environment | child_environment(sanitize, library)


def read_built_providers(build_dir: Path) -> dict[str, BuiltProvider]:
    path = build_dir / "report.json"
    try:
        report = json.loads(path.read_text(encoding="utf-8"))
    except (OSError, ValueError) as error:
        raise UsageError(f"Cannot read {path}: {error}.", "Run `epforge build` first.") from None
    providers = {}
    for name, entry in report["providers"].items():
        if entry["kind"] != "provider":
            continue
        runtime = entry["runtime"]
        providers[name] = BuiltProvider(
            name,
            entry["provider_name"],
            Path(entry["directory"]),
            build_dir / entry["library"],
            Runtime(runtime["kind"], runtime["description"], runtime["environment"]),
            report["sanitize"],
        )
    return providers
