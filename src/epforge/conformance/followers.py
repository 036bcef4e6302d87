"""The bias, residual and activation that follow a layer, and that providers fuse into it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import onnx
from onnx import helper, numpy_helper

from epforge.base.arrays import Array
from epforge.conformance.arithmetic import output_bounds
from epforge.conformance.case import Case, Run
from epforge.conformance.draw import Draw
from epforge.conformance.hazards import HAZARDS, with_hazard
from epforge.models.builder import GraphBuilder

LAYERS = {
    "Add", "AveragePool", "BatchNormalization", "Conv", "ConvTranspose", "Gemm",
    "GlobalAveragePool", "MatMul", "MaxPool", "Mul",
}  # fmt: skip
_GELU_OPSET = 20
_USUAL = (("Relu",), ("Add", "Relu"), ("Clip",))
_OTHERS = ("Add", "Sigmoid", "Tanh", "LeakyRelu", "SiLU", "HardSwish", "Gelu")
#: What follows a layer, by its type. Add stands for a residual.
CHAINS = {"float32": (*_USUAL, *((each,) for each in _OTHERS)), "float16": _USUAL}


def with_followers(case: Case, d: Draw, chain: Sequence[str]) -> Case:
    """`case` has one node, and the same shapes in every run."""
    shape = output_bounds(case.model, case.runs[0].feeds)[0].low.shape
    g = GraphBuilder(case.name, opset=max(d.opset, _GELU_OPSET), dtype=d.dtype)
    graph, runs = case.model.graph, case.runs
    for weights in graph.initializer:
        g.initializer(numpy_helper.to_array(weights))
    [node] = graph.node
    attributes = {each.name: helper.get_attribute_value(each) for each in node.attribute}
    y = g.op(node.op_type, *node.input, **attributes)
    if case.operator == "MatMul" and d.chance():
        y = g.op("Add", y, g.initializer(d.values(shape[-1:])))
    for step in chain:
        if step == "Add":
            y = g.op("Add", *d.model.sample([y, g.input("residual", shape)], 2))
            runs = [Run({**run.feeds, "residual": _residual(d, shape)}) for run in runs]
        elif step == "Clip":
            y = g.op("Clip", y, *(g.initializer(np.array(bound, d.dtype)) for bound in (0, 6)))
        elif step == "SiLU":
            y = g.op("Mul", y, g.op("Sigmoid", y))
        else:
            y = g.op(step, y)
    model = g.model()
    model.graph.input.extend(graph.input)
    model.graph.output.append(onnx.ValueInfoProto(name=y))
    return replace(case, model=model, runs=runs)


def _residual(d: Draw, shape: Sequence[int]) -> Array:
    x = d.values(shape)
    return with_hazard(x, d.pick(*HAZARDS), d.data) if d.chance() else x
