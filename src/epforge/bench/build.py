"""Measures the build itself, on a copy of the sources."""

import importlib.util
import json
import os
import shutil
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from epforge.base.errors import CheckError, UsageError
from epforge.base.locations import PACKAGE, SOURCE_ROOT
from epforge.base.progress import Progress
from epforge.bench.measure import Comparison, Run, compare, timed
from epforge.build.providers import Provider

_QUICK_ROUNDS = 10
_EMPTY_NOXFILE = "import nox\n\n@nox.session(python=False)\ndef empty(session): ...\n"
# No linker may drop a constructor, so the library changes and has to be proven again.
_EDIT = '\n[[gnu::constructor]] static void EpforgeBenchEdit() { __asm__ volatile(""); }\n'


@dataclass(frozen=True)
class BuildTimes:
    #: `epforge build --no-smoke` in an empty tree, against the same CMake and Ninja commands.
    cold: Comparison
    #: `./nox -s build` with nothing changed, against an empty session. None outside a checkout.
    no_change: Comparison | None
    cold_to_proven_seconds: float
    edited_file: str
    edit_to_proven_seconds: float
    peak_compiler_bytes: int


def measure_build(
    providers: Sequence[Provider],
    flags: Sequence[str],
    sdk_settings: Sequence[str],
    rounds: int,
    progress: Progress,
) -> BuildTimes:
    """`flags` go to every `epforge build`, and `sdk_settings` to bare CMake."""
    with tempfile.TemporaryDirectory(prefix="epforge-bench-") as folder:
        copy = _Copy(Path(folder), providers, flags)
        operator = _operator_source(copy.root / "providers" / providers[0].name)
        with progress.step(f"Timing {2 * rounds} cold builds"):
            cold = compare(copy.cold_build, lambda: copy.bare_build(sdk_settings), rounds)
        with progress.step("Timing the smoke test, and a build after an edit"):
            proof = copy.build(copy.tree).seconds
            edit = copy.build_after_edit(operator, providers[0].name)
        # Last, because ./nox may have another Python, and so configure the tree anew once.
        with progress.step("Timing a build with nothing changed"):
            no_change = _compare_with_empty_session(copy)
        edited = str(operator.relative_to(copy.root))
    return BuildTimes(cold, no_change, cold.seconds + proof, edited, edit, copy.peak_bytes)


class _Copy:
    """epforge and the providers, laid out as a checkout in a scratch folder."""

    def __init__(self, folder: Path, providers: Sequence[Provider], flags: Sequence[str]) -> None:
        self.root, self.tree, self.bare_tree = folder / "source", folder / "ours", folder / "bare"
        self.flags = [*flags, "--providers", *(provider.name for provider in providers)]
        # Otherwise those in ./providers would take the place of their copies.
        self.flags += ["--provider-path", str(self.root / "providers")]
        self.peak_bytes = 0
        # With a compiler cache, only the first build would be cold.
        self.environment = {
            **os.environ,
            "PYTHONPATH": str(self.root / "src"),
            "CCACHE_DISABLE": "1",
            "SCCACHE_RECACHE": "1",
            # The copy gets bytecode, as an installed epforge and the baseline's nox have.
            "PYTHONDONTWRITEBYTECODE": "",
        }
        shutil.copytree(PACKAGE, self.root / "src/epforge", ignore=shutil.ignore_patterns("source"))
        shutil.copy2(SOURCE_ROOT / "CMakeLists.txt", self.root)
        for name in ("clients", "cmake", "providers/common", "tools/symbols"):
            shutil.copytree(SOURCE_ROOT / name, self.root / name)
        for provider in providers:
            shutil.copytree(provider.directory, self.root / "providers" / provider.name)

    def build(self, tree: Path, *flags: str) -> Run:
        command = [sys.executable, "-P", "-m", "epforge", "build", *self.flags, *flags]
        return timed([*command, "--build-dir", tree], self.environment)

    def cold_build(self) -> float:
        shutil.rmtree(self.tree, ignore_errors=True)
        return self.build(self.tree, "--no-smoke").seconds

    def build_after_edit(self, source: Path, provider: str) -> float:
        with source.open("a", encoding="utf-8") as file:
            file.write(_EDIT)
        done = self.build(self.tree, "--json")
        if json.loads(done.stdout)["providers"][provider]["smoke_reused"]:
            raise CheckError(
                f"Nothing was measured, because an edit of {source.name} changed no library.",
                "Remove the file if the provider's CMakeLists.txt does not use it.",
            )
        return done.seconds

    def bare_build(self, sdk_settings: Sequence[str]) -> float:
        shutil.rmtree(self.bare_tree, ignore_errors=True)
        plan = json.loads(self.build(self.bare_tree, "--dry-run", "--json").stdout)
        plan["commands"][0] += sdk_settings
        configuring, compiling = (timed(command, self.environment) for command in plan["commands"])
        self.peak_bytes = max(self.peak_bytes, compiling.peak_bytes)
        return configuring.seconds + compiling.seconds


def _operator_source(provider: Path) -> Path:
    """The largest file of operators, which makes for the slowest edit."""
    for folder in ("src/kernels", "src", "."):
        if sources := list((provider / folder).rglob("*.cc")):
            return max(sources, key=lambda path: path.stat().st_size)
    raise UsageError(f"{provider.name} has no .cc file to edit.", "Measure another provider.")


def _compare_with_empty_session(copy: _Copy) -> Comparison | None:
    launcher = SOURCE_ROOT / "nox"
    if not launcher.is_file() or importlib.util.find_spec("nox") is None:
        return None
    noxfile = copy.root / "noxfile.py"
    noxfile.write_text(_EMPTY_NOXFILE, encoding="utf-8")
    # The baseline is nox by itself: the launcher's time counts against the build.
    empty: list[str | Path] = [sys.executable, "-m", "nox", "-f", noxfile]
    build: list[str | Path] = [launcher, "-s", "build", "--", *copy.flags, "--build-dir", copy.tree]
    return compare(
        lambda: timed(build, copy.environment).seconds,
        lambda: timed(empty, copy.environment).seconds,
        _QUICK_ROUNDS,
    )
