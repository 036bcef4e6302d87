"""Where expected outputs come from, when a case does not state them."""

import functools
from collections.abc import Sequence

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from epforge.base.arrays import Array, Feeds
from epforge.conformance.decoder_reference import DECODER_OPERATORS
from epforge.conformance.window_reference import WINDOW_OPERATORS
from epforge.models.builder import GraphBuilder
from epforge.smoke.plugin import lacks_kernel, open_on_cpu

#: ORT 1.24 is wrong about these for empty tensors or NaN, and `onnx.reference` is not.
_UNRELIABLE_ON_CPU = {"ArgMax", "ArgMin", "Erf", "MatMul", "ReduceMax", "ReduceMin", "ReduceSum"}
#: ORT's products of uint8 and int8 saturate on processors without VNNI.
_UNRELIABLE_ON_CPU.add("MatMulInteger")


@functools.cache
def newest_opset() -> int:
    """The newest opset that both onnx and the installed ORT know."""
    opset = onnx.defs.onnx_opset_version()
    while True:
        g = GraphBuilder("probe", opset=opset)
        g.output(g.op("Neg", g.input("x", [1])))
        try:
            open_on_cpu(g.model())
        except Exception as error:
            if "opset" not in str(error).lower():
                raise
            opset -= 1
        else:
            return opset


def evaluate(model: onnx.ModelProto, runs: Sequence[Feeds]) -> list[list[Array]]:
    """The outputs of ORT's CPU provider, but for what it gets wrong or has no kernel for."""
    [node, *others] = model.graph.node
    if not others and node.op_type in WINDOW_OPERATORS and len(node.output) == 1:
        return [[evaluate_window(model, feeds)] for feeds in runs]
    if not others and node.op_type in DECODER_OPERATORS:
        return [evaluate_decoder(model, feeds) for feeds in runs]
    if not others and node.op_type in _UNRELIABLE_ON_CPU:
        return _evaluate_in_numpy(model, runs)
    try:
        session = open_on_cpu(model)
    except Exception as error:
        if not lacks_kernel(error):
            raise
        return _evaluate_in_numpy(model, runs)
    return [session.run(feeds) for feeds in runs]


def evaluate_window(model: onnx.ModelProto, feeds: Feeds) -> Array:
    """Compute a model of one convolution or pool."""
    [node] = model.graph.node
    tensors = with_constants(model, feeds)
    operands = [tensors[name] for name in node.input]
    attributes = {a.name: helper.get_attribute_value(a) for a in node.attribute}
    return WINDOW_OPERATORS[node.op_type](attributes, *operands).astype(operands[0].dtype)


def evaluate_decoder(model: onnx.ModelProto, feeds: Feeds) -> list[Array]:
    """Compute a model of one of `DECODER_OPERATORS`."""
    [node] = model.graph.node
    tensors = with_constants(model, feeds)
    operands = [tensors.get(name) for name in node.input]
    attributes = {a.name: helper.get_attribute_value(a) for a in node.attribute}
    dtype = next(x.dtype for x in operands if x is not None and x.dtype.kind == "f")
    with np.errstate(all="ignore"):
        return [y.astype(dtype) for y in DECODER_OPERATORS[node.op_type](attributes, *operands)]


def _evaluate_in_numpy(model: onnx.ModelProto, runs: Sequence[Feeds]) -> list[list[Array]]:
    """Compute a model of one node with `onnx.reference`."""
    evaluator = ReferenceEvaluator(model)
    results = []
    for feeds in runs:
        tensors = with_constants(model, feeds)
        # Sums in float16 would use up the tolerance.
        halves = {n: x.astype(np.float32) for n, x in tensors.items() if x.dtype == np.float16}
        with np.errstate(all="ignore"):
            outputs = [np.asarray(y) for y in evaluator.run(None, tensors | halves)]
        if model.graph.node[0].input[0] in halves:
            outputs = [y.astype(np.float16) if y.dtype == np.float32 else y for y in outputs]
        results.append(outputs)
    return results


def with_constants(model: onnx.ModelProto, feeds: Feeds) -> dict[str, Array]:
    return {t.name: numpy_helper.to_array(t) for t in model.graph.initializer} | dict(feeds)
