"""Operators whose weights are quantised in blocks, with a scale for each block."""

import math

import numpy as np
from onnx import TensorProto, helper

from epforge.base.arrays import Array
from epforge.conformance.draw import Draw, Node, Setting
from epforge.conformance.operators.quantization import any_bytes
from epforge.conformance.operators.registry import ORT, generates

MATMUL_NBITS, GATHER_BLOCKS = ORT + "MatMulNBits", ORT + "GatherBlockQuantized"

_BYTE = np.dtype(np.uint8)


def _scales(d: Draw, shape: list[int], size: float) -> Array:
    """Symmetric quantisers write negative scales too."""
    signs = d.data.choice([-1, 1], shape)
    return np.asarray(d.data.uniform(0.5, 1.5, shape) * signs * size, d.dtype)


def _packed(d: Draw, rows: int, count: int, bits: int) -> Array:
    """Each row is padded to a byte. The padding is random, as no result may depend on it."""
    return any_bytes(d, [rows, math.ceil(count * bits / 8)], _BYTE)


# With accuracy_level 4, no single result is the right one.
@generates(MATMUL_NBITS, cases=56, weights=(1, 2, 3), has_reference=False)
def matmul_nbits(d: Draw) -> Node:
    bits, block = d.pick(4, 4, 8), d.pick(16, 16, 32, 32, 32, 64, 128, 256)
    depth = d.extent("depth", d.pick(block * d.integer(1, 5), d.integer(1, 3 * block)))
    columns = d.extent("columns", d.pick(d.integer(1, 20), d.integer(21, 100), 16, 64))
    blocks, rank, has_one_row = math.ceil(depth / block), d.pick(1, 2, 2, 3, 3, 3), d.chance(0.3)
    rows = [d.dim(high=1 if has_one_row else high) for high in (3, 35)][3 - rank :]

    scales = _scales(d, [columns, blocks], 2.0 ** (3 - bits))
    zero_points = {
        "none": None,
        "packed": _packed(d, columns, blocks, bits),
        "float": np.asarray(d.data.uniform(0.25, 0.75, [columns, blocks]) * 2**bits, d.dtype),
    }[d.pick("none", "packed", "float") if bits == 4 else d.pick("none", "packed")]
    if d.chance(0.3):
        scales, zero_points = scales.ravel(), None if zero_points is None else zero_points.ravel()
    return Node(
        d.values([*rows, depth]),
        _packed(d, columns, blocks * block, bits).reshape(columns, blocks, -1),
        scales,
        zero_points,
        None,
        d.values([columns]) if d.chance(0.4) else None,
        K=depth,
        N=columns,
        bits=bits,
        block_size=block,
        accuracy_level=d.pick(None, 0, 0, 4, 4),
    )


@generates(GATHER_BLOCKS, cases=56, weights=(0, 2, 3), inputs=(1,))
def gather_block_quantized(d: Draw) -> Node:
    kind = d.pick(TensorProto.UINT8, TensorProto.UINT8, TensorProto.INT4, TensorProto.UINT4)
    bits = d.pick(4, 4, 8) if kind == TensorProto.UINT8 else 4
    block, rows = d.pick(16, 16, 32, 32, 64, 128), d.extent("rows", d.integer(1, 40))
    length = d.extent("length", d.pick(block * d.integer(1, 4), d.integer(1, 3 * block)))
    if kind == TensorProto.UINT8 and bits == 4:
        length += length % 2
    blocks = math.ceil(length / block)

    def levels(count: int) -> Array:
        if kind == TensorProto.UINT8:
            return _packed(d, rows, count, bits)
        drawn = d.data.integers(0, 16, [rows, count]) - (8 if kind == TensorProto.INT4 else 0)
        return np.asarray(drawn, helper.tensor_dtype_to_np_dtype(kind))

    reach = rows + d.pick(0, 0, 3)
    indices = d.data.integers(-reach, reach, [d.dim() for _ in range(d.pick(0, 1, 2, 2))])
    return Node(
        levels(length),
        Setting(np.asarray(indices, d.pick(np.int32, np.int64))),
        _scales(d, [rows, blocks], 2.0 ** (2 - bits)),
        levels(blocks) if d.chance() else None,
        bits=d.pick(None, 4) if bits == 4 else bits,
        block_size=block,
        gather_axis=d.pick(None, 0),
        quantize_axis=d.pick(None, 1, -1),
    )
