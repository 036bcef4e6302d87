"""Real reduced builds, and the spellings of ORT's build.py."""

import json
import os
import re
import shlex
from pathlib import Path

import pytest
from explain.support import epforge, parse, save

from epforge.build.ops.reduction import read_reduction
from epforge.models import generate

LEFT_OUT = "was left out of this build"


@pytest.fixture(scope="module")
def reduced(build_dir, tmp_path_factory):
    """The built providers again, with ResNet's operators and a few others."""
    folder = tmp_path_factory.mktemp("reduced")
    save(generate("resnet").model, folder, "resnet.onnx")
    epforge("ops", "collect", "resnet.onnx", "--types", "-o", "ops.config", cwd=folder).ok()
    with (folder / "ops.config").open("a") as file:
        file.write("ai.onnx;11;Softmax,ReduceSum,GatherND\ncom.microsoft;1;QuickGelu\n")
    # Beside the full tree and with its flags, so that a compiler cache has most files already.
    tree = build_dir.with_name(f"{build_dir.name}-reduced")
    flags = [*shlex.split(os.environ["EPFORGE_TEST_PROVIDER_FLAGS"]), "--build-dir", tree]
    warnings = ["-D", "CMAKE_COMPILE_WARNING_AS_ERROR=ON"]
    epforge("build", *flags, *warnings, "--ops-config", folder / "ops.config", "-j", "1").ok()
    return tree


def ask(reduced, provider, *words):
    if provider.runtime.kind == "none":
        pytest.skip(f"compiled only: {provider.runtime.description}")
    done = epforge(*words, "--build-dir", reduced, "--providers", provider.name, "--json")
    return done.ok().json()["providers"][provider.name]


def test_it_is_smaller_and_runs_resnet_whole(reduced, provider):
    entry = json.loads((reduced / "report.json").read_bytes())["providers"][provider.name]
    assert provider.library.stat().st_size - Path(entry["library"]).stat().st_size > 100_000
    if provider.runtime.kind != "none":
        models = {model["name"]: model for model in entry["smoke"]["models"]}
        assert all(model["passed"] for model in models.values())
        assert (models["resnet"]["provider_nodes"], models["resnet"]["cpu_nodes"]) == (28, 0)
        assert models["matmul"]["cpu_nodes"] > 0


def importers_in(library):
    return set(re.findall(rb"_GLOBAL__N_1\d+Import(\w+?)ERNS_7BuilderE", library.read_bytes()))


def test_only_the_importers_of_its_operators_are_compiled(reduced, provider):
    kept = b"BatchNormalization Convolution Directly Flatten Gemm GlobalPool Pool Reduce Softmax"
    kept += b" GatherND QuickGelu"
    assert importers_in(provider.library) > set(kept.split())
    assert importers_in(reduced / "lib" / provider.library.name) == set(kept.split())


def test_berts_other_operators_are_refused_with_the_reason(reduced, provider, tmp_path):
    result = ask(reduced, provider, "explain", save(generate("bert").model, tmp_path))
    reasons = {each["op_type"]: each["reason"] for each in result["refusals"]}
    assert all(LEFT_OUT in reason for reason in reasons.values())
    assert reasons["MatMul"].startswith("the operator MatMul was")
    assert reasons["Add"].startswith("Add of opset 11 was"), "opset 17 has a later form of it"
    assert {name for each in result["partitions"] for name in each["operators"]} == {"Softmax"}


def test_other_domains_and_the_parts_of_an_operator_are_kept(reduced, provider, tmp_path):
    model = parse(
        """(float[2, 3] x) => (float[1] y, float[2, 3] z) <int64[1, 2] at = {1, -1}> {
        q = com.microsoft.QuickGelu(x)  y = GatherND(q, at)  z = com.microsoft.Gelu(x)
    }""",
        opset=11,
    )
    path = save(model, tmp_path)
    [refusal] = ask(reduced, provider, "explain", path)["refusals"]
    assert (refusal["op_type"], refusal["code"]) == ("Gelu", "left_out")
    smoke = ask(reduced, provider, "smoke", "--model", path, "--allow-fallback")["smoke"]
    [result] = smoke["models"]
    assert (result["passed"], result["provider_nodes"]) == (True, 2)


def test_types_and_what_a_kept_operator_turns_into(reduced, provider, tmp_path):
    """Opset 12 has opset 11's ReduceSum, and an empty sum is a kernel that no line names."""
    model = parse(
        """(float[2, 0] none, float16[1, 2, 3] half, float[1, 2, 3] x) => (s, h, y) {
        s = ReduceSum<axes = [1]>(none)  h = GlobalAveragePool(half)  y = GlobalAveragePool(x)
    }""",
        opset=12,
    )
    path = save(model, tmp_path)
    [refusal] = ask(reduced, provider, "explain", path)["refusals"]
    assert refusal["reason"].startswith(f"GlobalAveragePool for float16 {LEFT_OUT}")
    [result] = ask(reduced, provider, "smoke", "--model", path, "--allow-fallback")["smoke"][
        "models"
    ]
    assert (result["passed"], result["provider_nodes"]) == (True, 2)


def test_the_library_lists_only_what_it_has(reduced, provider):
    page = epforge("ops", "docs", "--build-dir", reduced, "--providers", provider.name).ok().stdout
    assert "reduced build" in page
    assert "|ai.onnx:Softmax|11|" in page
    assert "|com.microsoft:QuickGelu|1|" in page
    assert "|float|BatchNormalization, Conv" in page.replace("Add, ", "")
    assert "MatMul" not in page


def test_a_misspelt_operator_is_pointed_out_and_stays_out_of_the_source(tmp_path):
    (tmp_path / "c").write_text("ai.onnx;13;Covn,Relu,*/x\\\n")
    reduction = read_reduction(tmp_path / "c")
    assert "ONNX has no operator Covn. Did you mean Conv?" in reduction.warnings[1]
    assert "Covn" not in reduction.source
    assert "*/" not in reduction.source


def planned(folder, *words):
    return epforge("build", *words, "--dry-run", "--json", cwd=folder).ok().json()


def test_the_spellings_of_build_py_mean_what_ours_do(provider, tmp_path):
    (tmp_path / "c").write_text("ai.onnx;13;Relu\n")
    ours = ["--providers", provider.name, "--build-dir", "out", "-j", "3", "--no-smoke"]
    ours += ["-D", "A=1", "-D", "B=2", "--ops-config", "c"]
    theirs = [f"--use_{provider.name}", "--build_dir=out", "--parallel", "3", "--skip_tests"]
    theirs += ["--cmake_extra_defines", "A=1", "B=2", "--include_ops_by_config", "c"]
    theirs += ["--enable_reduced_operator_type_support", "--config", "Release"]
    assert planned(tmp_path, *theirs) == planned(tmp_path, *ours)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--use_cann", "--parallel", "--cann_home", "/nowhere"], "--cann-home"),
        (["--use_dnnl", "--parallel", "0"], "dnnl"),
        (["--enable_reduced_operator_type_support"], "needs --include_ops_by_config"),
        (["--ops-config", "bad"], "bad:2:"),
    ],
)
def test_bad_usage_makes_no_tree(tmp_path, words, cause):
    (tmp_path / "bad").write_text("ai.onnx;13;Relu\nRelu\n")
    epforge("build", *words, cwd=tmp_path).fails(2, cause)
    assert not (tmp_path / "build").exists()


def test_build_py_uses_types_only_when_told_to(tmp_path):
    (tmp_path / "c").write_text('ai.onnx;13;Relu{"inputs": {"0": ["float"]}}\n')
    assert "TypeLimit, 1>" in read_reduction(tmp_path / "c").source
    assert "TypeLimit, 0>" in read_reduction(tmp_path / "c", with_types=False).source
