"""A child under Wine runs epforge's own code, in a Python that lacks the modules of POSIX."""

import subprocess
import sys

LACKING = ["fcntl", "grp", "pty", "pwd", "resource", "termios", "tty"]
SCRIPT = f"""
import importlib, pkgutil, sys
sys.modules.update(dict.fromkeys({LACKING}))
for name in ("conformance", "verify", "smoke"):
    package = importlib.import_module("epforge." + name)
    for module in pkgutil.walk_packages(package.__path__, package.__name__ + "."):
        importlib.import_module(module.name)
        print(module.name)
"""


def test_the_checks_import_nothing_that_only_posix_has():
    done = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "epforge.conformance.certification" in done.stdout
