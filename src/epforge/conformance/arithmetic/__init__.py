"""Bound each element of a model's outputs by the operands that feed it.

A rule for each operator computes the result in float64, and how far from it sound arithmetic in
the model's own type can be. Operators that only move values need no rule.
"""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper

from epforge.base.arrays import Array, Feeds
from epforge.conformance.arithmetic import (
    blocks,
    cached_attention,
    conversion,
    elementwise,
    probing,
    selection,
    statistics,
    sums,
)
from epforge.conformance.arithmetic.registry import RULES, Operation
from epforge.conformance.bounds import Bounds
from epforge.conformance.reference import with_constants
from epforge.conformance.tolerance import MATRIX_UNIT
from epforge.models.builder import operator_of

__all__ = [
    "RULES",
    "blocks",
    "cached_attention",
    "conversion",
    "elementwise",
    "has_rule",
    "output_bounds",
    "probing",
    "selection",
    "statistics",
    "sums",
]


def has_rule(operator: str, dtype: np.dtype[Any]) -> bool:
    """Arithmetic on integers is exact."""
    return operator in RULES and (dtype.kind == "f" or operator == "DequantizeLinear")


def output_bounds(model: onnx.ModelProto, feeds: Feeds, precision: str = "fp32") -> list[Bounds]:
    """Nodes after the first must work element by element. `precision` is the device's."""
    tensors = with_constants(model, feeds)
    types = [tensors[name].dtype for name in model.graph.node[0].input if name]
    dtype = next((each for each in types if each.kind == "f"), types[0])
    computed: dict[str, Bounds] = {}
    with np.errstate(all="ignore"):
        for node in model.graph.node:
            attributes = {a.name: helper.get_attribute_value(a) for a in node.attribute}
            narrowed = precision == "fp16" and dtype == np.float32 and node.op_type in MATRIX_UNIT
            operation = Operation(node, model.opset_import[0].version, attributes, dtype, narrowed)
            choices = [
                _extremes(computed[name], operation) if name in computed else [tensors.get(name)]
                for name in node.input
            ]
            variants: list[Sequence[Array | None]] = list(itertools.product(*choices))
            if narrowed:
                variants += [[x if x is None else x.astype(np.float16) for x in variants[0]]]
            results = [_apply(operation, operands) for operands in variants]
            for name, *each in zip(filter(None, node.output), *results, strict=False):
                computed[name] = Bounds.any_of(each)
                for operand in computed.keys() & node.input:
                    computed[name] = computed[name].or_nan(computed[operand].nan)
        outputs = [computed[each.name] for each in model.graph.output if each.name in computed]
        # A rule whose result has another type than its operand has rounded it.
        keeps_type = model.graph.node[0].op_type != "Cast"
        return [b.rounded(dtype) if keeps_type and b.low.dtype == float else b for b in outputs]


def _apply(operation: Operation, operands: Sequence[Array | None]) -> Sequence[Bounds]:
    wide = [x if x is None or x.dtype.kind != "f" else np.asarray(x, float) for x in operands]
    result = RULES[operator_of(operation.node)](operation, *wide)
    return [result] if isinstance(result, Bounds) else result


def _extremes(operand: Bounds, reader: Operation) -> Sequence[Array | None]:
    """The values of `operand` at which `reader` has its least and greatest results."""
    # Fused nodes may skip the rounding between them.
    either = Bounds.any_of([operand, operand.rounded(reader.dtype)])
    turns = elementwise.TURNING_POINTS.get(reader.node.op_type, ())
    return [either.low, either.high, *(np.clip(x, either.low, either.high) for x in turns)]
