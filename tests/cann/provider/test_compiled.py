"""Compiled models on other chips, with other options and with another CANN."""

import pytest
from cann.provider.support import CAPTURE
from compiled.sampler import check_results, check_sample, sampler
from compiled.support import AGAIN, assert_same, compile_to
from support.checks import error_of
from support.models import dense_layer, floats

pytestmark = pytest.mark.native


def test_the_stored_sample_opens_on_its_chip_alone(cann):
    if cann.chip == "Ascend910B3":
        check_sample(cann, "format-1-cann.onnx")
    else:
        assert "another machine" in error_of(check_sample, cann, "format-1-cann.onnx")


@pytest.mark.emulated
def test_on_a_310p_each_session_packs_for_its_own_precision(host, tmp_path):
    cann = host.load(soc="Ascend310P3")
    message = error_of(check_sample, cann, "format-1-cann.onnx")
    assert "for Ascend910B3, and this is Ascend310P3" in message
    assert AGAIN in message
    check_results(cann.open(compile_to(tmp_path / "a.onnx", cann, sampler()), allow_cpu=True))

    model, feeds = dense_layer(256), {"x": floats(64, 256)}
    fast = {"precision_mode": "allow_fp32_to_fp16"}
    path = compile_to(tmp_path / "b.onnx", cann, model, options=fast)
    results = []
    for options in ({}, fast):
        results += cann.open(path, options=options).run(feeds)
        assert_same(results[-1:], cann.open(model, options=options, optimize=False).run(feeds))
    assert (results[0] != results[1]).any()


def test_a_compiled_model_can_be_captured(cann, tmp_path):
    session = cann.open(compile_to(tmp_path / "a.onnx", cann, dense_layer()), options=CAPTURE)
    plain = cann.open(dense_layer(), optimize=False)
    for seed in range(4):
        feeds = {"x": floats(2, 16, seed=seed)}
        assert_same(session.run(feeds), plain.run(feeds))
