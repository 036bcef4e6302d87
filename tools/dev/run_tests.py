"""Build the providers, then run pytest on them. Other arguments go to pytest."""

import os
import re
import shlex
import sys
import sysconfig
from collections.abc import Sequence
from pathlib import Path

from epforge.base.errors import CheckError
from epforge.base.programs import started
from epforge.base.progress import Progress
from epforge.base.targets import is_foreign, is_windows
from epforge.build import pipeline
from epforge.build.proof import SmokeSettings
from epforge.build.report import Report
from epforge.build.tree import default_folder
from epforge.cli import arguments, changed
from epforge.cli.commands.build import add_build_flags, make_request
from epforge.cli.main import run_guarded
from epforge.runtime.sanitizers import child_environment

_TESTS_FAILED = 1
# A file's tests share what they compile, so one worker gets them all. Files start in their order,
# because one with few tests may well be the slowest.
_FILE_BY_FILE = ("--dist=loadfile", "--no-loadscope-reorder")
_SANITIZER_REPORT = re.compile(
    r"^.*(?:(?:ERROR|WARNING|FATAL): \w+Sanitizer|: runtime error: ).*(?:\n.*){0,60}", re.MULTILINE
)


def main(argv: Sequence[str]) -> int:
    parser = arguments.Parser(description=__doc__)
    parser.prog = "./nox -s tests --"
    add_build_flags(parser)
    parser.add_argument("-m", dest="markers", help="run only tests with these markers")
    changed.add_flag(parser)
    available = arguments.add_provider_flags(parser, argv)
    options, pytest_arguments = parser.parse_known_args(argv)
    # --providers takes every word up to the next flag, but no provider's name has a slash.
    for path in [word for word in options.providers or () if "/" in word]:
        options.providers.remove(path)
        pytest_arguments.append(path)

    target = arguments.chosen_target(options)
    if is_windows(target):
        parser.error("The tests run on Linux. `conformance` takes this target")
    if is_foreign(target):
        parser.error(f"The tests load the providers, so they run only on a {target} host")
    if not changed.narrow(options, available, [target]):
        return 0
    # Making warnings errors changes every command, so sharing `build`'s tree would redo both.
    folder = default_folder(target, options.config, options.sanitize)
    options.build_dir = options.build_dir or folder.with_name(f"{folder.name}-tests")
    options.defines.insert(0, ("CMAKE_COMPILE_WARNING_AS_ERROR", "ON"))
    # A provider from elsewhere need not be built on the core, as an ONNXIFI backend must be.
    options.onnxifi = options.onnxifi or not (options.provider_path or options.sanitize)
    request = make_request(options, available)
    settings = SmokeSettings(
        options.require_device, options.smoke_timeout, reuse=True, sources=request.sources
    )
    report = pipeline.build(request, settings, Progress(verbose=options.verbose), run_smoke=False)

    environment = {
        **os.environ,
        **_provider_environment(report),
        "PATH": os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()]),
        "EPFORGE_TEST_BUILD_DIR": str(request.tree.root),
        "EPFORGE_TEST_PROVIDER_FLAGS": shlex.join(_provider_flags(argv, options.providers)),
    }
    markers = ["not release", *([options.markers] if options.markers else [])]
    if options.require_device:
        environment["EPFORGE_TEST_REQUIRE_DEVICE"] = "1"
    if options.sanitize:
        environment["EPFORGE_TEST_SANITIZE"] = options.sanitize
        markers.append("native")
    # A selection is often too small to repay the start of workers, and a device is not shared.
    if not pytest_arguments and not options.require_device:
        pytest_arguments = [f"--numprocesses={request.jobs}"]
    pytest_arguments = [*_FILE_BY_FILE, *pytest_arguments]
    pytest_arguments += ["-m", " and ".join(f"({each})" for each in markers)]
    command = [sys.executable, "-m", "pytest", *pytest_arguments]
    if not options.sanitize:
        os.execve(sys.executable, command, environment)
    return _run_sanitized(command, environment, request.tree.root / "tests.log")


def _provider_flags(argv: Sequence[str], providers: Sequence[str] | None) -> list[str]:
    """The words that select providers and their SDKs, for tests that build them again."""
    # --changed-since may have narrowed the providers that were named.
    naming = arguments.Parser()
    naming.add_argument("--providers", nargs="+")
    argv = naming.parse_known_args(argv)[1]
    parser = arguments.Parser(description=__doc__)
    arguments.add_provider_flags(parser, argv)
    others = parser.parse_known_args(argv)[1]
    words = [word for word in argv if word not in others and not word.startswith("tests/")]
    return [*words, "--providers", *providers] if providers else words


def _run_sanitized(command: list[str], environment: dict[str, str], log: Path) -> int:
    """A sanitizer ends pytest at once, so a report that pytest had captured would be lost.

    Uncaptured, it would drown in the errors that tests provoke. So all of that goes to `log`.
    """
    command = [*command, "--capture=sys"]
    with log.open("wb") as file, started(command, environment, stderr=file) as process:
        status = process.wait()
    text = log.read_text(encoding="utf-8", errors="replace")
    if report := _SANITIZER_REPORT.search(text):
        raise CheckError(f"A sanitizer reported:\n{report[0].rstrip()}", f"The full log is {log}")
    if status not in (0, _TESTS_FAILED):
        last_lines = "\n".join(text.strip().splitlines()[-20:])
        raise CheckError(f"pytest ended with status {status}.\n{last_lines}", f"See {log}")
    return status


def _provider_environment(report: Report) -> dict[str, str]:
    environment: dict[str, str] = {}
    for outcome in report.outcomes:
        environment |= outcome.runtime.environment
        environment |= child_environment(report.sanitize, outcome.library)
    return environment


if __name__ == "__main__":
    sys.exit(run_guarded(main, sys.argv[1:]))
