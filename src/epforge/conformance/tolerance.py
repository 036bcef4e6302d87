"""How far a result may be from ONNX's."""

from collections.abc import Iterable, Iterator

import onnx

from epforge.conformance.case import Case
from epforge.conformance.operators import GENERATORS
from epforge.models.builder import operator_of

#: An element may be off by `tolerance * (1 + abs(expected))`. The cases' data is of unit size.
NODE_TOLERANCE = {"fp32": 2e-5, "fp16": 4e-3}
#: In a model of several nodes, errors build up.
GRAPH_TOLERANCE = {"fp32": 2e-4, "fp16": 2e-2}

#: A device whose `precision` is fp16 computes these in fp16, whatever their type.
MATRIX_UNIT = {"AveragePool", "Conv", "ConvTranspose", "Gemm", "GlobalAveragePool", "MatMul"}


def tolerance_for(case: Case, device_precision: str, placed: Iterable[str] = ()) -> float:
    """`placed` are the operators that the provider took. They show what a function consists of."""
    graph = case.model.graph
    generators = [GENERATORS.get(operator_of(node)) for node in graph.node]
    if all(generator and generator.exact for generator in generators):
        return 0
    types = {tensor.data_type for tensor in graph.initializer}
    types |= {value.type.tensor_type.elem_type for value in (*graph.input, *graph.output)}
    precision = device_precision if MATRIX_UNIT & {*placed, *_operators_in(graph)} else "fp32"
    if onnx.TensorProto.FLOAT16 in types:
        precision = "fp16"
    tolerances = NODE_TOLERANCE if len(graph.node) == 1 else GRAPH_TOLERANCE
    return tolerances[precision] + case.uncertainty


def _operators_in(graph: onnx.GraphProto) -> Iterator[str]:
    for node in graph.node:
        yield node.op_type
        for attribute in node.attribute:
            yield from _operators_in(attribute.g)
