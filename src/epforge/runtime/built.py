"""The providers in a build tree, as its report describes them."""

import json
from dataclasses import dataclass
from pathlib import Path

from epforge.base.errors import UsageError
from epforge.sdk import Runtime


@dataclass(frozen=True)
class BuiltProvider:
    name: str
    provider_name: str
    #: Its sources.
    directory: Path
    library: Path
    runtime: Runtime


def read_built_providers(build_dir: Path) -> dict[str, BuiltProvider]:
    path = build_dir / "report.json"
    try:
        report = json.loads(path.read_text(encoding="utf-8"))
    except (OSError, ValueError) as error:
        raise UsageError(f"Cannot read {path}: {error}.", "Run `epforge build` first.") from None
    providers = {}
    for name, entry in report["providers"].items():
        if entry.get("kind", "provider") != "provider":
            continue
        runtime = entry["runtime"]
        providers[name] = BuiltProvider(
            name,
            entry["provider_name"],
            Path(entry["directory"]),
            build_dir / entry["library"],
            Runtime(runtime["kind"], runtime["description"], runtime["environment"]),
        )
    return providers
