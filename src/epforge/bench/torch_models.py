# mypy: disable-error-code="import-not-found"
"""ResNet-50, BERT and MiniLM in PyTorch, with the weights of their ONNX files.

They call the functions that torchvision's and transformers' modules call, with less Python between
the calls and with BatchNorm folded. So they are no slower than those.
"""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import onnx
import torch
from onnx import helper, numpy_helper
from torch.nn import functional

from epforge.bench.bert import EPSILON, HEADS

Forward = Callable[[Mapping[str, Any]], Any]


def _weights(graph: onnx.GraphProto, device: str) -> dict[str, Any]:
    return {
        t.name: torch.tensor(numpy_helper.to_array(t), device=device) for t in graph.initializer
    }


def _function(node: onnx.NodeProto) -> Callable[..., Any]:
    given = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
    window = {"stride": given.get("strides", 1), "padding": given.get("pads", [0, 0])[:2]}
    functions: dict[str, Callable[..., Any]] = {
        "Conv": functools.partial(functional.conv2d, **window),
        "MaxPool": functools.partial(
            functional.max_pool2d, kernel_size=given.get("kernel_shape"), **window
        ),
        "Relu": torch.relu_,
        "Add": torch.Tensor.add_,
        "GlobalAveragePool": functools.partial(functional.adaptive_avg_pool2d, output_size=1),
        "Flatten": functools.partial(torch.flatten, start_dim=1),
        "Gemm": functional.linear,
    }
    return functions[node.op_type]


def resnet50(graph: onnx.GraphProto, device: str) -> Forward:
    weights = _weights(graph, device)
    steps = [(_function(node), list(node.input), node.output[0]) for node in graph.node]
    result = graph.output[0].name

    def forward(feeds: Mapping[str, Any]) -> Any:
        values = {**weights, **feeds}
        for function, inputs, output in steps:
            values[output] = function(*[values[name] for name in inputs])
        return values[result]

    return forward


def bert(graph: onnx.GraphProto, device: str) -> Forward:
    weights = _weights(graph, device)
    # The export keeps the name of a layer's bias, and not of the matrix before it.
    matrices = {node.output[0]: node.input[1] for node in graph.node if node.op_type == "MatMul"}
    for node in graph.node:
        if node.op_type == "Add" and node.input[0] in weights and node.input[1] in matrices:
            matrix = weights[matrices[node.input[1]]]
            weights[node.input[0].removesuffix("bias") + "weight"] = matrix.T.contiguous()
    depth = sum(name.endswith(".query.bias") for name in weights)

    def linear(x: Any, name: str) -> Any:
        return functional.linear(x, weights[f"{name}.weight"], weights[f"{name}.bias"])

    def norm(x: Any, name: str) -> Any:
        scale, bias = weights[f"{name}.LayerNorm.weight"], weights[f"{name}.LayerNorm.bias"]
        return functional.layer_norm(x, scale.shape, scale, bias, EPSILON)

    def embed(ids: Any, name: str) -> Any:
        return functional.embedding(ids, weights[f"embeddings.{name}_embeddings.weight"])

    def forward(feeds: Mapping[str, Any]) -> Any:
        positions = weights["embeddings.position_ids"][:, : feeds["input_ids"].shape[1]]
        x = embed(feeds["input_ids"], "word") + embed(feeds["token_type_ids"], "token_type")
        x = norm(x + embed(positions, "position"), "embeddings")
        mask = (1 - feeds["attention_mask"][:, None, None].to(x.dtype)) * torch.finfo(x.dtype).min
        for layer in (f"encoder.layer.{number}" for number in range(depth)):
            heads = [
                linear(x, f"{layer}.attention.self.{name}")
                .unflatten(2, (HEADS, -1))
                .transpose(1, 2)
                for name in ("query", "key", "value")
            ]
            y = functional.scaled_dot_product_attention(*heads, attn_mask=mask)
            y = linear(y.transpose(1, 2).flatten(2), f"{layer}.attention.output.dense")
            x = norm(x + y, f"{layer}.attention.output")
            y = functional.gelu(linear(x, f"{layer}.intermediate.dense"))
            x = norm(x + linear(y, f"{layer}.output.dense"), f"{layer}.output")
        return x

    return forward


#: It is a smaller BERT, with as many heads.
minilm = bert
