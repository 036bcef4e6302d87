"""Run an unedited Python application on this provider."""

import argparse
import builtins
import runpy
import sys
from pathlib import Path
from types import ModuleType

from ._enable import enable
from ._facts import NAMES, PACKAGE


def main() -> None:
    parser = _parser()
    given = parser.parse_args()
    words = given.program[1:] if given.program[:1] == ["--"] else given.program
    if not words:
        parser.error("name a script, or a module after -m")
    script = Path(words[0]).absolute()
    try:
        source = b"" if given.is_module else script.read_bytes()
    except OSError as error:
        parser.error(f"cannot read {words[0]}: {error.strerror}. A module needs -m before its name")

    enable(take_cpu_sessions=given.take_cpu_sessions, options=dict(given.option), quiet=given.quiet)
    sys.argv = words
    # runpy's public functions put the old __main__ back when the code returns, while its threads
    # and pools may still look up their functions there.
    application = sys.modules["__main__"] = ModuleType("__main__")
    vars(application).update(__builtins__=builtins)
    if given.is_module:
        runpy._run_module_as_main(words[0])  # type: ignore[attr-defined]
        return
    if not sys.flags.safe_path:
        sys.path[0] = str(script.resolve().parent)
    application.__file__ = str(script)
    exec(compile(source, str(script), "exec"), vars(application))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        f"python -m {PACKAGE}",
        usage="%(prog)s [FLAGS] (SCRIPT | -m MODULE) [ARGUMENT ...]",
        description=f"{__doc__} Its sessions that ask for {' or '.join(NAMES)} are offloaded.",
        allow_abbrev=False,
    )
    parser.add_argument(
        "--take-cpu-sessions",
        action="store_true",
        help="also offload the sessions that would run on the CPU alone",
    )
    parser.add_argument(
        "--option",
        type=_option,
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="a provider option, which replaces the application's (can be repeated)",
    )
    parser.add_argument("--quiet", action="store_true", help="print no line for each session")
    parser.add_argument("-m", dest="is_module", action="store_true", help="run a module")
    parser.add_argument("program", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    return parser


def _option(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not (key.strip() and equals):
        raise argparse.ArgumentTypeError(f"{text!r} is not KEY=VALUE")
    return key.strip(), value.strip()


if __name__ == "__main__":
    main()
