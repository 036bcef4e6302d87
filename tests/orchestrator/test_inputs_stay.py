"""No command overwrites one of its inputs, or deletes a file that epforge did not write."""

import shutil
import sys
import zipfile

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx.external_data_helper import set_external_data
from orchestrator.support import ROOT, contents
from release.bundles import write_bundle

from epforge.base.errors import UsageError
from epforge.base.output_folder import publishing_folder
from epforge.base.outputs import Results, check_file
from epforge.base.progress import Progress
from epforge.fetch.downloads import cached
from epforge.models.user.storage import model_files

MODEL = "split/model.onnx"


def external(location):
    tensor = numpy_helper.from_array(np.zeros(1, np.float32), location)
    set_external_data(tensor, location)
    tensor.ClearField("raw_data")
    return tensor


def test_external_data_is_found_wherever_a_model_has_it(tmp_path):
    def sparse(name):
        return helper.make_sparse_tensor(external(f"{name}.values"), external(f"{name}.at"), [1])

    def graph(name, *nodes):
        weights = {"initializer": [external(name)], "sparse_initializer": [sparse(name)]}
        return helper.make_graph(nodes, name, [], [], **weights)

    def node(name):
        return helper.make_node(
            "Any",
            [],
            [],
            one=external(f"{name}.one"),
            many=[external(f"{name}.many")],
            thin=sparse(f"{name}.thin"),
            thins=[sparse(f"{name}.thins")],
            body=graph(f"{name}.body", helper.make_node("Any", [], [], t=external(f"{name}.deep"))),
            bodies=[graph(f"{name}.bodies")],
        )

    default = helper.make_attribute("default", external("default"))
    function = helper.make_function("f", "f", [], [], [node("f")], [], attribute_protos=[default])
    model = helper.make_model(graph("main", node("n")), functions=[function])
    model.training_info.add().algorithm.CopyFrom(graph("training"))
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())

    found = list(model_files(tmp_path / "model.onnx"))
    assert len(set(found)) == 1 + model.SerializeToString().count(b"location") == 34


def test_an_input_is_known_by_any_name(tmp_path):
    (tmp_path / "input").touch()
    (tmp_path / "soft").symlink_to("input")
    (tmp_path / "hard").hardlink_to(tmp_path / "input")
    (tmp_path / "here").symlink_to(".")
    for name in ("soft", "hard", "here/input", "absent/../input"):
        for output, source in ((name, "input"), ("input", name)):
            with pytest.raises(UsageError, match="would overwrite the input"):
                check_file(tmp_path / output, "--out", [tmp_path / source])


@pytest.fixture(scope="module")
def stocked(shared_workspace):
    """A built workspace with an input of every kind."""
    folder = shared_workspace.folder
    shared_workspace.build("--no-smoke").ok()
    (folder / "split").mkdir()
    model = onnx.load(folder / "providers/tiny/model.onnx")
    onnx.save(model, folder / MODEL, save_as_external_data=True, location="w1", size_threshold=0)
    (folder / "data/test_data_set_0").mkdir(parents=True)
    onnx.save_tensor(external("values"), folder / "data/test_data_set_0/input_0.pb")
    onnx.save_tensor(TensorProto(), folder / "data/test_data_set_0/output_0.pb")
    for name in ("data/test_data_set_0/values", "ops.config", "results.json", "custom.so"):
        (folder / name).write_text("ai.onnx;17;Add\n")
    write_bundle(folder / "bundle")
    return shared_workspace


@pytest.mark.parametrize(
    "command",
    [
        "ops collect split -o split/w1",
        "ops merge ops.config -o ops.config",
        "ops docs ops.config -o ./ops.config",
        "ops docs TREE -o LIBRARY",
        f"explain {MODEL} TREE --html split/w1",
        f"explain {MODEL} TREE --html LIBRARY",
        f"explain {MODEL} TREE --custom-ops custom.so --html custom.so",
        f"smoke TREE --model {MODEL} --junit split/w1",
        f"smoke TREE --model {MODEL} --inputs data --junit data/test_data_set_0/output_0.pb",
        f"smoke TREE --model {MODEL} --inputs data --junit data/test_data_set_0/values",
        "smoke TREE --junit providers/tiny/provider.toml",
        "smoke TREE --offline bundle --junit bundle/bundle.json",
        "bench --from-json results.json --chart results.json",
        f"bench TREE --model {MODEL} --chart split/w1",
        f"bench TREE --model {MODEL} --threads 1 --option report_file=split/w{{threads}}",
        "fetch --conda-channel bundle/conda --out bundle",
    ],
)
def test_an_output_that_is_an_input_is_refused(stocked, command):
    special = {"TREE": stocked.flags(), "LIBRARY": [stocked.library]}
    words = [each for word in command.split() for each in special.get(word, [word])]
    before = contents(stocked.folder)
    stocked.epforge(*words).fails(2, "the input")
    assert before.items() <= contents(stocked.folder).items()


def test_certify_keeps_its_inputs(stocked):
    script = ROOT / "providers/cuda/certify.py"
    for name in ("custom.so", "split/w1"):
        done = stocked.run(sys.executable, script, "custom.so", "--minilm", MODEL, "--out", name)
        done.fails(2, "would overwrite the input")


def test_a_named_output_in_the_tree_can_be_written_again(stocked):
    for _ in range(2):
        stocked.smoke("--junit", stocked.tree / "junit.xml").ok()


def test_a_provider_where_the_build_writes_is_refused(stocked):
    inside = shutil.copytree(stocked.provider, stocked.tree / "providers/tiny", dirs_exist_ok=True)
    flags = ["--providers", "tiny", "--provider-path", inside, "--build-dir", stocked.tree]
    stocked.epforge("build", *flags).fails(2, "where a build", inside)


def publish(folder, **files):
    with Results(folder, "dump").publishing() as draft:
        for name, text in files.items():
            (draft / name).write_text(text)


def test_results_displace_only_unchanged_ones_of_their_own(tmp_path):
    publish(tmp_path, again="1", stale="1", edited="1", linked="1")
    (tmp_path / "edited").write_text("2")
    (tmp_path / "linked").rename(tmp_path / "saved")
    (tmp_path / "linked").symlink_to("saved")
    before = contents(tmp_path)
    for name in ("edited", "linked", "saved"):
        with pytest.raises(UsageError, match=name):
            publish(tmp_path, again="3", **{name: "3"})
        assert contents(tmp_path) == before

    publish(tmp_path, again="3")
    left = {path.name: path.read_text() for path in tmp_path.glob("[!.]*")}
    assert left == {"again": "3", "edited": "2", "linked": "1", "saved": "1"}


@pytest.mark.parametrize(
    "name", ["wheels/mine.whl", "wheels/.notes", "wheels/b-1-py3-none-any.whl"]
)
def test_a_bundle_with_the_users_work_in_it_is_not_replaced(workspace, name):
    bundle = write_bundle(workspace.folder / "bundle")
    (bundle / name).write_text("the user's")
    before = contents(bundle)
    workspace.epforge("fetch", "--out", bundle).fails(2, bundle / name)
    assert contents(bundle) == before

    (bundle / name).unlink()
    with publishing_folder(bundle, lambda _: True, [], Progress()) as draft:
        (draft / "new").touch()
    assert contents(bundle) == {"new": b""}


def test_a_release_does_not_replace_the_one_that_it_is_compared_with(workspace):
    (workspace.folder / "dist").mkdir()
    with zipfile.ZipFile(workspace.folder / "dist/epforge_tiny-1-py3-none-any.whl", "w"):
        pass
    workspace.epforge("package", "--previous", "dist").fails(2, "would replace the input")


def test_a_file_that_was_put_into_the_cache_outlives_its_repair(tmp_path):
    def fill(scratch):
        (scratch / "entry").mkdir()
        (scratch / "entry/model").write_text("fetched")
        return scratch / "entry"

    entry = cached(tmp_path / "entry", "Fetching", fill, Progress())
    (entry / "quantised").write_text("the user's")
    cached(entry, "Fetching", fill, Progress())
    assert [path.read_text() for path in tmp_path.rglob("quantised")] == ["the user's"]
