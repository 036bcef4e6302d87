"""No compilation, whether it works or fails, harms a file that was there before."""

import re

import onnx
import onnxruntime
import pytest
from compiled.support import compile_to, contents_of, open_with, settings_for, side_file
from support.checks import Checked, error_of
from support.models import dense_layer, floats

pytestmark = pytest.mark.native


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.onnx"


def layer(seed):
    """All have the same size."""
    model = dense_layer()
    model.graph.initializer[0].raw_data = floats(16, 16, seed=seed).tobytes()
    return model


def check_runs_as(plugin, path, model):
    session, x = plugin.open(path), floats(3, 16)
    assert session.placement.provider_nodes == ("EPContext",)
    Checked(plugin, model).compare(session.run({"x": x}), x=x)


def test_it_is_named_after_the_model_the_provider_and_its_checksum(plugin, provider, path):
    file = side_file(compile_to(path, plugin, layer(1)))
    checksum = int.from_bytes(file.read_bytes()[-8:], "little")
    assert file.name == f"a_{provider.name}_{checksum:016x}.bin"


def test_a_renamed_model_outlives_another_compilation_to_its_old_name(plugin, path):
    renamed = compile_to(path, plugin, layer(1)).rename(path.with_stem("b"))
    compile_to(path, plugin, layer(2))
    check_runs_as(plugin, renamed, layer(1))
    check_runs_as(plugin, path, layer(2))


def test_models_may_differ_only_in_their_extensions(plugin, path):
    paths = [path.with_suffix(f".v{seed}") for seed in (1, 2)]
    for seed, each in enumerate(paths):
        compile_to(each, plugin, layer(seed))
    for seed, each in enumerate(paths):
        check_runs_as(plugin, each, layer(seed))


def test_the_same_compilation_again_leaves_the_file_as_it_is(plugin, path):
    before = side_file(compile_to(path, plugin, layer(1))).stat()
    after = side_file(compile_to(path, plugin, layer(1))).stat()
    assert (after.st_ino, after.st_mtime_ns) == (before.st_ino, before.st_mtime_ns)
    assert len(contents_of(path.parent)) == 2
    check_runs_as(plugin, path, layer(1))


def test_a_compilation_that_fails_in_ort_s_last_step_harms_no_earlier_one(plugin, path):
    before = contents_of(compile_to(path, plugin, layer(1)).parent)
    compiler = onnxruntime.ModelCompiler(
        settings_for(plugin),
        layer(2).SerializeToString(),
        external_initializers_file_path="no/such/folder",
    )
    error_of(compiler.compile_to_file, str(path))
    assert before.items() <= contents_of(path.parent).items()
    check_runs_as(plugin, path, layer(1))


def test_a_session_that_ort_refuses_to_compile_changes_nothing(plugin, path):
    def start(seed):
        onnx.save(layer(seed), path)
        open_with(plugin, path, settings_for(plugin, ep__context_enable=1))

    start(1)
    before = contents_of(path.parent)
    assert re.search("exists? already|already exists", error_of(start, 2))
    assert contents_of(path.parent) == before | {path.name: layer(2).SerializeToString()}
    check_runs_as(plugin, path.with_stem("a_ctx"), layer(1))


@pytest.mark.parametrize("other", ["notes", "altered", "cut", "folder", "link", "dead link"])
def test_nothing_else_of_that_name_is_replaced(plugin, path, other):
    file = side_file(compile_to(path, plugin, layer(1)))
    moved = file.rename(file.with_name("moved"))
    data = moved.read_bytes()
    if other == "folder":
        file.mkdir()
    elif other.endswith("link"):
        file.symlink_to(moved if other == "link" else "nowhere")
    else:
        altered = data[:-40] + bytes([data[-40] ^ 1]) + data[-39:]
        file.write_bytes({"notes": b"My notes", "altered": altered, "cut": data[:-1]}[other])
    before = contents_of(path.parent)
    assert "something else has that name" in error_of(compile_to, path, plugin, layer(1))
    assert contents_of(path.parent) == before


def test_a_name_with_no_room_for_the_checksum_is_an_error(plugin, provider, path):
    long = path.with_stem("a" * (235 - len(provider.name)))
    assert "too long" in error_of(compile_to, long, plugin, layer(1))
    assert not contents_of(path.parent)
