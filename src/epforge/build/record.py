"""What a tree's libraries were built with, so that `smoke` can run them in the same way."""

from dataclasses import dataclass
from pathlib import Path

from epforge.base.errors import UsageError
from epforge.base.files import read_json
from epforge.base.replacement import write_json
from epforge.build.plan import Component
from epforge.build.providers import open_provider
from epforge.build.report import sdk_document
from epforge.build.tree import BuildTree
from epforge.sdk import Sdk

_FILE = "built.json"
_SCHEMA = 2


@dataclass(frozen=True)
class Record:
    target: str
    config: str
    sanitize: str
    components: list[Component]
    onnxifi: bool = False


def forget_record(tree: BuildTree) -> None:
    tree.state(_FILE).unlink(missing_ok=True)


def write_record(tree: BuildTree, record: Record) -> None:
    components = [
        {
            "directory": part.provider.directory,
            "options": part.options,
            "sdk": sdk_document(part.sdk) | {"cmake_defines": part.sdk.cmake_defines},
        }
        for part in record.components
    ]
    write_json(tree.state(_FILE), {"schema": _SCHEMA, **vars(record), "components": components})


def read_record(tree: BuildTree) -> Record:
    stored = read_json(tree.state(_FILE))
    if stored.get("schema") != _SCHEMA:
        raise no_build(tree)
    components = []
    for part in stored["components"]:
        home = part["sdk"]["home"]
        sdk = Sdk(**part["sdk"] | {"home": home and Path(home)})
        components.append(Component(open_provider(Path(part["directory"])), part["options"], sdk))
    settings = (stored["target"], stored["config"], stored["sanitize"])
    return Record(*settings, components, stored["onnxifi"])


def no_build(tree: BuildTree) -> UsageError:
    return UsageError(
        f"There is no finished build in {tree.root}.",
        "Run `epforge build` first, with the same --build-dir, --target, --config and --sanitize.",
    )
