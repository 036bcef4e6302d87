"""The stages that CMake and Ninja carry out."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from epforge.base.files import fingerprint, read_json, sha256
from epforge.base.progress import Progress
from epforge.base.replacement import write_json
from epforge.build.ownership import discard
from epforge.build.plan import Plan
from epforge.build.tree import BuildTree
from epforge.sdk.diagnostics import count_warnings
from epforge.sdk.ninja import discard_unfinished, run_tool, was_cut_short

# CMake reads these when it configures, and never again.
_VARIABLE_PREFIXES = ("CMAKE_", "CXXFLAGS", "LDFLAGS")


def configure(plan: Plan, progress: Progress) -> None:
    """Configure the tree, unless it already is in just this way."""
    tree = plan.tree
    record = tree.state("configured.json")
    if was_cut_short(tree.root):
        record.unlink(missing_ok=True)  # Ninja may have been running CMake.
        discard_unfinished(tree.root)
    if read_json(record) == _configuration(plan) and (tree.root / "build.ninja").exists():
        return
    record.unlink(missing_ok=True)
    _discard_outdated(plan)
    with progress.step("Configuring"), _keeping_dependencies(tree):
        run_tool("Configuring", plan.configure_command, tree.root, progress)
    write_json(record, _configuration(plan))


def compile_providers(plan: Plan, progress: Progress) -> None:
    command = [*plan.compile_command, *(["-v"] if progress.verbose else [])]
    with progress.step(f"Compiling {', '.join(part.name for part in plan.components)}"):
        output = run_tool("Compiling", command, plan.tree.root, progress)
    if warnings := count_warnings(output):
        progress.say(f"Compiler warnings: {warnings}. They are in {progress.log}")


def _configuration(plan: Plan) -> dict[str, str]:
    cache = plan.tree.root / "CMakeCache.txt"
    key = fingerprint(
        plan.configure_command,
        [part.sdk for part in plan.components],
        # CMake looks for a provider's optional headers only when it configures.
        [sorted(part.provider.directory.glob("*.h")) for part in plan.components],
        {name: value for name, value in os.environ.items() if name.startswith(_VARIABLE_PREFIXES)},
        cache.exists() and sha256(cache),  # Someone may have run CMake by hand.
        files=[Path(plan.toolchain.compiler[0])],
    )
    return {"key": key}


def _discard_outdated(plan: Plan) -> None:
    """Ninja misses a compiler or an SDK that was upgraded in place: same commands, old dates."""
    tree = plan.tree
    record = tree.state("built-with.json")
    before = read_json(record)
    now = {"/compiler": fingerprint(files=[Path(plan.toolchain.compiler[0])])}
    if before.get("/compiler") != now["/compiler"]:
        (tree.root / ".ninja_log").unlink(missing_ok=True)
    for part in plan.components:
        now[part.name] = fingerprint(part.sdk.kind, part.sdk.home, part.sdk.version)
        if before.get(part.name) != now[part.name]:
            discard(tree, tree.objects(part.name))
    write_json(record, before | now)


@contextmanager
def _keeping_dependencies(tree: BuildTree) -> Iterator[None]:
    """Hide Ninja's record of included headers from CMake.

    CMake prunes it to the providers that are selected, so one that came back would be recompiled.
    """
    dependencies, hidden = tree.root / ".ninja_deps", tree.state("ninja_deps")
    if dependencies.exists() and not hidden.exists():
        dependencies.replace(hidden)
    try:
        yield
    finally:
        if hidden.exists():
            hidden.replace(dependencies)
