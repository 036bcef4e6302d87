"""`ops collect`, and the page of the built providers."""

import re

import pytest
from explain.support import epforge, parse, save
from explain.test_dump import BEND, CONTROL_FLOW
from ops.test_config import assert_ort_reads

from epforge.base.errors import UsageError
from epforge.build.ops.collect import collect
from epforge.build.ops.config import CUSTOM
from epforge.build.ops.parser import read_config
from epforge.runtime.built import read_built_providers


def collected(model, folder, *, with_types=False, warn=pytest.fail):
    return collect(save(model, folder), with_types=with_types, warn=warn)


def names(config):
    return {name for _, name in config.opsets}


@pytest.mark.parametrize("with_types", [False, True])
def test_subgraphs_and_functions_are_included(tmp_path, with_types):
    config = collected(parse(CONTROL_FLOW, functions=BEND), tmp_path, with_types=with_types)
    written = {"Add", "Celu", "HardSwish", "Identity", "If", "Loop", "Mul", "Tanh"}
    assert names(config) == {*written, "HardSigmoid"}
    assert bool(config.limits) == with_types


def test_what_the_optimiser_adds_and_removes_is_included(tmp_path):
    model = parse(
        """(float[2, 2] x) => (float[2, 2] y) {
        w = Constant<value = float[2, 2] {1, 2, 3, 4}>()  p = MatMul(x, w)  y = Add(p, w)
    }""",
        opset=13,
    )
    expected = {("ai.onnx", name): {13} for name in ("Add", "Gemm", "MatMul")}
    assert collected(model, tmp_path).opsets == expected


def test_types_are_the_models_own_also_behind_orts_operators(tmp_path):
    model = parse(
        """(float16[4] x, int32[2] i, int64 depth, float[2] pair) => (y, hot) {
            g = com.microsoft.Gelu(x)  t = Gather(g, i)  f = Cast<to = 1>(t)  y = local.Bend(f)
            hot = OneHot(i, depth, pair)
        }""",
        functions=BEND,
    )
    limits = {
        op[1]: each for op, each in collected(model, tmp_path, with_types=True).limits.items()
    }
    half = {"MLFloat16"}
    assert limits["Gather"] == {
        ("inputs", 0): half,
        ("inputs", 1): {"int32_t"},
        ("outputs", 0): half,
    }
    assert limits["Cast"] == {("inputs", 0): half, ("outputs", 0): {"float"}}
    assert limits["Celu"]["inputs", 0] == {"float"}
    assert limits["OneHot"] == {CUSTOM: {'["int32_t", "float", "int64_t"]'}}


def test_a_model_that_ort_cannot_load_is_collected_with_a_warning(tmp_path):
    warnings, model = [], parse("(float[2] x) => (float[2] y) { y = local.Secret(x) }")
    assert collected(model, tmp_path, warn=warnings.append).opsets == {("local", "Secret"): {1}}
    assert "Secret" in warnings[0]

    model.graph.node[0].op_type = "Secret\nai.onnx;1;Conv"
    with pytest.raises(UsageError, match="cannot hold such a name"):
        collected(model, tmp_path, warn=warnings.append)


def test_a_folder_of_models_gives_a_file_that_ort_reads(tmp_path):
    (tmp_path / "models/more").mkdir(parents=True)
    for folder, kind, opset in (("models", "float", 13), ("models/more", "double", 17)):
        save(parse(f"({kind}[2] x) => ({kind}[2] y) {{ y = Abs(x) }}", opset), tmp_path / folder)
    epforge("ops", "collect", "models", "--types", "--output", "ops.config", cwd=tmp_path).ok()
    config = read_config(tmp_path / "ops.config")
    assert config.opsets == {("ai.onnx", "Abs"): {13, 17}}
    assert config.limits["ai.onnx", "Abs"]["inputs", 0] == {"float", "double"}
    assert_ort_reads(tmp_path / "ops.config", config)


@pytest.mark.parametrize(
    ("words", "cause"),
    [(["colect"], "Did you mean collect?"), (["collect", "."], "no .onnx"), (["docs"], "either")],
)
def test_bad_usage(tmp_path, words, cause):
    epforge("ops", *words, cwd=tmp_path).fails(2, cause)


def test_the_page_of_operators_is_current(build_dir, pytestconfig):
    """For the providers that are built. The others' sections stay as they are."""

    def sections(page):
        return {part.partition("\n")[0]: part.strip() for part in re.split(r"(?m)^## ", page)}

    written = epforge("ops", "docs", "--providers", "all", "--build-dir", build_dir).ok().stdout
    stored = sections((pytestconfig.rootpath / "docs/operators.md").read_text(encoding="utf-8"))
    assert sections(written).keys() >= read_built_providers(build_dir).keys()
    for name, section in sections(written).items():
        assert stored.get(name) == section, "docs/reduced-builds.md says how to renew the page"
