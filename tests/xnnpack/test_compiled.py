"""Compiled models by instruction set. test_instruction_sets.py runs this as older processors."""

import os

import pytest
from compiled import archive
from compiled.sampler import check_results, check_sample, sampler
from compiled.support import AGAIN, compile_to, side_file
from support.checks import error_of, error_or_none

pytestmark = pytest.mark.native


def test_each_kind_of_layer_is_stored_packed(xnnpack, tmp_path):
    path = compile_to(tmp_path / "compiled.onnx", xnnpack, sampler())
    tags = [tag.decode() for tag, _ in archive.split(side_file(path).read_bytes())]
    assert {"BLCK", "DPTH", "DYNF", "ORIG", "TRNS", "WIN2", "XF32", "XQD8", "XQS8"} <= set(tags)
    assert tags.count("DATA") == 1  # Only the table is held as it is.
    check_results(xnnpack.open(path))


def test_the_stored_sample_opens_unless_this_is_another_machine(xnnpack):
    message = error_or_none(check_sample, xnnpack, "format-1-xnnpack.onnx")
    if level := os.environ.get("EPFORGE_TEST_INSTRUCTION_SET"):
        assert (message is None) == (level == "avx2"), message
    assert message is None or ("made for another machine" in message and AGAIN in message)


def test_winograd_must_be_as_it_was_and_the_threads_need_not(xnnpack, tmp_path):
    path = compile_to(tmp_path / "compiled.onnx", xnnpack, sampler())
    check_results(xnnpack.open(path, options={"intra_op_num_threads": "2", "winograd": "true"}))
    message = error_of(xnnpack.open, path, options={"winograd": "0"})
    assert "options 'winograd=1', and this session has 'winograd=0'" in message
    assert AGAIN in message
