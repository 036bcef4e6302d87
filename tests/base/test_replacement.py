"""A file or a folder is replaced whole or not at all, and nothing is left beside it."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from orchestrator.support import contents

from epforge.base.replacement import replacing, write_text

KILLED_BETWEEN_THE_RENAMES = """
import os, pathlib, sys
from epforge.base.replacement import replacing
pathlib.Path.replace = lambda *_: os._exit(9)
with replacing(pathlib.Path(sys.argv[1])) as draft:
    draft.mkdir()
"""


@pytest.fixture
def folder(tmp_path):
    write_text(tmp_path / "result/old", "1")
    return tmp_path / "result"


def replace_folder(folder):
    with replacing(folder) as draft:
        write_text(draft / "new", "2")


def test_a_folder_is_replaced_whole(folder):
    replace_folder(folder)
    assert contents(folder.parent) == {"result/new": b"2"}


def test_an_interruption_at_the_last_step_leaves_the_earlier_one(folder, monkeypatch):
    def replace(draft, target, original=Path.replace):
        if target == folder:
            raise KeyboardInterrupt
        return original(draft, target)

    monkeypatch.setattr(Path, "replace", replace)
    with pytest.raises(KeyboardInterrupt):
        replace_folder(folder)
    assert contents(folder.parent) == {"result/old": b"1"}


def test_the_run_after_a_kill_puts_the_earlier_one_back(folder):
    assert subprocess.call([sys.executable, "-c", KILLED_BETWEEN_THE_RENAMES, folder]) == 9
    with replacing(folder):
        pass
    assert contents(folder.parent) == {"result/old": b"1"}


def test_writers_take_turns_at_a_file_with_the_longest_name(tmp_path):
    path, texts = tmp_path / ("文" * 85), [str(digit) * 100_000 for digit in range(8)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write_text, [path] * len(texts), texts))
    assert path.read_text() in texts
    assert list(tmp_path.iterdir()) == [path]
