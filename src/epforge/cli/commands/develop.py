"""Install the Python modules of the providers that are already built, without making a release."""

import os
import shlex
import shutil
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path

from epforge.base.errors import UsageError
from epforge.base.locations import expand_home
from epforge.base.progress import Progress
from epforge.base.text import short_path
from epforge.build import built
from epforge.cli import arguments
from epforge.release.develop import install_module
from epforge.release.python_package import module_name


def main(argv: Sequence[str]) -> int:
    parser = arguments.Parser("develop", __doc__)
    arguments.add_tree_flags(parser)
    parser.add_argument(
        "--python",
        metavar="PYTHON",
        help="the interpreter, or the virtual environment, to install into "
        "(default: the active virtual environment, or else the Python that runs epforge)",
    )
    arguments.add_provider_flags(parser, argv)
    options = parser.parse(argv)
    python = _find_python(options.python or os.environ.get("VIRTUAL_ENV") or sys.executable)

    tree, progress = arguments.chosen_tree(options), Progress()
    with redirect_stdout(sys.stderr):  # What a provider's sdk.py prints is not the result.
        report = built.examine_built(tree, options.providers, options.provider_options, progress)
    if report.sanitize:
        raise UsageError(
            f"The libraries in {tree.root} need a sanitizer's runtime, which Python lacks.",
            "Use a build without --sanitize.",
        )
    for outcome in built.runnable(report, options.providers, progress):
        provider, runtime = outcome.component.provider, outcome.runtime
        module = module_name(provider)
        with progress.step(f"Installing {module}"):
            install_module(provider, outcome.library, runtime, python)
        print(f"{module} now loads {short_path(outcome.library)}, for {runtime.description}")
        print(f"Try: {shlex.quote(short_path(python))} -m {module} app.py")
    return 0


def _find_python(name: str) -> Path:
    path = expand_home(name)
    found = shutil.which(path / "bin/python" if path.is_dir() else path if "/" in name else name)
    if found is None:
        raise UsageError(
            f"{name} is neither a Python nor a virtual environment.",
            "Give --python one, such as .venv.",
        )
    # Following the link would leave the virtual environment.
    return Path(found).absolute()
