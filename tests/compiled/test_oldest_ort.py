"""Compiled models and profiles on the oldest ORT that a provider loads into."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from epforge.base.errors import HostError
from epforge.base.locations import host_platform
from epforge.base.progress import Progress
from epforge.fetch.sources import Sources
from epforge.runtime.interpreters import OLDEST_ORT, prepare_interpreter

TESTS = Path(__file__).parents[1]
CHOSEN = (
    "each_form or context_enable or as_bytes or subgraphs or within_its_partition or used_twice"
    " or test_omissions or test_side_file"
)
START = """import sys, onnxruntime, pytest
assert onnxruntime.__version__ == sys.argv[1]
sys.exit(pytest.main(sys.argv[2:]))"""


def test_the_main_tests_pass_there_too(build_dir):
    try:
        oldest = prepare_interpreter(host_platform(), OLDEST_ORT, Sources(), Progress())
    except HostError as error:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(error.message)
    files = [
        TESTS / f"compiled/test_{name}.py" for name in ("round_trip", "omissions", "side_file")
    ]
    files.append(TESTS / "sessions/test_profile.py")
    flags = ["-q", "--tb=short", "-p", "no:cacheprovider", "-k", CHOSEN]
    done = subprocess.run(
        [sys.executable, "-c", START, OLDEST_ORT, *flags, *files],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, oldest.packages))},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
