"""Compares a node on a provider with the same node on ORT's CPU provider."""

import numpy as np
from onnx import helper, numpy_helper

from epforge.smoke.plugin import open_on_cpu


def counting(*shape, dtype="float32"):
    """Small numbers that differ from their neighbours, so that a misplaced window shows."""
    return (np.arange(np.prod(shape)) * 7 % 23 - 11).reshape(shape).astype(dtype)


def ints(*values):
    return np.array(values, np.int64)


class Node:
    """A model of one node, whose first operand has any extents. The others are its constants."""

    def __init__(self, operator, x, *others, opset=19, constants=True, **attributes):
        operands = {"x": x} | {f"p{i}": p for i, p in enumerate(others) if p is not None}
        names = ["x", *("" if p is None else f"p{i}" for i, p in enumerate(others))]
        self.feeds = {"x": x} if constants else operands
        inputs = [
            helper.make_tensor_value_info(
                name,
                helper.np_dtype_to_tensor_dtype(array.dtype),
                [None] * array.ndim if name == "x" else array.shape,
            )
            for name, array in self.feeds.items()
        ]
        graph = helper.make_graph(
            [helper.make_node(operator, names, ["y"], **attributes)],
            operator,
            inputs,
            [helper.make_empty_tensor_value_info("y")],
            [numpy_helper.from_array(a, n) for n, a in operands.items() if n not in self.feeds],
        )
        self.model = helper.make_model(
            graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=9
        )

    def open(self, plugin):
        """Nothing if the provider refuses the node."""
        session = plugin.open(self.model, optimize=False, allow_cpu=True)
        return None if session.placement.cpu_nodes else session

    def check(self, plugin, *inputs, may_refuse=False):
        """Runs on each of `inputs`, or else on the first operand. Counts what ORT could answer."""
        session, cpu = self.open(plugin), open_on_cpu(self.model)
        if session is None:
            assert may_refuse, f"{self.model.graph.node[0]} was refused"
            return 0
        compared = 0
        for x in inputs or [self.feeds["x"]]:
            feeds = self.feeds | {"x": x}
            try:
                [expected] = cpu.run(feeds)
            except Exception:  # ORT's exceptions have no base class of their own.
                if inputs:
                    continue
                raise
            [actual] = session.run(feeds)
            tolerance = 2e-3 if expected.dtype == np.float16 else 1e-5
            about = f"{self.model.graph.node[0]} on {x.shape}"
            np.testing.assert_allclose(
                actual, expected, tolerance, 1e-5, err_msg=about, strict=True
            )
            compared += 1
        return compared
