"""Models that amplify rounding, and providers with small faults that no kernel really has."""

import tempfile
from pathlib import Path

import numpy as np
import onnx
from explain.support import save
from onnx import numpy_helper

from epforge.models.builder import GraphBuilder
from epforge.models.user.graphs import all_nodes
from epforge.models.user.subject import Hints, Subject
from epforge.verify.divergence import locate
from epforge.verify.own_model import check
from epforge.verify.trial import Trial
from epforge.verify.verdict import combine

WIDTH = 48


def smoked(plugin, model, folder, *, options=None, hints=None, **keywords):
    """What `epforge smoke --model` finds, without its processes."""
    subject = Subject(save(model, folder), hints or Hints(), options or {})
    trial = Trial(subject, **{"allow_fallback": True} | keywords)
    first, second, out = (Path(tempfile.mkdtemp(dir=folder)) for _ in range(3))
    verdict = check(plugin, first, trial)
    if not verdict.suspect:
        return verdict.model
    return combine(verdict, locate(plugin, second, trial, verdict.suspect, out), optimize=True)


class Faulty:
    """`plugin`, but `spoil(model, options)` changes each model before it is opened."""

    def __init__(self, plugin, spoil):
        self._plugin, self._spoil = plugin, spoil

    def __getattr__(self, name):
        return getattr(self._plugin, name)

    def open(self, path, *, options, **keywords):
        model = onnx.load(path)
        self._spoil(model, options)
        return self._plugin.open(model, options=options, **keywords)


def change_weight(model, name, change):
    for tensor in (each for each in model.graph.initializer if each.name == name):
        values = numpy_helper.to_array(tensor)
        tensor.CopyFrom(numpy_helper.from_array(np.asarray(change(values), values.dtype), name))


def scaling(plugin, weight, factor):
    return Faulty(plugin, lambda model, _: change_weight(model, weight, lambda w: w * factor))


def nodes_of(model, op_type):
    return [node for node in all_nodes(model.graph.node) if node.op_type == op_type]


def network(layers, layer, gain=4.0):
    """Each `layer(g, x, weight)` is a product. At a gain of 4, it nearly doubles an error."""
    g = GraphBuilder("network", opset=17)
    x, random = g.input("x", [16, WIDTH]), np.random.default_rng(0)
    for _ in range(layers):
        weight = random.normal(0, gain / WIDTH**0.5, (WIDTH, WIDTH)).astype(np.float32)
        x = g.op("Tanh", layer(g, x, weight))
    g.output(x, [16, WIDTH])
    return g.model()


def in_float(g, x, weight):
    return g.op("MatMul", x, g.initializer(weight))


def _bytes(g, weight):
    """All eight bits are used, with which ORT's CPU provider saturates unless it has VNNI."""
    scale = np.abs(weight).max() / 127
    return g.initializer(np.round(weight / scale).astype(np.int8)), g.initializer(np.array(scale))


def in_qdq(g, x, weight):
    def rounded(value, limit):
        steps = g.initializer(np.array(limit / 127, np.float32)), g.initializer(np.uint8(128))
        return g.op("DequantizeLinear", g.op("QuantizeLinear", value, *steps), *steps)

    real = g.op("DequantizeLinear", *_bytes(g, weight), g.initializer(np.int8(0)))
    return rounded(g.op("MatMul", rounded(x, 3), real), 4 * weight.std() * WIDTH**0.5)


def in_dynamic_bytes(g, x, weight):
    levels, scale = _bytes(g, weight)
    stored, step, zero_point = g.multi_op("DynamicQuantizeLinear", 3, x)
    product = g.op("MatMulInteger", stored, levels, zero_point, g.initializer(np.int8(0)))
    return g.op("Mul", g.op("Cast", product, to=1), g.op("Mul", step, scale))


def in_four_bits(g, x, weight):
    blocks = weight.T.reshape(WIDTH, -1, 16)
    scales = np.abs(blocks).max(-1) / 7
    levels = (np.round(blocks / scales[..., None]) + 8).astype(np.uint8)
    packed = g.initializer(levels[..., ::2] | levels[..., 1::2] << 4), g.initializer(scales)
    sizes = {"K": WIDTH, "N": WIDTH, "bits": 4, "block_size": 16, "accuracy_level": 4}
    return g.op("com.microsoft:MatMulNBits", x, *packed, **sizes)
