"""Inputs that ONNX forbids, and that only show at run time.

Each must give an error that names the node, and leave the session usable.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx

from epforge.base.arrays import Array
from epforge.base.errors import CheckError
from epforge.conformance.case import Case, Run
from epforge.conformance.reference import evaluate
from epforge.conformance.tolerance import NODE_TOLERANCE
from epforge.models.builder import GraphBuilder
from epforge.smoke.plugin import Plugin
from epforge.verify.compare import check_close

_HUGE = 2**62


@dataclass(frozen=True)
class Misuse:
    operator: str
    valid: Sequence[Array]
    #: Each replaces the valid operand at its position, in a run of its own.
    invalid: Sequence[tuple[int, Array]]
    attributes: Mapping[str, Any] = field(default_factory=dict)
    outputs: int = 1
    #: Tells it from another misuse of the same operator.
    suffix: str = ""

    @property
    def name(self) -> str:
        return f"invalid-{self.operator}{self.suffix}"


def _floats(*shape: int) -> Array:
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def _ints(*values: int) -> Array:
    return np.array(values, np.int64)


def _lengths(*values: int) -> Array:
    return np.array(values, np.int32)


_X = _floats(2, 3)
_IMAGE = _floats(1, 2, 4, 4)
_NOTHING = np.zeros(0, np.float32)
_TWO_TOKENS = [_floats(1, 2, 32), _floats(1, 2, 16), -_floats(1, 2, 16)]
_CACHE = _floats(1, 1, 8, 16)

MISUSES = (
    Misuse("Add", [_X, _X], [(1, _floats(2, 4)), (0, _floats(0, 3))]),
    Misuse("Where", [_X > 0, _X, _X], [(0, _floats(3, 3) > 0), (2, _floats(2, 2))]),
    Misuse("PRelu", [_X, _floats(3)], [(1, _floats(2))]),
    Misuse(
        "MatMul",
        [_floats(2, 4, 2), _floats(2, 2, 3)],
        [(1, _floats(2, 5, 3)), (1, _floats(3, 2, 3))],
    ),
    Misuse("Gemm", [_X, _floats(3, 4), _floats(4)], [(1, _floats(2, 4)), (2, _floats(3))]),
    Misuse(
        "Conv",
        [_IMAGE, _floats(3, 2, 3, 3), _floats(3)],
        [(0, _floats(1, 5, 4, 4)), (0, _floats(1, 2, 1, 1)), (2, _floats(2))],
        {"kernel_shape": [3, 3]},
    ),
    Misuse(
        "BatchNormalization",
        [_IMAGE, *[abs(_floats(2))] * 4],
        [(0, _floats(1, 3, 4, 4)), (4, _floats(1))],
    ),
    Misuse("LayerNormalization", [_X, _floats(3)], [(0, _floats(2, 4))]),
    Misuse("Concat", [_X, _X], [(1, _floats(2, 4))], {"axis": 0}),
    Misuse(
        "Reshape",
        [_X, _ints(3, 2)],
        [(1, _ints(*shape)) for shape in [(4, 2), (-1, 4), (-1, -1), (-2, -3), (_HUGE, _HUGE)]],
    ),
    Misuse("Squeeze", [_floats(1, 3), _ints(0)], [(0, _X), (1, _ints(2)), (1, _ints(-3))]),
    Misuse("Unsqueeze", [_X, _ints(0, 1)], [(1, _ints(0, 0)), (1, _ints(0, 4))]),
    Misuse(
        "Expand",
        [_X, _ints(2, 2, 3)],
        [(1, _ints(2, 3, 3)), (1, _ints(-2, 2, 3)), (1, _ints(_HUGE, 2, 3))],
    ),
    Misuse("Tile", [_X, _ints(1, 2)], [(1, _ints(1, -1)), (1, _ints(_HUGE, _HUGE))]),
    Misuse("Slice", [_X, _ints(0), _ints(2), _ints(1), _ints(1)], [(3, _ints(2)), (4, _ints(0))]),
    Misuse("Split", [_X, _ints(1, 2)], [(1, _ints(2, 2)), (1, _ints(4, -1))], {"axis": 1}, 2),
    Misuse(
        "Pad", [_X, _ints(0, 1, 0, 1)], [(1, _ints(0, -2, 0, -2)), (1, _ints(0, _HUGE, 0, _HUGE))]
    ),
    Misuse(
        "GatherElements",
        [_X, _ints(0, 2)[None]],
        [(1, _ints(0, 3)[None]), (1, _ints(-4, 0)[None]), (1, np.zeros((3, 1), np.int64))],
        {"axis": 1},
    ),
    Misuse(
        "GatherND", [_X, _ints(1, 2)], [(1, _ints(0, 3)), (1, _ints(-3, 0)), (1, _ints(0, _HUGE))]
    ),
    Misuse(
        "ScatterElements",
        [_X, _ints(0, 2)[None], _floats(1, 2)],
        [(1, _ints(0, 3)[None]), (1, _ints(_HUGE, 0)[None]), (2, _floats(1, 3))],
        {"axis": 1},
    ),
    Misuse(
        "ScatterND",
        [_X, _ints(1)[None], _floats(1, 3)],
        [(1, _ints(2)[None]), (1, _ints(-3)[None]), (2, _floats(1, 2))],
    ),
    Misuse("TopK", [_X, _ints(2)], [(1, _ints(4)), (1, _ints(-1))], outputs=2),
    Misuse("CumSum", [_X, np.array(1)], [(1, np.array(2))]),
    Misuse("Einsum", [_X, _floats(3, 2)], [(1, _floats(4, 2))], {"equation": "ij,jk"}),
    Misuse("GridSample", [_IMAGE, _floats(1, 2, 2, 2)], [(1, _floats(2, 2, 2, 2))]),
    Misuse(
        "GRU",
        [_floats(2, 1, 3), _floats(1, 6, 3), _floats(1, 6, 2), _floats(1, 12), _lengths(2)],
        [(0, _floats(2, 1, 4)), (4, _lengths(3)), (4, _lengths(-1)), (4, _lengths(1, 1))],
        {"hidden_size": 2},
    ),
    Misuse("ReduceSum", [_X, _ints(1)], [(1, _ints(2)), (1, _ints(-3))]),
    Misuse("ConstantOfShape", [_ints(2, 3)], [(0, _ints(2, -3)), (0, _ints(_HUGE, _HUGE))]),
    Misuse("Range", [np.array(n) for n in (0, 5, 1)], [(2, np.array(0))]),
    Misuse(
        "Resize",
        [_IMAGE, _NOTHING, np.array([1, 1, 2, 2], np.float32)],
        [(2, np.array([1, 1, 2, scale], np.float32)) for scale in (-2, np.nan, np.inf)],
    ),
    Misuse(
        "com.microsoft:GroupQueryAttention",
        [*_TWO_TOKENS, _CACHE, _CACHE, _lengths(4), _lengths(5), *[_floats(12, 8) / 2] * 2],
        [
            # Fewer tokens than are new, and more than the present holds.
            *((5, _lengths(last)) for last in (0, -1, 8, 2**31 - 1)),
            *((6, _lengths(total)) for total in (1, -1, 11)),
            (3, _floats(2, 1, 8, 16)),
            (4, _floats(1, 1, 7, 16)),
            (1, _floats(1, 3, 16)),
            (2, _floats(1, 3, 16)),
        ],
        {"num_heads": 2, "kv_num_heads": 1, "do_rotary": 1},
        3,
    ),
    Misuse(
        "com.microsoft:GroupQueryAttention",
        [*_TWO_TOKENS, _CACHE, _CACHE, _lengths(4), _lengths(5), *[_floats(6, 8) / 2] * 2],
        # The rotary tables end before the tokens do.
        [(6, _lengths(7)), (5, _lengths(6)), *((n, _floats(2, 1, 8, 16)) for n in (3, 4))],
        {"num_heads": 2, "kv_num_heads": 1, "do_rotary": 1},
        3,
        suffix="-short-tables",
    ),
    Misuse(
        "com.microsoft:MatMulNBits",
        [_floats(2, 32), np.arange(48, dtype=np.uint8).reshape(3, 1, 16), _floats(3, 1) / 16],
        [(0, _floats(2, 31)), (0, _floats(2, 64))],
        {"K": 32, "N": 3, "bits": 4, "block_size": 32},
    ),
)


def misuse_case(misuse: Misuse) -> Case:
    """Its first run is valid, and each of the others is not."""
    g = GraphBuilder("misuse", opset=17)
    replaced = {position for position, _ in misuse.invalid}
    feeds, names = {}, []
    for position, array in enumerate(misuse.valid):
        if position and position not in replaced:
            names.append(g.initializer(array))
            continue
        # Only what changes is symbolic, so that the provider has no other reason to refuse.
        shapes = [array.shape, *(bad.shape for at, bad in misuse.invalid if at == position)]
        dims = [
            d[0] if len(set(d)) == 1 else f"x{position}_{axis}"
            for axis, d in enumerate(zip(*shapes, strict=True))
        ]
        names.append(g.input(f"x{position}", dims, array.dtype))
        feeds[names[-1]] = array
    outputs = g.multi_op(misuse.operator, misuse.outputs, *names, **misuse.attributes)
    model = g.model()
    model.graph.output.extend(onnx.ValueInfoProto(name=output) for output in outputs)
    invalid = [Run(feeds | {names[position]: array}) for position, array in misuse.invalid]
    return Case(misuse.name, misuse.operator, model, [Run(feeds), *invalid])


def check_misuse(plugin: Plugin, misuse: Misuse) -> bool:
    """Return whether the provider accepted the node."""
    case = misuse_case(misuse)
    model, feeds = case.model, case.runs[0].feeds
    session = plugin.open(model, optimize=False, allow_cpu=True)
    if session.placement.provider_nodes != (misuse.operator.rpartition(":")[2],):
        return False
    [expected] = evaluate(model, [feeds])
    for (position, array), run in zip(misuse.invalid, case.runs[1:], strict=True):
        shown = f"operand {position} = {array.tolist() if array.ndim < 2 else array.shape}"
        try:
            session.run(run.feeds)
        except Exception as error:  # ORT's exceptions have no base class of their own.
            if model.graph.node[0].name not in str(error):
                raise CheckError(f"{shown}: the error does not name the node: {error}") from None
        else:
            raise CheckError(f"{shown} gave no error")
        for actual, reference in zip(session.run(feeds), expected, strict=True):
            check_close(actual, reference, NODE_TOLERANCE[plugin.precision])
    return True
