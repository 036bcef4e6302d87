"""Writes the Python package of a provider's wheel."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path

from epforge.build.providers import Provider
from epforge.runtime.interpreters import OLDEST_ORT

#: The same for every provider. It reads what differs from facts.json.
_SOURCES = Path(__file__).with_name("module")


def module_name(provider: Provider) -> str:
    return f"epforge_{provider.name}"


def write_module(
    provider: Provider, folder: Path, library: Path | None = None, variables: Mapping[str, str] = {}
) -> None:
    """All but the library. That is to lie in `folder`, unless `library` says where it stays."""
    manifest = provider.manifest
    files = {"py.typed": ""}
    if manifest.kind == "provider":
        for path in _SOURCES.rglob("[!.]*.py"):
            files[path.relative_to(_SOURCES).as_posix()] = path.read_text(encoding="utf-8")
        facts = {
            "version": manifest.version,
            "ep_name": manifest.provider_name,
            "oldest_ort": OLDEST_ORT,
            "built_in": asdict(manifest.stands_in_for),
            "library": str(library or ""),
            "environment": dict(variables),
        }
        files["facts.json"] = json.dumps(facts, indent=2) + "\n"
    else:
        template = Path(__file__).with_name("custom_ops_template.py").read_text(encoding="utf-8")
        source = template.replace("# `epforge package` fills these in.\n", "")
        files["__init__.py"] = source.replace("@VERSION@", manifest.version)

    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
