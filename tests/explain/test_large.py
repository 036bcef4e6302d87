"""The slow tests of users' models: one past 2 GB, and a reduced release."""

import json
import shutil
import tarfile
import zipfile

import numpy as np
import onnx
import pytest
from explain.support import celu, epforge, parse
from orchestrator.support import ROOT

from epforge.smoke.plugin import open_on_cpu

pytestmark = pytest.mark.release


def test_a_model_past_2_gb(tmp_path):
    """Its table is a sparse file, so only the copies take room."""
    tree = ["--providers", "cann", "--build-dir", ROOT / "build/large-model"]
    epforge("build", *tree, "--no-smoke").ok()

    def run(*words):
        return epforge(*words, *tree, cwd=tmp_path)

    rows, width = 2**19 + 2**10, 1024
    model = parse("(int64[n] ids) => (float[n, 1024] y) { e = Gather(table, ids)  y = Celu(e) }")
    table = model.graph.initializer.add(name="table", data_type=1, dims=[rows, width])
    table.data_location = onnx.TensorProto.EXTERNAL
    table.external_data.add(key="location", value="table.bin")
    stored = np.memmap(tmp_path / "table.bin", np.float32, "w+", shape=(rows, width))
    stored[-1] = np.linspace(-1, 1, width)
    stored.flush()
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    np.savez(tmp_path / "ids.npz", ids=np.array([0, rows - 1]))

    assert "1 of 2 nodes" in run("explain", "model.onnx", "--dump", "dump").ok().stdout
    for name in ("partition_1.onnx", "partitioned.onnx"):
        onnx.checker.check_model(tmp_path / "dump" / name)
    session = open_on_cpu(tmp_path / "dump/partitioned.onnx")
    [y] = session.run({"ids": np.array([rows - 1])})
    np.testing.assert_allclose(y[0], celu(stored[-1]), atol=1e-6)
    del session
    shutil.rmtree(tmp_path / "dump")
    run("smoke", "--model", "model.onnx", "--inputs", "ids.npz", "--allow-fallback").ok()
    assert "Celu,Gather" in epforge("ops", "collect", tmp_path / "model.onnx").ok().stdout


def test_a_reduced_release(tmp_path):
    (tmp_path / "ops.config").write_text("!globally_allowed_types;float\nai.onnx;17;Conv,Relu\n")
    epforge("package", "--providers", "cann", "--ops-config", "ops.config", cwd=tmp_path).ok()
    manifest = json.loads((tmp_path / "dist/manifest.json").read_bytes())
    assert manifest["ops_config"].endswith("ai.onnx;17;Conv,Relu\n")
    files = {each["kind"]: tmp_path / "dist" / each["file"] for each in manifest["artifacts"]}
    with zipfile.ZipFile(files["wheel"]) as wheel:
        assert (
            wheel.read("epforge_cann/required_operators.config").decode() == manifest["ops_config"]
        )
        library = wheel.read("epforge_cann/libepforge_cann.so")
    assert b"kernel_shape" in library
    assert b"coordinate_transformation_mode" not in library, "Resize's importer is left out"
    with tarfile.open(files["sdist"]) as sdist:
        [kept] = (each for each in sdist if each.name.endswith("reduced/everything.inc"))
        assert b'"Conv"' in sdist.extractfile(kept).read()
