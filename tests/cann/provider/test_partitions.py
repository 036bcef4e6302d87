"""Which nodes the provider takes, how they are grouped, and what it says about the rest.

Celu stands for any operator that the provider lacks.
"""

import numpy as np
import onnx
import pytest
from cann.provider.support import with_and_without_capture
from support.checks import Checked, error_of, open_with_report
from support.models import floats, parse

from epforge.base.errors import CheckError
from epforge.smoke.plugin import PlacementError

pytestmark = pytest.mark.native

SANDWICH = """(float[n, 4] x) => (float[n, 4] y) {
    a = Relu(x)
    b = Celu(a)
    y = Neg(b)
}"""


def grouping(checked):
    return sorted(sorted(partition) for partition in checked.placement.partitions)


@with_and_without_capture
def test_device_to_cpu_to_device(cann, options):
    checked = Checked(cann, parse(SANDWICH), options=options, allow_cpu=True)
    assert grouping(checked) == [["Neg"], ["Relu"]]
    assert checked.placement.cpu_nodes == ("Celu",)
    for seed, rows in enumerate([3, 3, 3, 1, 0, 3]):
        checked.run(x=floats(rows, 4, seed=seed))


def test_a_node_on_the_cpu_is_an_error_when_fallback_is_off(cann):
    with pytest.raises(PlacementError, match=r"1 of 3 nodes fell back to the CPU \(Celu\)"):
        cann.open(parse(SANDWICH))


def test_a_node_that_nothing_implements_is_named(cann):
    model = parse("(float[2, 2] x) => (y) { a = Cast<to = 16>(x) y = Det(a) }", opset=22)
    with pytest.raises(CheckError, match="refused the operator Det"):
        cann.open(model)


def test_a_diamond_on_the_device_is_one_partition(cann):
    model = parse("""(float[2, 4] x) => (float[2, 4] y) {
        top = Tanh(x)
        left = Relu(top)
        right = Neg(top)
        y = Mul(left, right)
    }""")
    checked = Checked(cann, model)
    assert grouping(checked) == [["Mul", "Neg", "Relu", "Tanh"]]
    checked.run(x=floats(2, 4))


def test_a_diamond_with_one_side_on_the_cpu_is_cut_once(cann):
    model = parse("""(float[2, 4] x) => (float[2, 4] y) {
        top = Tanh(x)
        left = Relu(top)
        right = Celu(top)
        y = Mul(left, right)
    }""")
    checked = Checked(cann, model, allow_cpu=True)
    assert len(checked.placement.partitions) == 2
    assert checked.placement.cpu_nodes == ("Celu",)
    checked.run(x=floats(2, 4))


def test_crossing_chains_make_no_cycle_of_partitions(cann):
    """{a, d} and {b, c} are each convex, and each would wait for the other."""
    model = parse("""(float[4] x, float[4] z) => (float[4] c, float[4] d) {
        a = Relu(x)
        b = Tanh(z)
        from_a = Celu(a)
        from_b = Celu(b)
        c = Add(b, from_a)
        d = Sub(a, from_b)
    }""")
    checked = Checked(cann, model, allow_cpu=True)
    assert checked.placement.cpu_nodes == ("Celu", "Celu")
    checked.run(x=floats(4), z=floats(4, seed=1))


def test_outputs_that_are_inputs_intermediates_views_or_weights(cann):
    model = parse("""(float[2, 3] x) => (x, float[2, 3] a, same, flat, y, copy, fixed)
    <int64[1] line = {-1}, float[2] weight = {1.5, -2.5}> {
        a = Relu(x)
        same = Identity(a)
        flat = Reshape(a, line)
        y = Neg(flat)
        copy = Identity(x)
        fixed = Identity(weight)
    }""")
    model.graph.output[0].CopyFrom(model.graph.input[0])
    checked = Checked(cann, model)
    for seed in range(3):
        checked.run(x=floats(2, 3, seed=seed))


def test_a_weight_that_the_cpu_and_two_partitions_read(cann):
    model = parse("""(float[3] x) => (float[3] y, float[3] z) <float[3] w = {0.5, -1.0, 2.0}> {
        a = Add(x, w)
        b = Celu(a)
        y = Mul(b, w)
        z = Celu(w)
    }""")
    checked = Checked(cann, model, allow_cpu=True)
    assert grouping(checked) == [["Add"], ["Mul"]]
    checked.run(x=floats(3))


@with_and_without_capture
def test_an_initializer_that_is_also_an_input_can_be_overridden(cann, options):
    model = parse("(float[2] x, float[2] w) => (y) <float[2] w = {1.0, 2.0}> { y = Mul(x, w) }")
    checked = Checked(cann, model, options=options)
    for _ in range(2):
        checked.run(x=floats(2))
        checked.run(x=floats(2), w=floats(2, seed=1))


@pytest.mark.parametrize("optimize", [True, False], ids=["optimised", "unoptimised"])
def test_branches_of_if_read_outer_values(cann, optimize):
    model = parse("""(float[n, 3] x, bool choice) => (float[n, 3] y)
    <float[3] w = {0.5, -1.0, 2.0}> {
        outer = Tanh(x)
        picked = If(choice) <
            then_branch = yes () => (float[n, 3] sum) { sum = Add(outer, w) },
            else_branch = no () => (float[n, 3] product) {
                turned = Celu(outer)
                product = Mul(turned, x)
            }
        >
        y = Sub(picked, outer)
    }""")
    checked = Checked(cann, model, optimize=optimize, allow_cpu=True)
    assert {"Tanh", "Sub"} <= set(checked.placement.provider_nodes)
    assert set(checked.placement.cpu_nodes) <= {"If", "Celu"}
    for seed, (rows, choice) in enumerate([(2, True), (2, False), (5, False), (5, True)]):
        checked.run(x=floats(rows, 3, seed=seed), choice=np.array(choice))


@with_and_without_capture
@pytest.mark.parametrize("trips", [1, 5])
def test_the_body_of_a_loop_reads_outer_values(cann, options, trips):
    model = parse("""(float[3] x, int64 trips) => (float[3] y, float[t, 3] history)
    <bool go = {1}, float[3] w = {0.5, -1.0, 0.25}> {
        outer = Tanh(x)
        last, history = Loop(trips, go, x) <
            body = step (int64 i, bool going, float[3] state)
                    => (bool still, float[3] next, float[3] seen) {
                still = Identity(going)
                scaled = Mul(state, w)
                next = Add(scaled, outer)
                seen = Neg(next)
            }
        >
        y = Sub(last, outer)
    }""")
    checked = Checked(cann, model, options=options, allow_cpu=True)
    assert {"Tanh", "Sub"} <= set(checked.placement.provider_nodes)
    assert set(checked.placement.cpu_nodes) <= {"Loop", "Identity"}
    for seed in range(2):
        checked.run(x=floats(3, seed=seed), trips=np.array(trips))


def test_the_report_lists_partitions_and_refusals(cann, tmp_path):
    _, report = open_with_report(cann, parse(SANDWICH), tmp_path)
    [refusal] = report.pop("refusals")
    assert "Celu" in refusal.pop("reason")
    assert refusal == {"name": "b_node", "op_type": "Celu", "domain": "", "code": "operator"}
    assert report == {
        "schema": 1,
        "provider": cann.provider_name,
        "partitions": [
            {"nodes": [{"name": "a_node", "op_type": "Relu"}]},
            {"nodes": [{"name": "y_node", "op_type": "Neg"}]},
        ],
    }


def test_the_report_covers_subgraphs(cann, tmp_path):
    model = parse("""(float[3] x, bool choice) => (float[3] y) {
        picked = If(choice) <
            then_branch = yes () => (float[3] a) { a = Relu(x) },
            else_branch = no () => (float[3] b) { b = Celu(x) }
        >
        y = Neg(picked)
    }""")
    _, report = open_with_report(cann, model, tmp_path)
    taken = [node["name"] for partition in report["partitions"] for node in partition["nodes"]]
    assert sorted(taken) == ["a_node", "y_node"]
    assert sorted(refusal["name"] for refusal in report["refusals"]) == ["b_node", "picked_node"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("(double[2, 2] x) => (y) { y = MatMul(x, x) }", "double"),
        ("(string[2] x) => (y) { y = Identity(x) }", "string"),
        ("(float[1, 1, 1, 1, 1, 1, 1, 1, 2] x) => (y) { y = Softmax(x) }", "9 axes"),
        (
            """(float[4] x) => (y) <float[2] roi = {0.0, 1.0}, float[1] scales = {2.0}> {
                y = Resize<coordinate_transformation_mode = "tf_crop_and_resize">(x, roi, scales)
            }""",
            "tf_crop_and_resize",
        ),
        ("(float[1, 1, 4] x) => (y, at) { y, at = MaxPool<kernel_shape = [2]>(x) }", "output"),
    ],
    ids=["type", "strings", "rank", "attribute", "optional output"],
)
def test_a_refusal_names_its_cause(cann, tmp_path, text, cause):
    checked, report = open_with_report(cann, parse(text), tmp_path)
    assert checked.placement.partitions == ()
    assert report["partitions"] == []
    [refusal] = report["refusals"]
    assert cause in refusal["reason"]


def test_an_operator_of_another_domain_is_not_taken_for_its_namesake(cann, tmp_path):
    model = parse("(float[3, 3] x) => (float[3, 3] y) { y = com.microsoft.Trilu(x) }", opset=20)
    model.opset_import.append(onnx.helper.make_opsetid("com.microsoft", 1))
    checked, report = open_with_report(cann, model, tmp_path)
    assert [(r["op_type"], r["domain"]) for r in report["refusals"]] == [("Trilu", "com.microsoft")]
    checked.run(x=floats(3, 3))


def test_a_report_replaces_a_longer_one(cann, tmp_path):
    (tmp_path / "report.json").write_text("stale " * 1000)
    _, report = open_with_report(cann, parse(SANDWICH), tmp_path)
    assert len(report["partitions"]) == 2


def test_a_report_that_cannot_be_written_is_an_error(cann, tmp_path):
    path = str(tmp_path / "missing" / "report.json")
    options = {"report_file": path}
    assert path in error_of(cann.open, parse(SANDWICH), options=options, allow_cpu=True)


AWKWARD_NAMES = ['a "quoted" \\ name', "节点 😀", "line\nbreak\t\x01", "../%s%n/{}", "n" * 5000]


@pytest.mark.parametrize("name", AWKWARD_NAMES, ids=range(len(AWKWARD_NAMES)))
def test_awkward_names_survive(cann, tmp_path, monkeypatch, name):
    model = parse(SANDWICH)
    for index, node in enumerate(model.graph.node):
        node.name = f"{name}{index}"
    model.graph.name = model.graph.node[0].output[0] = model.graph.node[1].input[0] = name
    folder = tmp_path / "报告 folder"
    folder.mkdir()
    monkeypatch.chdir(folder)
    checked, report = open_with_report(cann, model, folder, dump_graphs="1")
    checked.run(x=floats(2, 4))
    assert [p["nodes"][0]["name"] for p in report["partitions"]] == [f"{name}0", f"{name}2"]
    assert report["refusals"][0]["name"] == f"{name}1"
    assert len(list(folder.glob("epforge_*.txt"))) == 2


def test_nodes_without_names(cann, tmp_path):
    model = parse(SANDWICH)
    for node in model.graph.node:
        node.name = ""
    checked, report = open_with_report(cann, model, tmp_path)
    checked.run(x=floats(2, 4))
    assert [p["nodes"][0]["op_type"] for p in report["partitions"]] == ["Relu", "Neg"]


def test_an_error_identifies_a_node_without_a_name(cann):
    model = parse("(float[n] x, float[m] z) => (total) { total = Add(x, z) }")
    model.graph.node[0].name = ""
    message = error_of(cann.open(model).run, {"x": floats(2), "z": floats(3)})
    assert "Add" in message
    assert "total" in message
