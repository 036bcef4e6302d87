"""Every refusal has a code for programs, and a reason in ONNX's words."""

import json
import re
from pathlib import Path

import onnx
import pytest
from support.models import parse

pytestmark = pytest.mark.native

PROJECT = Path(__file__).parents[2]
ORT = ["com.microsoft"]
RELU = "(float[2] x) => (y) { y = Relu(x) }"
#: For each code, a model and the provider's options.
REFUSED = {
    "operator": ("(float[2] x) => (y) { y = NonZero(x) }", {}),
    "type": ("(uint64[2] x) => (y) { y = Max(x, x) }", {}),
    "attribute": ("(float[2] x) => (y) { y = ArgMax<select_last_index = 1>(x) }", {}),
    "shape": ("(float[] x, float[] w) => (y) { y = Conv(x, w) }", {}),
    "ambiguous": (
        """(float[1, 1, 9] x) => (y) {
            y = MaxPool<kernel_shape = [2], dilations = [2], auto_pad = "SAME_UPPER">(x)
        }""",
        {},
    ),
    "excluded": (RELU, {"exclude_ops": "Relu"}),
    "small_partition": (RELU, {"min_partition_size": "2"}),
}


def refusals(plugin, model, folder, options):
    path = folder / "report.json"
    plugin.open(
        model, options={"report_file": str(path), **options}, allow_cpu=True, optimize=False
    )
    return json.loads(path.read_bytes())["refusals"]


@pytest.mark.parametrize("code", REFUSED)
def test_the_code_gives_the_cause(plugin, tmp_path, code):
    text, options = REFUSED[code]
    [refusal] = refusals(plugin, parse(text), tmp_path, options)
    assert refusal["code"] == code


@pytest.mark.parametrize(
    ("node", "words"),
    [
        ("Attention<num_heads = 1, do_rotary = 1>(x, w, b)", "do_rotary"),
        ("MultiHeadAttention<num_heads = 1>(x, x, x, , , , , , n)", "input 8"),
    ],
)
def test_what_ort_has_added_to_its_own_operators_is_not_ignored(plugin, tmp_path, node, words):
    inputs = "float[1, 2, 4] x, float[4, 12] w, float[12] b, int32[1] n"
    model = parse(f"({inputs}) => (float[1, 2, 4] y) {{ y = com.microsoft.{node} }}", domains=ORT)
    [refusal] = refusals(plugin, model, tmp_path, {})
    assert refusal["code"] == "attribute"
    assert words in refusal["reason"]


@pytest.mark.parametrize(
    ("node", "code"),
    [
        ("com.microsoft.MultiHeadAttention<num_heads = 1>(x, x, x, , , , past, past)", "ambiguous"),
        ("com.microsoft.RotaryEmbedding<num_heads = 1, rotary_embedding_dim = 2>(x, n, t, t)",
         "ambiguous"),
        ("Attention<q_num_heads = 1, kv_num_heads = 1>(any, any, any)", "shape"),
    ],
)  # fmt: skip
def test_a_node_that_ort_may_read_in_another_way_is_left_to_it(plugin, tmp_path, node, code):
    inputs = "float[1, 2, 4] x, float[1, 1, 3, 4] past, int64[1] n, float[9, 2] t, float[] any"
    model = parse(f"({inputs}) => (float[] y) {{ y = {node} }}", opset=23, domains=ORT)
    [refusal] = refusals(plugin, model, tmp_path, {})
    assert refusal["code"] == code


def test_the_manual_lists_every_code():
    source = (PROJECT / "providers/common/graph/error.cc").read_text(encoding="utf-8")
    codes = re.findall(r'"(\w+)"', re.search(r"kCodes\[\] = \{(.*?)\}", source, re.S)[1])
    manual = (PROJECT / "docs/explain.md").read_text(encoding="utf-8")
    section = manual.partition("## Refusal codes")[2].partition("\n## ")[0]
    assert re.findall(r"^\| `(\w+)`", section, re.M) == codes


def test_no_reason_can_name_an_internal_kind():
    header = (PROJECT / "providers/common/graph/kinds.h").read_text(encoding="utf-8")
    kinds = set(re.findall(r"X\((\w+)\)", header))
    internal = {kind for kind in kinds if not onnx.defs.has(kind)}
    assert "DynamicScale" in internal
    sources = (path.read_text(encoding="utf-8") for path in PROJECT.glob("providers/**/*.cc"))
    calls = [call for text in sources for call in re.findall(r"\bRefus(?:e|al)\([^;]*;", text)]
    assert len(calls) > 40
    for call in calls:
        words = set(re.findall(r"\w+", " ".join(re.findall(r'"(.*?)"', call))))
        assert not words & internal, call
        assert not re.search(r"Name\([^()]*kind", call), call
