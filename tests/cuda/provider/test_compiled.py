"""Compiled models keep the filters and the quantised weights as they lie on the GPU."""

import pytest
from compiled import archive
from compiled.sampler import check_results, check_sample, sampler
from compiled.support import compile_to, side_file

pytestmark = pytest.mark.native


def test_packed_weights_are_stored_and_any_options_will_do(cuda, tmp_path):
    path = compile_to(tmp_path / "compiled.onnx", cuda, sampler(), options={"use_tf32": "1"})
    tags = [tag for tag, _ in archive.split(side_file(path).read_bytes())]
    assert tags.count(b"PACK") == 3
    check_results(cuda.open(path, options={"enable_cuda_graph": "0"}, allow_cpu=True))


def test_the_stored_sample_opens(cuda):
    check_sample(cuda, "format-1-cuda.onnx")
