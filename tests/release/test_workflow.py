import re

import pytest
from orchestrator.support import ROOT, needs

WORKFLOW = ROOT / ".github/workflows/ci.yml"


@pytest.mark.release
@needs("actionlint")
def test_actionlint_accepts_the_workflow(workspace):
    workspace.run("actionlint", WORKFLOW).ok()


def test_the_workflow_runs_sessions_that_exist(workspace):
    sessions = set(re.findall(r"\./nox -s ([\w-]+)", WORKFLOW.read_text(encoding="utf-8")))
    listed = workspace.run(ROOT / "nox", "--list").ok().stdout
    assert {"package", "release-tests"} <= sessions
    assert [name for name in sessions if f" {name} -> " not in listed] == []


def test_a_pull_request_for_one_provider_leaves_out_only_the_tests_of_epforge_itself():
    text = WORKFLOW.read_text(encoding="utf-8")
    named = {name for names in re.findall(r"tests/\{(.+?)\}", text) for name in names.split(",")}
    folders = {path.relative_to(ROOT).parts[1] for path in ROOT.glob("tests/*/**/test_*.py")}
    providers = {path.parent.name for path in ROOT.glob("providers/*/provider.toml")}
    of_epforge = {"base", "core", "doctor", "new", "orchestrator", "release", "released"}
    assert named == folders - providers - of_epforge
    assert "pytest tests/test_manual.py" in text
