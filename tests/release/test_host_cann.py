"""From a laptop to a certified host: CANN's commands with --host, on the emulator."""

import json
import os
import shutil
import sys
from pathlib import Path

import onnx
import pytest
from cann.toolkit.machine import install_old
from cann.toolkit.test_on_emulator import pose
from orchestrator.support import ROOT, contents, copy_checkout, replace
from release.sshd import ALIAS, USER
from release.support import run_long
from remote.support import ODD, sent
from support.models import dense_layer

from epforge.base.locations import cache_dir
from epforge.models import generate

pytestmark = pytest.mark.release

FAULT = {"EPFORGE_CANN_EMULATOR_WRONG_RESULT": "aclnnRelu"}
MODEL = f"{ODD}/模 型.onnx"


@pytest.fixture(scope="module")
def user(new_user, running_server):
    user = running_server.admit(new_user())
    shutil.rmtree(user.folder / "providers")
    user.environment["PYTHONPATH"] = str(copy_checkout(user.folder) / "src")
    (user.folder / ODD).mkdir()
    external = {"save_as_external_data": True, "location": "weights 权重"}
    onnx.save(generate("resnet").model, user.folder / MODEL, **external)
    running_server.relay.reset()
    epforge(user, "build").ok()
    return user


def epforge(user, command, *flags, **variables):
    words = [command, "--providers", "cann", "--host", ALIAS, *flags]
    return run_long(user, sys.executable, "-P", "-m", "epforge", *words, **variables)


def test_after_an_edit_only_the_library_is_sent(server, user):
    source = user.folder / "providers/cann/src/kernels/pooling.cc"
    replace(source, "namespace {", 'namespace {\n[[gnu::used]] const char kEdit[] = "edit";')
    done = epforge(user, "build", "--verbose", "--json").ok()
    assert sent(done) == ["libepforge_cann.so"]
    cann = done.json()["providers"]["cann"]
    assert server.relay.counts["up"] < Path(cann["library"]).stat().st_size + 300_000
    assert (cann["smoke"]["status"], cann["smoke"]["ran_on"]) == ("passed", "emulated")
    assert all(each["provider_nodes"] and not each["cpu_nodes"] for each in cann["smoke"]["models"])
    epforge(user, "build", "--require-device").fails(3, "no hardware")


def test_a_model_is_checked_there_and_its_reproducer_runs_here(server, user):
    epforge(user, "smoke", f"--model={MODEL}").ok()
    flags = [f"--model={MODEL}", "--reproducer", "found", "--junit", "junit.xml"]
    epforge(user, "smoke", *flags, **FAULT).fails(1, "Relu node", "--model found/cann/")
    assert "Relu node" in (user.folder / "junit.xml").read_text()
    again = ["smoke", "--model", "found/cann/reproducer.onnx", "--inputs", "found/cann"]
    user.epforge(*again).ok()
    user.epforge(*again, **FAULT).fails(1, "Relu node")


def test_explain_gives_what_it_gives_here(server, user):
    flags = ["--json", "--option", "exclude_ops=Add", f"./{MODEL}"]
    there = epforge(user, "explain", "--dump", "there", "--html", "there.html", *flags).ok()
    here = user.epforge("explain", "--dump", "here", "--html", "here.html", *flags).ok()
    assert there.json() == here.json()
    before = contents(user.folder / "there")
    assert len(before) > 3
    assert before == contents(user.folder / "here")
    assert (user.folder / "there.html").read_text() == (user.folder / "here.html").read_text()

    # Cut while the files come back, the last dump stays whole.
    server.relay.reset()
    epforge(user, "explain", "--dump", "there", *flags).ok()
    server.relay.reset(down=server.relay.counts["down"] - sum(map(len, before.values())) // 2)
    epforge(user, "explain", "--dump", "there", *flags).fails(3, "lost while fetching the results")
    assert contents(user.folder / "there") == before


def test_bench_times_it_there_and_claims_no_speed(server, user):
    onnx.save(dense_layer(), user.folder / "dense.onnx")
    flags = ["--model", "dense.onnx", "--seconds", "0.1", "--threads", "1", "--rounds", "1"]
    done = epforge(user, "bench", *flags, "--option", "report_file=placed.json", "--json").ok()
    [row] = done.json()["results"]
    assert (row["ran_on"], row["speedup"], row["provider_nodes"]) == ("emulated", None, 2)
    assert row["startup"]["provider"]["peak_bytes"] > 0
    assert json.loads((user.folder / "placed.json").read_bytes())["refusals"] == []


def certify(server, user, *flags, **variables):
    done = epforge(user, "certify", "--out", f"{ALIAS}.json", *flags, **variables)
    assert done.status in (0, 1), done.stderr
    texts = [(user.folder / f"{ALIAS}.{kind}").read_text() for kind in ("json", "md")]
    report = json.loads(texts[0])
    for text in (json.dumps(report, ensure_ascii=False), texts[1]):
        for secret in (USER, ALIAS, os.uname().nodename, "三's home", f"{os.environ['HOME']}/"):
            assert secret not in text
    assert (report["ran_on"], report["status"] == "failed") == ("emulated", bool(done.status))
    return report


def test_the_whole_certification_passes(server, user):
    report = certify(server, user, f"--model={MODEL}", "--seconds", "0.1")
    assert report["failures"] == []
    assert sum(group["cases"] for group in report["conformance"].values()) > 10_000
    assert [row["status"] for row in (*report["models"], *report["bench"])] == ["passed"] * 2


def test_a_fault_is_traced_to_its_operator_in_whole_networks(server, user):
    library = shutil.copy(next(user.folder.glob("build/*/lib/*cann.so")), user.folder / "my.so")
    flags = ["--library", library, "--no-bench"]
    failures = certify(server, user, *flags, "--groups", "networks", **FAULT)["failures"]
    assert {each["operator"] for each in failures} - {None} == {"Relu"}
    for each in failures:
        assert (
            user.folder / f"{ALIAS}-reproducers" / each["reproducer"] / "reproducer.onnx"
        ).exists()
    folder = user.folder / f"{ALIAS}-reproducers" / failures[0]["reproducer"]
    again = ["--model", folder / "reproducer.onnx", "--inputs", folder]
    user.epforge("smoke", *again, **FAULT).fails(1, "Relu node")
    assert certify(server, user, *flags, *failures[0]["flags"], **FAULT)["failures"] == failures[:1]
    assert certify(server, user, *flags, *failures[0]["flags"])["failures"] == []


def test_a_device_there_runs_on_the_hosts_own_libraries(server, user):
    """The emulator poses as the toolkit, which fools `build` and must not fool `certify`."""
    home = install_old(server.home / "Ascend", "8.1.RC1", os.uname().machine)
    nodes = [server.folder / "dev" / name for name in ("davinci0", "davinci_manager")]
    try:
        pose(home, next(user.folder.glob("build/*")), ".")
        for node in nodes:
            node.touch()
            node.chmod(0o666)
        flags = ["--cann-sdk", "stub", "--require-device"]
        runtime = (
            epforge(user, "build", *flags, "--json").ok().json()["providers"]["cann"]["runtime"]
        )
        assert runtime["description"] == f"1 x Ascend910B3, with CANN 8.1.RC1 in {home}"
        assert runtime["environment"]["ASCEND_OPP_PATH"] == str(home / "opp")
        quick = ["--groups", "networks", "--case", "matmul-float32", "--no-bench"]
        epforge(user, "certify", *flags, *quick, "--out", "no.json").fails(3, "a stand-in")
        doctor = {each["name"]: each["detail"] for each in certify(server, user, *quick)["doctor"]}
        assert doctor["toolkit"].startswith("CANN 8.1.RC1 in ~/Ascend/")
    finally:
        shutil.rmtree(server.home / "Ascend")
        for node in nodes:
            node.unlink(missing_ok=True)


def test_the_hosts_toolkit_is_compiled_against_with_nothing_sourced(server, user):
    copies = cache_dir() / "hosts"
    earlier = set(copies.glob("*"))
    home = install_old(server.home / "Ascend", "8.1.RC1", os.uname().machine)
    try:
        shutil.copytree(ROOT / "providers/cann/stub", home / "include", dirs_exist_ok=True)
        done = epforge(user, "build", "--json").ok()
        sdk = done.json()["providers"]["cann"]["sdk"]
        assert (sdk["kind"], sdk["version"]) == ("toolkit", "8.1.RC1")
        assert "Copying the SDK" not in epforge(user, "smoke").ok().stderr

        replace(
            home / "include/acl/acl.h", "aclrtGetDeviceCount(uint32_t", "aclrtGetDeviceCount(int"
        )
        epforge(user, "smoke").fails(2, "the SDK has changed")
        epforge(user, "build").fails(1, "aclrtGetDeviceCount differs")
        epforge(user, "build", "--cann-home", server.home / "absent").fails(2, "does not exist")
    finally:
        shutil.rmtree(server.home / "Ascend")
        for copy in set(copies.glob("*")) - earlier:
            shutil.rmtree(copy)
