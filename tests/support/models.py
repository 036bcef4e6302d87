"""Small models and inputs, for the tests of any provider."""

import numpy as np
import onnx.parser

from epforge.models.builder import GraphBuilder


def parse(text, opset=17, domains=()):
    """A model from ONNX's text form. The node that makes `y` is named `y_node`."""
    imports = ", ".join([f'"": {opset}', *(f'"{domain}": 1' for domain in domains)])
    model = onnx.parser.parse_model(f"<ir_version: 10, opset_import: [{imports}]> model {text}")
    _name_nodes(model.graph)
    return model


def _name_nodes(graph):
    for node in graph.node:
        node.name = f"{node.output[0]}_node"
        for attribute in node.attribute:
            _name_nodes(attribute.g)


def dense_layer(width=16):
    """`y = Relu(x @ weight + bias)`, for any number of rows."""
    g = GraphBuilder("dense", opset=17)
    product = g.op(
        "MatMul", g.input("x", ["rows", width]), g.weight(width, width, deviation=width**-0.5)
    )
    g.output(g.op("Relu", g.op("Add", product, g.weight(width))), ["rows", width])
    return g.model()


def floats(*shape, seed=0):
    return np.asarray(np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32))


def ints(*values):
    return np.array(values, np.int64)
