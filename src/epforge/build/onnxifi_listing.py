"""Finds the ONNXIFI libraries in a folder, and has a child process ask each for its backends."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from epforge.base.child import Child, ChildError
from epforge.base.errors import UsageError
from epforge.base.text import short
from epforge.build.tree import BuildTree
from epforge.runtime.built import read_built_providers
from epforge.runtime.libraries import LOADING, file_name
from epforge.verify.onnxifi.host import describe_backends

_PATTERN = file_name("*", "onnxifi")
_TIMEOUT_SECONDS = 120


@dataclass(frozen=True)
class Listing:
    library: Path
    backends: list[dict[str, Any]] = field(default_factory=list)
    #: Whether it failed to load or to answer.
    failed: bool = False
    #: Why it failed, or has no backend.
    message: str = ""
    emulated: bool = False


def list_libraries(folder: Path) -> list[Listing]:
    """`folder` may also be a build tree."""
    folder = folder.resolve()
    if BuildTree(folder).is_marked():
        folder /= "lib"
    libraries = sorted(folder.glob(_PATTERN))
    if not libraries:
        problem = f"has no {_PATTERN}" if folder.is_dir() else "is not a folder"
        raise UsageError(f"{folder} {problem}.", "`epforge build --onnxifi` makes such libraries.")
    return [_examine(library) for library in libraries]


def _examine(library: Path) -> Listing:
    # In a build tree it runs where its smoke test does, which may be an emulator.
    tree = BuildTree(library.parents[1])
    built = read_built_providers(tree.root) if tree.is_marked() and tree.report.exists() else {}
    provider = {tree.library(name, "onnxifi"): each for name, each in built.items()}.get(library)
    environment = provider.environment if provider else os.environ
    reply = Child(environment, _TIMEOUT_SECONDS).call(describe_backends, library)
    printed = reply.printed_since(LOADING)[-1:]
    if reply.error:
        reasons = [] if isinstance(reply.error, ChildError) else printed
        return Listing(library, failed=True, message=short(": ".join([str(reply.error), *reasons])))
    if not reply.result():
        return Listing(library, message=short(": ".join(["no backend", *printed])))
    emulated = provider is not None and provider.runtime.kind == "emulated"
    return Listing(library, reply.result(), emulated=emulated)
