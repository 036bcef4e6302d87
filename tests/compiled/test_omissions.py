"""ORT loses some things when it writes a compiled model. None may give a wrong or broken one."""

import numpy as np
import onnx
import onnxruntime
import pytest
from compiled.support import (
    compile_to,
    contents_of,
    embedded_or_not,
    open_with,
    operators,
    settings_for,
)
from sessions.support import add_weights, with_weights
from support.checks import Checked, error_of, error_or_none
from support.models import floats, parse

pytestmark = pytest.mark.native

SIGNATURE = "(float[2, 8] x, int32[2, 8] i, bool flag)"
IS_OLD = int(onnxruntime.__version__.split(".")[1]) < 31


@pytest.fixture
def path(tmp_path):
    return tmp_path / "compiled.onnx"


def choice(first, second, output="y"):
    """An If. In the text of a branch, `@` stands for its output."""
    branches = [
        f"{name}_branch = {name} () => (float[2, 8] {output}_{name}) {{ {body} }}".replace(
            "@", f"{output}_{name}"
        )
        for name, body in [("then", first), ("else", second)]
    ]
    return f"{output} = If(flag) <{', '.join(branches)}>"


def check_results(plugin, session, model):
    checked = Checked(plugin, model, allow_cpu=True)
    for flag in (True, False):
        feeds = {"x": floats(2, 8), "i": np.arange(16, dtype=np.int32).reshape(2, 8)}
        feeds["flag"] = np.array(flag)
        checked.compare(session.run(feeds), **feeds)


def check_on_provider(plugin, path, model):
    session = plugin.open(path, allow_cpu=True)
    assert set(session.placement.cpu_nodes) <= {"If"}
    assert session.placement.provider_nodes
    check_results(plugin, session, model)


#: What follows `r`, and the model's outputs.
FUNCTIONS = {
    "only its type is read": ("y = CastLike(i, r)", "y"),
    "its partition reads it too": ("z = Neg(r) y = CastLike(i, r)", "y, z"),
    "it is read behind the function": ("c = CastLike(i, r) y = Mul(c, r)", "y"),
    "it is an output": ("y = CastLike(i, r)", "y, r"),
    "it is cast": ("c = CastLike(r, i) y = CastLike(c, x)", "y"),
    "it is one of several": ("a, b = Split<num_outputs = 2>(r) y = CastLike(i, b)", "y, a"),
    "in a branch": (choice("@ = CastLike(i, r)", "@ = Neg(x)"), "y"),
    "only a branch reads it": (choice("@ = Neg(r)", "@ = Neg(x)"), "y"),
    "of the model's own": ("y = local.First(x, r)", "y"),
}


@pytest.mark.parametrize("late", [0, 1], ids=["inlined early", "inlined late"])
@pytest.mark.parametrize("case", FUNCTIONS)
def test_a_function_may_ignore_what_the_provider_computes(plugin, path, case, late):
    rest, outputs = FUNCTIONS[case]
    text = f"{SIGNATURE} => ({outputs}, s) {{ p = MatMul(x, w) s = Abs(p) r = Relu(p) {rest} }}"
    if "local" in rest:
        text += '<domain: "local", opset_import: ["": 18]> First (a, b) => (c) { c = Neg(a) }'
    model = parse(text, 18, ["local"])
    add_weights(model.graph, w=floats(8, 8))
    settings = settings_for(plugin, session__disable_aot_function_inlining=late)
    compile_to(path, plugin, model, settings=settings)
    assert "EPContext" in operators(path)
    assert "MatMul" not in operators(path)
    session = plugin.open(path, allow_cpu=True)
    # A node whose result nothing reads is never the provider's.
    assert set(session.placement.cpu_nodes) <= {"If", "Relu"}
    check_results(plugin, session, model)


def branching(size=64, form="initializer"):
    """Each branch has a weight `w` of its own, with so many floats."""
    body = "m = Gather(w, i) @ = Mul(r, m)"
    rest = choice(body, body)
    if form == "nested":
        rest = choice(choice(body, body, "inner") + " @ = Neg(inner)", "@ = Abs(r)")
    model = with_weights(f"{SIGNATURE} => (y) {{ r = MatMul(x, v) {rest} }}", v=floats(8, 8))
    holder = model.graph.node[1]
    if form == "nested":
        holder = holder.attribute[0].g.node[0]
    for seed, branch in enumerate(holder.attribute):
        weight = onnx.numpy_helper.from_array(floats(size, seed=seed), "w")
        if form == "constant":
            branch.g.node.insert(0, onnx.helper.make_node("Constant", [], ["w"], value=weight))
        else:
            branch.g.initializer.append(weight)
    return model


def check_old_ort_refuses(folder, work, *arguments, **keywords):
    before = contents_of(folder)
    assert "Use ONNX Runtime 1.31 or later" in error_of(work, *arguments, **keywords)
    assert contents_of(folder) == before


@embedded_or_not
@pytest.mark.parametrize("form", ["initializer", "constant", "nested"])
@pytest.mark.parametrize("size", [31, 32, 4096])
def test_branches_may_have_their_own_weights(plugin, path, size, form, embed):
    model = branching(size, form)
    if IS_OLD:
        check_old_ort_refuses(path.parent, compile_to, path, plugin, model, embed=embed)
        return
    compile_to(path, plugin, model, embed=embed, optimize=embed)
    is_compiled = size < 32
    assert ("EPContext" in operators(path)) == is_compiled
    assert len(contents_of(path.parent)) == 1 + (is_compiled and not embed)
    check_on_provider(plugin, path, model)


def test_branches_may_have_their_weights_in_a_file(plugin, path, tmp_path):
    (folder := tmp_path / "source").mkdir()
    source = folder / "model.onnx"
    onnx.save(branching(), source, save_as_external_data=True, location="w", size_threshold=0)
    if IS_OLD:
        check_old_ort_refuses(tmp_path, compile_to, path, plugin, source)
        return
    compile_to(path, plugin, source)
    (folder / "w").unlink()
    assert "EPContext" in operators(path)
    check_on_provider(plugin, path, branching())


def test_a_session_says_that_weights_in_branches_keep_it_from_compiling(plugin, tmp_path, capfd):
    onnx.save(branching(), tmp_path / "model.onnx")
    settings = settings_for(plugin, ep__context_enable=1)
    if IS_OLD:
        check_old_ort_refuses(tmp_path, open_with, plugin, tmp_path / "model.onnx", settings)
        return
    session = open_with(plugin, tmp_path / "model.onnx", settings)
    assert capfd.readouterr().err.count("No node is compiled") == 1
    assert not session.placement.provider_nodes
    check_results(plugin, session, branching())
    assert set(contents_of(tmp_path)) == {"model.onnx"}


def test_a_branch_that_ort_s_optimiser_has_changed_leaves_no_side_file_alone(plugin, path):
    rest = choice("k = Neg(v) @ = Mul(r, k)", "@ = Abs(r)")
    model = with_weights(f"{SIGNATURE} => (y) {{ s = Add(x, v) r = Relu(s) {rest} }}", v=floats(8))
    if error_or_none(compile_to, path, plugin, model, optimize=True):
        assert not contents_of(path.parent)
        compile_to(path, plugin, model, optimize=False)
    assert "EPContext" in operators(path)
    check_on_provider(plugin, path, model)


def product(signature=SIGNATURE):
    return with_weights(f"{signature} => (y) {{ y = MatMul(x, w) }}", w=floats(8, 8))


#: Each makes a model with a weight `w`, and has the provider's options.
READERS = {
    "the provider": (product, {}),
    "the CPU": (product, {"exclude_ops": "MatMul"}),
    "an input": (lambda: product("(float[2, 8] x, float[8, 8] w)"), {}),
    "a branch": (
        lambda: with_weights(
            f"{SIGNATURE} => (y) {{ {choice('@ = MatMul(x, w)', '@ = Neg(x)')} }}", w=floats(8, 8)
        ),
        {},
    ),
    "a branch's own": (branching, {}),
}


@pytest.mark.parametrize("by_session", [False, True], ids=["ModelCompiler", "context_enable"])
@pytest.mark.parametrize("reader", READERS)
def test_a_weight_from_add_initializer_is_refused(plugin, path, reader, by_session):
    make, options = READERS[reader]
    onnx.save(make(), source := path.with_stem("model"))
    settings = settings_for(plugin, options, **{"ep__context_enable": 1} if by_session else {})
    shape = (64,) if make is branching else (8, 8)
    weight = onnxruntime.OrtValue.ortvalue_from_numpy(floats(*shape, seed=7))
    settings.add_initializer("w", weight)
    if by_session:
        message = error_of(open_with, plugin, source, settings)
    else:
        message = error_of(compile_to, path, plugin, source, settings=settings)
    assert "add_initializer replaces the weight 'w'" in message
    assert set(contents_of(path.parent)) == {source.name}


def test_add_initializer_may_name_what_is_no_weight_of_this_model(plugin, path):
    settings = settings_for(plugin)
    weight = onnxruntime.OrtValue.ortvalue_from_numpy(floats(8, 8))
    settings.add_initializer("other", weight)
    compile_to(path, plugin, product(), settings=settings)
    assert operators(path) == ["EPContext"]
    check_on_provider(plugin, path, product())
