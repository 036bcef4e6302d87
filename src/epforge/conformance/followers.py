"""The bias, residual and activation that follow a layer, and that providers fuse into it."""

from dataclasses import replace

import numpy as np
import onnx
from onnx import helper, numpy_helper

from epforge.conformance.arithmetic import output_bounds
from epforge.conformance.case import Case, Run
from epforge.conformance.draw import Draw
from epforge.conformance.hazards import HAZARDS, with_hazard
from epforge.models.builder import GraphBuilder

LAYERS = {
    "Add", "AveragePool", "BatchNormalization", "Conv", "ConvTranspose", "Gemm",
    "GlobalAveragePool", "MatMul", "MaxPool", "Mul",
}  # fmt: skip
_ACTIVATIONS = ("Relu", "Relu", "Relu", "Clip", "Clip", "Sigmoid", "Tanh", "LeakyRelu", "SiLU")
#: Activations, and the opset from which ONNX has them.
_RECENT = {"HardSwish": 14, "Gelu": 20}


def with_followers(case: Case, d: Draw) -> Case:
    """`case` has one node, and the same shapes in every run."""
    shape = output_bounds(case.model, case.runs[0].feeds)[0].low.shape
    g = GraphBuilder(case.name, opset=d.opset, dtype=d.dtype)
    graph, runs = case.model.graph, case.runs
    for weights in graph.initializer:
        g.initializer(numpy_helper.to_array(weights))
    [node] = graph.node
    attributes = {each.name: helper.get_attribute_value(each) for each in node.attribute}
    y = g.op(node.op_type, *node.input, **attributes)
    if case.operator == "MatMul" and d.chance():
        y = g.op("Add", y, g.initializer(d.values(shape[-1:])))
    if d.chance(0.4):
        y = g.op("Add", *d.model.sample([y, g.input("residual", shape)], 2))
        hazards = [d.pick(*HAZARDS, *[""] * len(HAZARDS)) for _ in runs]
        residuals = [with_hazard(d.values(shape), hazard, d.data) for hazard in hazards]
        runs = [Run({**r.feeds, "residual": x}) for r, x in zip(runs, residuals, strict=True)]

    activation = d.pick(*_ACTIVATIONS, *(n for n, since in _RECENT.items() if d.opset >= since))
    if activation == "Clip":
        y = g.op("Clip", y, *(g.initializer(np.array(bound, d.dtype)) for bound in (0, 6)))
    elif activation == "SiLU":
        y = g.op("Mul", y, g.op("Sigmoid", y))
    else:
        y = g.op(activation, y)
    model = g.model()
    model.graph.input.extend(graph.input)
    model.graph.output.append(onnx.ValueInfoProto(name=y))
    return replace(case, model=model, runs=runs)
