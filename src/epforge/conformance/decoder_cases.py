"""Cases of the operators for language models that a generator of single nodes cannot make."""

import itertools
import random
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import onnx

from epforge.base.arrays import Array
from epforge.conformance.case import Case, Run
from epforge.conformance.draw import Draw, Node, Setting, setting
from epforge.conformance.hard_cases import make_case
from epforge.conformance.long_cases import LENGTHS
from epforge.conformance.operators import GENERATORS
from epforge.conformance.operators.blocks import GATHER_BLOCKS, MATMUL_NBITS
from epforge.conformance.operators.cached_attention import (
    GROUP_QUERY_ATTENTION,
    SEQLENS_K,
    TOTAL,
    Step,
    attention_node,
    rotary_tables,
)
from epforge.conformance.operators.quantization import any_bytes
from epforge.conformance.random_cases import node_model, opsets_of, random_case
from epforge.models.builder import GraphBuilder
from epforge.models.layers import lengths_from_mask
from epforge.smoke.plugin import open_on_cpu

_MASKED_CASES = 10


def decoder_cases(operator: str) -> Iterator[Case]:
    if operator == GROUP_QUERY_ATTENTION:
        yield from map(_masked_case, range(_MASKED_CASES))
        yield from _long_cases()
        yield _stale_case()
        yield from map(_padded_window_case, ("float32", "float16"))
    yield from rare_cases(operator)


def _draw(name: str, dtype: str = "float32") -> Draw:
    choices = random.Random(name)
    data = np.random.default_rng(choices.getrandbits(64))
    [opset] = opsets_of(GROUP_QUERY_ATTENTION)
    return Draw(opset, np.dtype(dtype), False, choices, choices, choices, data)


def _masked_case(number: int) -> Case:
    """The lengths come from an attention mask, as onnxruntime-genai's builder has it."""
    case = random_case(GROUP_QUERY_ATTENTION, GENERATORS[GROUP_QUERY_ATTENTION].cases + number)
    [node] = case.model.graph.node
    ends, total = replaced = node.input[SEQLENS_K], node.input[TOTAL]

    g = GraphBuilder("lengths", opset=case.model.opset_import[0].version)
    mask = g.input("attention_mask", ["batch", "total"], np.int64)
    node.input[SEQLENS_K], node.input[TOTAL] = lengths_from_mask(g, mask)
    front = g.model().graph
    inputs = [*front.input, *(each for each in case.model.graph.input if each.name not in replaced)]
    graph = onnx.helper.make_graph(
        [*front.node, node], "masked", inputs, case.model.graph.output, case.model.graph.initializer
    )
    case.model.graph.CopyFrom(graph)

    runs = []
    for run in case.runs:
        feeds = {name: x for name, x in run.feeds.items() if name not in replaced}
        is_token = np.arange(run.feeds[total].item()) <= run.feeds[ends][:, None]
        runs.append(Run(feeds | {mask: is_token.astype(np.int64)}, run.expected))
    return replace(case, name=f"masked-{case.operator}-{number}", runs=runs, bounded=False)


def _attention_case(name: str, d: Draw, nodes: list[Node], shapes: str) -> Case:
    constant = [position > TOTAL for position in range(len(nodes[0].operands))]
    return make_case(name, GROUP_QUERY_ATTENTION, d, nodes, constant, shapes)


def _long_cases() -> Iterator[Case]:
    for length, axis in itertools.product(LENGTHS[:2], ("batch", "cache")):
        name = f"long-{GROUP_QUERY_ATTENTION}-{axis}-{length}"
        d = _draw(name)
        steps = [
            Step(1, 1, [2] * size) if axis == "batch" else Step(1, size - 1, [size])
            for size in ([length] if length == LENGTHS[0] else [5, length])
        ]
        nodes = [attention_node(d, step, 1, 1, 8) for step in steps]
        yield _attention_case(name, d, nodes, "mixed")


def _stale_case() -> Case:
    """A cache that nobody cleared may hold anything behind its tokens."""
    name = f"stale-{GROUP_QUERY_ATTENTION}"
    d, nodes = _draw(name), []
    for step in (Step(3, 40, [3, 2]), Step(1, 40, [4, 35]), Step(5, 40, [22])):
        nodes.append(attention_node(d, step, 4, 2, 16))
        for past, (item, length) in itertools.product(
            nodes[-1].operands[3:5], enumerate(step.lengths)
        ):
            assert isinstance(past, np.ndarray)
            past[item, :, max(length - step.new, 0) :] = np.nan
    return _attention_case(name, d, nodes, "mixed")


def _padded_window_case(dtype: str) -> Case:
    name = f"padded-{GROUP_QUERY_ATTENTION}-{dtype}"
    d = _draw(name, dtype)
    steps = Step(9, 0, [9, 2, 6]), Step(20, 24, [1, 20])
    nodes = [attention_node(d, step, 4, 2, 16) for step in steps]
    for node in nodes:
        node.attributes["local_window_size"] = 3
    return _attention_case(name, d, nodes, "mixed")


def rare_cases(operator: str) -> Iterator[Case]:
    """Forms that providers tend to refuse. One that overlooks what is rare in them is caught."""
    forms = {
        GROUP_QUERY_ATTENTION: _rare_attention,
        MATMUL_NBITS: _rare_products,
        GATHER_BLOCKS: _rare_lookups,
    }
    if operator not in forms:
        return
    d = _draw(operator)
    for form, node in forms[operator](d).items():
        name = f"rare-{operator}-{form}"
        constant = [position > 0 for position in range(len(node.operands))]
        model, [feeds] = node_model(name, operator, d, [node], constant, "static")
        yield Case(name, operator, model, [Run(feeds, open_on_cpu(model).run(feeds))])


def _rare_attention(d: Draw) -> dict[str, Node]:
    plain = attention_node(d, Step(3, 2, [5]), 2, 1, 16)
    tables = rotary_tables(d, 12, 8)

    def node(*extras: Array | Setting | None, outputs: int = 3, **attributes: Any) -> Node:
        return Node(*plain.operands, *extras, outputs=outputs, **plain.attributes, **attributes)

    return {
        "position_ids": node(*tables, setting([[9, 1, 6]]), do_rotary=1),
        "attention_bias": node(None, None, None, d.values([1, 2, 3, 5])),
        "head_sink": node(None, None, None, None, d.values([2])),
        "smooth_softmax": node(smooth_softmax=1),
        "causal": node(causal=0),
        "qk_output": node(outputs=4, qk_output=2),
    }


def _rare_products(d: Draw) -> dict[str, Node]:
    def node(bits: int, *extras: Setting | None) -> Node:
        weights = any_bytes(d, [5, 2, 4 * bits], np.dtype(np.uint8))
        operands = d.values([3, 64]), weights, d.values([5, 2], 0.05), *extras
        return Node(*operands, K=64, N=5, bits=bits, block_size=32)

    return {"bits": node(2), "g_idx": node(4, None, setting(np.arange(64) % 2, np.int32))}


def _rare_lookups(d: Draw) -> dict[str, Node]:
    def node(shape: list[int], scales: list[int], **axes: Any) -> Node:
        nibble = onnx.helper.tensor_dtype_to_np_dtype(onnx.TensorProto.UINT4)
        data = np.asarray(d.data.integers(0, 16, shape), nibble)
        return Node(data, setting([3, 0, 17]), d.values(scales, 0.2), block_size=16, **axes)

    return {
        "gather_axis": node([32, 32], [32, 2], gather_axis=1),
        "quantize_axis": node([32, 32], [2, 32], quantize_axis=0),
        "rank": node([20, 2, 32], [20, 2, 2], quantize_axis=2),
    }
