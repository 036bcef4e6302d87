"""`certify` on providers other than ours: a new one, and one that crashes or hangs."""

import json
import shutil

import pytest
from orchestrator.support import EPFORGE, appended
from release.support import run_long

pytestmark = pytest.mark.release

PEERS = """
from epforge.sdk import Certification, HostError


def _open(model, factor=1):
    from epforge.smoke.plugin import open_on_cpu

    session = open_on_cpu(model, optimize=True)
    return lambda feeds: [output * factor for output in session.run(feeds)]


def _absent(model):
    raise HostError("it is not installed")


def find_certification():
    peers = {"right": _open, "wrong": lambda model: _open(model, 2), "absent": _absent}
    return Certification(peers=peers)
"""


def certify(user, *flags):
    done = run_long(user, *EPFORGE, "certify", "--out", "report.json", *flags)
    assert done.status in (0, 1), done.stderr
    report = json.loads((user.folder / "report.json").read_bytes())
    assert (report["status"] == "failed") == bool(done.status)
    return report


def test_a_new_provider_passes_and_may_add_peers(user):
    shutil.rmtree(user.provider)
    user.epforge("new", "acme").ok()
    run_long(user, *EPFORGE, "build").ok()
    report = certify(user, "--no-bench")
    assert (report["failures"], report["ran_on"]) == ([], "emulated")
    assert report["conformance"]["networks"]["accepted"] > 0

    with appended(user.folder / "providers/acme/sdk.py", PEERS):
        report = certify(user, "--groups", "none", "--seconds", "0.1")
    peers = report["bench"][0]["peers"]
    statuses = {name: peer["status"] for name, peer in peers.items()}
    assert statuses == {"right": "passed", "wrong": "failed", "absent": "skipped"}
    assert peers["right"]["latency"]["peer"]["best_seconds"] > 0
    assert [each["case"] for each in report["failures"]] == ["resnet50 against wrong"]


@pytest.mark.parametrize(("fault", "words"), [("crash", "status -11"), ("hang", "timed out")])
def test_the_groups_after_a_crash_or_a_hang_still_run(user, fault, words):
    user.build().ok()
    flags = ["--groups", "Relu", "Neg", "--no-bench", "--smoke-timeout", "20"]
    failures = certify(user, *user.flags(), *flags, "--tiny-fault", fault)["failures"]
    assert [each["operator"] for each in failures] == ["Relu", "Neg"]
    for each in failures:
        assert words in each["message"]
        assert (
            user.folder / "report-reproducers" / each["reproducer"] / "reproducer.onnx"
        ).exists()
