"""Each kind of unusable model, hint and input file gets a message that names the cause."""

import numpy as np
import onnx
import pytest
from explain.support import epforge, explained, parse, save
from onnx import numpy_helper

from epforge.base.errors import CheckError, UsageError
from epforge.models import generate
from epforge.models.user.file import load_model
from epforge.models.user.inputs import read_inputs, seeded_inputs
from epforge.models.user.shapes import input_shapes
from epforge.models.user.subject import Hints
from epforge.smoke.plugin import open_on_cpu

pytestmark = pytest.mark.native

LFS = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 12345\n"
PAIR = "(float[batch, 4] x, float[batch, 4] z) => (float[batch, 4] y) { y = Add(x, z) }"
X = np.ones((2, 4), np.float32)


def message_of(function, *arguments, **keywords):
    with pytest.raises(UsageError) as caught:
        function(*arguments, **keywords)
    return f"{caught.value.message} {caught.value.hint}"


def test_a_model_that_is_cut_anywhere(tmp_path):
    model = parse(PAIR)
    del model.opset_import[1:]
    whole, path = model.SerializeToString(), tmp_path / "cut.onnx"
    for size in range(len(whole)):
        path.write_bytes(whole[:size])
        assert "cut.onnx is truncated" in message_of(load_model, path)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: data.unlink(), "is missing"),
        (lambda data: data.write_bytes(data.read_bytes()[:-1]), "is truncated"),
        (lambda data: data.write_bytes(LFS), "Git LFS pointer"),
    ],
)
def test_damaged_external_data(tmp_path, damage, cause):
    path = save(generate("vgg").model, tmp_path, save_as_external_data=True, location="w.bin")
    damage(tmp_path / "w.bin")
    message = message_of(load_model, path)
    assert "w.bin" in message
    assert cause in message


@pytest.mark.parametrize(
    ("field", "cause"), [("opset", "opset 99 of ai.onnx"), ("ir", "IR version 99")]
)
def test_versions_that_are_too_new(plugin, tmp_path, field, cause):
    model = parse(PAIR, opset=99 if field == "opset" else 17)
    model.ir_version = 99 if field == "ir" else 10
    message = message_of(explained, plugin, model, tmp_path)
    assert cause in message
    assert "too new" in message


@pytest.mark.parametrize(
    ("body", "cause"),
    [("y = Add(x, lost)", "lost"), ("y = local.Secret(x)", "Secret"), ("y = Not(x)", "Not")],
)
def test_a_graph_that_ort_rejects(plugin, tmp_path, body, cause):
    model = parse(f"(float[2] x) => (y) {{ {body} }}")
    message = message_of(explained, plugin, model, tmp_path)
    assert cause in message
    assert ".cc" not in message


def test_a_sound_model_is_not_blamed_for_an_old_orts_fault(plugin, tmp_path, monkeypatch):
    def fail(*arguments, **keywords):
        raise RuntimeError("This is an invalid model. Error: Duplicate definition of name (a).")

    monkeypatch.setattr("epforge.models.user.offered.write_optimized", fail)
    with pytest.raises(CheckError, match="this version fails to write"):
        explained(plugin, parse(PAIR), tmp_path)


@pytest.mark.parametrize("command", [["explain"], ["smoke", "--model"], ["ops", "collect"]])
def test_each_command_names_the_cause(run, tmp_path, command):
    (tmp_path / "pointer.onnx").write_bytes(LFS)
    save(parse(PAIR, opset=99), tmp_path, "new.onnx")
    for name, cause in (("pointer.onnx", "git lfs pull"), ("new.onnx", "too new")):
        done = epforge(*command, name, cwd=tmp_path) if "ops" in command else run(*command, name)
        done.fails(2, name, cause)


@pytest.mark.parametrize(
    ("hints", "cause"),
    [
        (Hints(shapes={"X": (1, 4)}), "no such input. Did you mean x?"),
        (Hints(dims={"bach": 1}), "Did you mean batch?"),
        (Hints(shapes={"x": (1, 5)}), "[1, 5], but the model takes [batch, 4]"),
        (Hints(shapes={"x": (4,)}), "takes [batch, 4]"),
        (Hints(shapes={"x": (2, 4)}, dims={"batch": 3}), "both 3 and 2"),
        (Hints(dims={"batch": 10**30}), "more than 2,147,483,648 elements"),
    ],
)
def test_hints_that_do_not_fit(hints, cause):
    assert cause in message_of(input_shapes, parse(PAIR), hints)


def test_a_shape_also_sizes_the_inputs_that_share_its_dimension():
    assert seeded_inputs(parse(PAIR), Hints(shapes={"x": (5, 4)}))["z"].shape == (5, 4)


def test_seeded_inputs_suit_the_model():
    model = generate("bert").model
    feeds = seeded_inputs(model, Hints(dims={"batch": 8}))
    assert 100 < feeds["input_ids"].max() < 200
    assert set(feeds["token_type_ids"].flat) == {0, 1}
    assert feeds["attention_mask"].all()
    assert all(np.isfinite(output).all() for output in open_on_cpu(model).run(feeds))
    again, other = (seeded_inputs(model, Hints(dims={"batch": 8}), seed) for seed in (0, 1))
    assert (again["input_ids"] == feeds["input_ids"]).all()
    assert (other["input_ids"] != feeds["input_ids"]).any()


def test_seeded_inputs_keep_to_an_operators_domain():
    model = parse("""(float[64] x, int32[8, 8] d) => (y, q) {
        f = Flatten(x)  y = Log(f)  q = Div(d, d)
    }""")
    assert all(np.isfinite(y).all() for y in open_on_cpu(model).run(seeded_inputs(model, Hints())))


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"x": X}, "lacks the input 'z'"),
        ({"x": X, "z": X, "arr_0": X}, "has 'arr_0'"),
        ({"x": X, "z": X.astype(np.float64)}, "type float64, but the model takes float32"),
        ({"x": X, "z": X.T}, "shape [4, 2]"),
        ({"x": X, "z": np.array([{}])}, "Cannot read"),
    ],
)
def test_an_npz_file_that_does_not_fit(tmp_path, arrays, cause):
    np.savez(tmp_path / "in.npz", **arrays)
    assert cause in message_of(read_inputs, parse(PAIR), tmp_path / "in.npz")


def test_input_files_that_are_cut(tmp_path):
    np.savez(tmp_path / "in.npz", x=X, z=X)
    onnx.save_tensor(numpy_helper.from_array(X), tmp_path / "input_0.pb")
    for name, given in (("in.npz", tmp_path / "in.npz"), ("input_0.pb", tmp_path)):
        whole = (tmp_path / name).read_bytes()
        for size in range(0, len(whole), 3):
            (tmp_path / name).write_bytes(whole[:size])
            assert f"{name} is truncated" in message_of(read_inputs, parse(PAIR), given)
