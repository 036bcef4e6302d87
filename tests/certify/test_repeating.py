"""A failure's name and flags must lead back to it."""

import argparse
from pathlib import Path

import pytest

from epforge.certify.flags import trial_flags
from epforge.certify.reproducers import file_name
from epforge.cli import model_flags
from epforge.conformance.groups import ALL_GROUPS, Selection, run_group
from epforge.conformance.suite import GROUPS


def test_every_flag_of_a_model_comes_back_without_its_folder(tmp_path, monkeypatch):
    parser = argparse.ArgumentParser()
    model_flags.add_trial_flags(parser)
    parser.add_argument("--model", type=Path)

    def trial(words):
        options = parser.parse_args(words)
        return model_flags.chosen_trial(options, options.model)

    def flags(folder):
        return [
            *(f"--model={folder}-m.onnx", f"--inputs={folder}in.npz", f"--custom-ops={folder}a.so"),
            *("--seed=3", "--rtol=1e-07", "--atol=0", "--no-optimize", "--allow-fallback"),
            *("--shape=x=1x2", "--shape=scalar=", "--dim=n=0", "--option=a=b c", "--option=d="),
        ]

    monkeypatch.chdir(tmp_path)
    for name in ("-m.onnx", "a.so"):
        Path(name).touch()
    every_flag = {action.option_strings[0] for action in parser._actions} - {"-h"}
    assert {word.partition("=")[0] for word in flags("")} == every_flag
    assert trial(list(trial_flags(trial(flags(f"{tmp_path}/"))))) == trial(flags(""))


# The conformance tests check the other groups, whose cases take long to make.
@pytest.mark.parametrize("group", [name for name in ALL_GROUPS if name not in GROUPS])
def test_each_case_has_a_name_of_its_own(group):
    names = []

    class Listing(Selection):
        def has(self, name):
            names.append(name)
            return False

    run_group(None, group, Listing())
    assert len(set(map(file_name, names))) == len(names) > 0
