"""Sizes that change how an operation runs, and that the suite's small tensors do not reach."""

import numpy as np
import onnx
from onnx import helper

from epforge.base.arrays import Feeds
from epforge.conformance.case import Case, Run
from epforge.conformance.reach import open_whole
from epforge.conformance.tolerance import tolerance_for
from epforge.smoke.plugin import Plugin, open_on_cpu
from epforge.verify.compare import check_close


def _rows(length: int) -> str:
    # Whole numbers tie, and the first of the greatest must win across warps.
    return f"""(float[2, {length}] r, float[{length}] s) => (a, b, c, d, e, f) {{
        x = Round(r) a = Softmax(x) b = LogSoftmax(x) c = LayerNormalization(x, s, s)
        d = ReduceMean<axes=[1]>(x) e = ArgMax<axis=1>(x) f = ReduceMin<axes=[1]>(x) }}"""


def _layers(real: str) -> str:
    """Wide enough for tensor cores. `gain` keeps the sums of unit size."""
    return f"""({real}[1, 64, 8, 8] x, {real}[64, 64, 3, 3] w, {real}[64] b, {real}[64, 64] m)
        => (y, z) {{
        gain = Constant<value_float=0.04>() g = CastLike(gain, x) f = Mul(w, g) n = Mul(m, g)
        c = Conv<pads=[1, 1, 1, 1]>(x, f, b) r = Relu(c)
        d = Conv<pads=[1, 1, 1, 1]>(r, f, b) s = Add(d, x) y = Relu(s)
        rows = Flatten<axis=2>(y) p = Gemm(rows, n, b) z = Relu(p) }}"""


#: Models in ONNX's text form.
SIZES = {
    # One thread, one warp, several warps, and a full block that strides.
    **{f"rows-of-{length}": _rows(length) for length in (8, 9, 33, 129, 1000, 4500)},
    "rows-side-by-side": """(float[9, 16400] x) => (a, b) {
        a = Softmax<axis=0>(x) b = ArgMin<axis=0>(x) }""",
    "past-the-staging-buffer": "(float[1200003] x) => (y) { y = Neg(x) }",
    "product-of-a-large-batch": """(float[65540, 1, 2] a, float[65540, 2, 2] b,
        float[65540, 1, 2] c) => (y) { p = MatMul(a, b) y = Add(p, c) }""",
    "product-of-many-rows": """(float[2, 1048600] a, float[2, 2] b, float[2] c) => (y) {
        y = Gemm<transA=1>(a, b, c) }""",
    "product-of-many-columns": """(float[2, 2] a, float[2, 1048600] b, float[1048600] c,
        float[2, 1048600] r) => (y) { p = Gemm(a, b, c) y = Add(p, r) }""",
    "convolution-of-a-large-batch": """(float[65540, 1, 3] x, float[1, 1, 2] w, float[1] b)
        => (y) { c = Conv<pads=[1, 0]>(x, w, b) s = Add(c, x) y = Relu(s) }""",
    "thin-layers": """(float[3, 1] x, float[1, 8] v, float[8] b, float[8, 1] w, float[1] c)
        => (y) { h = Gemm(x, v, b) p = Gemm(h, w, c) y = Relu(p) }""",
    "pool-of-a-large-batch": """(float[65540, 1, 2] x) => (y) {
        y = AveragePool<kernel_shape=[2]>(x) }""",
    "pool-of-a-large-window": """(float[1, 2, 1200] x) => (y) {
        y = MaxPool<kernel_shape=[1100]>(x) }""",
    "wide-layers-float32": _layers("float"),
    "wide-layers-float16": _layers("float16"),
}


def size_case(name: str) -> Case:
    header = '<ir_version: 10, opset_import: ["": 17]> model'
    model = onnx.parser.parse_model(f"{header} {SIZES[name]}")
    return Case(name, "", model, [Run(_feeds(model, seed)) for seed in range(2)])


def check_size(plugin: Plugin, name: str, *, within_reach: bool = False) -> int:
    case = size_case(name)
    session = open_whole(plugin, case, within_reach=within_reach)
    if not session.placement.partitions:
        return 0
    cpu, tolerance = open_on_cpu(case.model), tolerance_for(case, plugin.precision)
    for seed, feeds in enumerate(run.feeds for run in case.runs):
        if seed:
            # The graph is now replayed over NaN, which shows a call that reads its own output.
            session.run({key: np.full_like(array, np.nan) for key, array in feeds.items()})
        for actual, expected in zip(session.run(feeds), cpu.run(feeds), strict=True):
            check_close(actual, expected, tolerance)
    return 1


def _feeds(model: onnx.ModelProto, seed: int) -> Feeds:
    random = np.random.default_rng(seed)
    feeds = {}
    for value in model.graph.input:
        tensor = value.type.tensor_type
        numbers = random.standard_normal([axis.dim_value for axis in tensor.shape.dim])
        feeds[value.name] = numbers.astype(helper.tensor_dtype_to_np_dtype(tensor.elem_type))
    return feeds
