"""`nox -s COMMAND -- ARGS` is `epforge COMMAND ARGS`, with pinned tools. See docs/building.md."""

import signal
import subprocess
import sys
from pathlib import Path

import nox

if sys.version_info < (3, 11):  # noqa: UP036
    print("nox: error: epforge needs Python 3.11 or later. ./nox looks for one.", file=sys.stderr)
    sys.exit(3)

sys.path.insert(0, str(Path(__file__).parent))

from tools.dev.environment import FOLDER, ROOT, ensure, named_bundle

# The sessions share one environment, which is installed once and not on every run.
nox.options.default_venv_backend = "none"
nox.options.sessions = ["lint", "tests"]

CXX_FOLDERS = ("clients", "examples", "providers", "src", "tests", "tools")
CXX_SUFFIXES = (".c", ".cc", ".cu", ".h")
#: The sessions that are commands of epforge.
COMMANDS = {
    "build": "Compile providers, audit their exports and prove them by inference.",
    "smoke": "Run inference on the providers that are already built, with their models or yours.",
    "explain": "Show which nodes of a model run on a provider, and why the others do not.",
    "ops": "Collect, merge and document the operators that a reduced build keeps.",
    "conformance": "Run the conformance suite on the providers that are already built.",
    "certify": "Run every check on a library and its device, and write a report to share.",
    "new": "Start a provider, or a library of custom operators.",
    "list": "Show the providers and their SDKs, or the ONNXIFI backends in a folder.",
    "doctor": "Check the compiler, ONNX Runtime, SDKs and devices.",
    "symbols": "Generate, audit or compare export lists.",
    "develop": "Install the Python modules of the providers that are already built.",
    "package": "Build, test and write out a release: wheels, sdists and tarballs.",
    "fetch": "Gather all that a build needs, for a host with no network.",
    "bench": "Compare providers with ORT's CPU provider, or measure the build (with --build).",
    "clean": "Remove build trees.",
}


def add_command(name: str, description: str) -> None:
    def command(session: nox.Session) -> None:
        # nox has moved to the checkout, but the user's paths start where the user is.
        folder = Path(session.invoked_from)
        groups = ["project", "bench"] if name == "bench" else ["project"]
        python = ensure(*groups, bundle=named_bundle(session.posargs, folder))
        run(python, "-P", "-m", "epforge", name, *session.posargs, cwd=folder)

    command.__doc__ = description
    nox.session(name=name)(command)


for name, description in COMMANDS.items():
    add_command(name, description)


@nox.session
def tests(session: nox.Session) -> None:
    """Build the providers and run the tests. Takes the flags of `build` and of pytest."""
    python = ensure("project", "tests", bundle=named_bundle(session.posargs, ROOT))
    run(python, "-m", "tools.dev.run_tests", *session.posargs)


@nox.session(name="release-tests")
def release_tests(session: nox.Session) -> None:
    """Run the slow tests of releases, offline builds and compiler caches. Takes pytest's flags."""
    run(
        ensure("project", "tests", "release-tests"),
        "-m",
        "pytest",
        "-m",
        "release",
        *session.posargs,
    )


@nox.session
def lock(session: nox.Session) -> None:
    """Renew the pinned sets of conda-forge packages."""
    run(ensure("project"), "-m", "tools.dev.lock", *session.posargs)


@nox.session
def lint(session: nox.Session) -> None:
    """Check style, formatting, types and layers. With --fix, mend what can be mended."""
    if session.posargs not in ([], ["--fix"]):
        print("nox: error: The only argument that lint takes is --fix.", file=sys.stderr)
        sys.exit(2)
    fix = bool(session.posargs)
    ensure("project", "nox", "tests", "lint")
    files = (path for folder in CXX_FOLDERS for path in sorted(Path(folder).rglob("*")))
    sources = [path for path in files if path.suffix in CXX_SUFFIXES]
    checks: list[list[str | Path]] = [
        ["ruff", "check", *session.posargs],
        ["ruff", "format", *([] if fix else ["--check"])],
        ["clang-format", *(["-i"] if fix else ["--dry-run", "--Werror"]), *sources],
        ["mypy"],
        ["lint-imports", "--no-cache", "--no-logo"],
    ]
    failed = []
    for tool, *arguments in checks:  # All of them, so that one run shows all there is to mend.
        session.log(tool)
        if subprocess.call([FOLDER / "bin" / tool, *arguments], cwd=ROOT) != 0:
            failed.append(str(tool))
    if failed:
        session.error(f"Failed: {', '.join(failed)}")


def run(*command: str | Path, cwd: str | Path = ROOT) -> None:
    """Unlike `session.run`, this makes the command's exit status nox's own."""
    with subprocess.Popen(command, cwd=cwd) as process:
        # The command decides how to end, and nox does not leave before it has.
        numbers = (signal.SIGINT, signal.SIGTERM)
        handlers = [signal.signal(n, lambda n, _: process.send_signal(n)) for n in numbers]
        status = process.wait()
    for number, handler in zip(numbers, handlers, strict=True):
        signal.signal(number, handler)
    if status != 0:
        sys.exit(status if status > 0 else 128 - status)
