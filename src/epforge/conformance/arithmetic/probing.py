"""Operators of many steps. Their bounds come from how ORT's CPU provider reacts to their operands.

It runs the node in float32, and again with every operand moved by a few roundings. A result may be
off by a multiple of what that moves it. So an outlier loosens only the results that it feeds.
"""

import numpy as np
import onnx
from onnx import helper

from epforge.base.arrays import Array, Feeds
from epforge.conformance.arithmetic.registry import Operation, bounds
from epforge.conformance.bounds import Bounds
from epforge.conformance.operators.registry import ORT
from epforge.conformance.reference import evaluate
from epforge.models.builder import element_type, make_model, operator_of

_PROBES = 3
#: For float32 and for float16: the share by which operands move, and the multiple that is allowed.
_NUDGES = {False: (2.0**-20, 32), True: (2.0**-11, 12)}
#: Past these, sound ways of computing overflow at different steps.
_LARGEST_TAME = {False: 1e16, True: 1.6e4}

#: Past this, the operators of `_STEEP` give whatever their rounding makes of an operand.
_LARGEST_CALM = 100

_SMOOTH = (
    "Einsum", "GroupNormalization", "LpNormalization", "RMSNormalization", "RotaryEmbedding",
    "SimplifiedLayerNormalization", ORT + "BiasGelu", ORT + "EmbedLayerNormalization",
    ORT + "FastGelu", ORT + "Gelu", ORT + "QuickGelu", ORT + "RotaryEmbedding",
    ORT + "SkipLayerNormalization", ORT + "SkipSimplifiedLayerNormalization",
)  # fmt: skip
#: Their softmax, their gates or their grids turn large operands into steps.
_STEEP = (
    "Attention", "GRU", "GridSample", "LSTM", "RNN", ORT + "Attention",
    ORT + "MultiHeadAttention",
)  # fmt: skip


@bounds(*_SMOOTH, *_STEEP)
def probed(op: Operation, *operands: Array | None) -> list[Bounds]:
    given = {name: x for name, x in zip(op.node.input, operands, strict=True) if x is not None}
    floats = {name: x for name, x in given.items() if x.dtype.kind == "f"}
    is_steep, tame = operator_of(op.node) not in _SMOOTH, _LARGEST_TAME[op.is_half]
    wild = {name: ~(abs(x) <= (_LARGEST_CALM if is_steep else tame)) for name, x in floats.items()}
    random = np.random.default_rng(0)
    share, multiple = _NUDGES[op.is_half]

    def run(*variants: Feeds) -> list[Array]:
        """For each output, its results in all the variants."""
        feeds = [given | {n: np.asarray(x, np.float32) for n, x in v.items()} for v in variants]
        return [np.array(each) for each in zip(*evaluate(_alone(op, feeds[0]), feeds), strict=True)]

    def nudged() -> Feeds:
        return {n: x * random.uniform(1 - share, 1 + share, x.shape) for n, x in floats.items()}

    def fed_by_wild(base: Feeds, *sizes: float) -> list[Array]:
        """The results that change when ordinary values take the place of the wild ones."""
        variants = (
            {n: np.where(wild[n], random.normal(0, size, x.shape), x) for n, x in base.items()}
            for size in sizes
        )
        return [(each != each[0]).any(0) for each in run(*variants)]

    probes = run(floats, *(nudged() for _ in range(_PROBES)))
    results = [_near(op, each, multiple) for each in probes]
    if not any(places.any() for places in wild.values()):
        return results

    fed = fed_by_wild(floats, 0.3, 0.3, 1, 1, 30, 30)
    # With small positive operands, no gate is shut and no sample lies outside its image.
    mild = {name: random.uniform(0.02, 0.07, x.shape) for name, x in floats.items()}
    reached = fed_by_wild(mild, 0.1, 0.1, 0.1, 3) if is_steep else fed
    only_nan = all(np.isnan(x[wild[name]]).all() for name, x in floats.items())
    # An infinity stays one under a mask, and its weight of zero then makes NaN.
    may_be_nan = is_steep and any((abs(x) > tame).any() for x in floats.values())
    if op.node.op_type in ("GRU", "LSTM", "RNN"):
        # ORT skips the products with a state of zeros, which a weight of NaN would make NaN.
        may_be_nan |= any(np.isnan(floats[name]).any() for name in op.node.input[1:4] if name)
    for n, result in enumerate(results):
        if result.low.dtype.kind == "f":
            is_nan = np.isnan(result.low)
            # A NaN must come through. Other wild values may give any result that they feed.
            unsure = np.where(is_nan, ~(fed[n] & only_nan), fed[n] | reached[n])
            results[n] = result.open(unsure).or_nan(may_be_nan)
    return results


def _alone(op: Operation, feeds: Feeds) -> onnx.ModelProto:
    inputs = [
        helper.make_tensor_value_info(n, element_type(x.dtype), x.shape) for n, x in feeds.items()
    ]
    outputs = [onnx.ValueInfoProto(name=name) for name in op.node.output if name]
    return make_model(helper.make_graph([op.node], "probed", inputs, outputs), op.opset)


def _near(op: Operation, probes: Array, multiple: float) -> Bounds:
    if probes.dtype.kind != "f":
        return Bounds.exactly(probes[0])
    probes = probes.astype(float)
    value = np.asarray(probes[0])
    slack = multiple * abs(probes - value).max(0) + op.tolerance * (1 + abs(value))
    is_sure = np.isfinite(probes).all(0) | np.isnan(probes).all(0)
    return Bounds.around(value, slack).open(~is_sure)
