"""Compiled models by instruction set. test_instruction_sets.py runs this as older processors."""

import os
from pathlib import Path

import onnx
import pytest
from compiled import archive
from compiled.sampler import check_results, check_sample, sampler
from compiled.support import AGAIN, compile_to, compiler_for, side_file
from support.checks import error_of, error_or_none

from providers.xnnpack.upstream.projects import XNNPACK

pytestmark = pytest.mark.native

SAMPLES = Path(archive.__file__).with_name("samples")
#: For each value of kPackingRevision, the XNNPACK that packs its weights. Only add entries.
PINS = {1: "4ea82e595b36106653175dcb04b2aa532660d0d8"}
REVISION = f"in packing revision {max(PINS)}".encode()


@pytest.fixture(scope="module")
def compiled(xnnpack):
    compiler = compiler_for(xnnpack, SAMPLES / "original.onnx", embed=True)
    return onnx.load_from_string(compiler.compile_to_bytes())


@pytest.fixture(scope="module")
def records(compiled):
    return archive.split(archive.data_of(compiled))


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


def test_another_xnnpack_needs_another_packing_revision(records):
    assert XNNPACK.commit == PINS[max(PINS)], "Raise kPackingRevision, and add it to PINS."
    assert REVISION in records[0][1]


def test_other_packed_forms_need_another_packing_revision(records):
    def forms(records):
        """Without the contents, whose last bits may depend on the compiler."""
        return [(tag, len(body)) for tag, body in records if tag != b"PART"]

    stored = archive.split(side_file(SAMPLES / "format-1-xnnpack.onnx").read_bytes())
    if records[0] == stored[0]:
        assert forms(records) == forms(stored), "Raise kPackingRevision, and add a sample."


def test_another_packing_revision_says_to_compile_again(xnnpack, compiled, records):
    earlier = records[0][1].replace(REVISION, REVISION[:-1] + b"0")
    model = archive.with_records(compiled, [(b"TRGT", earlier), *records[1:]])
    message = error_of(xnnpack.open, model)
    assert REVISION.decode() in message
    assert AGAIN in message


def test_winograd_must_be_as_it_was_and_the_threads_need_not(xnnpack, tmp_path):
    path = compile_to(tmp_path / "compiled.onnx", xnnpack, sampler())
    check_results(xnnpack.open(path, options={"intra_op_num_threads": "2", "winograd": "true"}))
    message = error_of(xnnpack.open, path, options={"winograd": "0"})
    assert "options 'winograd=1', and this session has 'winograd=0'" in message
    assert AGAIN in message
