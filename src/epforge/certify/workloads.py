"""The models that a certification times, in each type and at each batch size."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper

from epforge.base.arrays import Feeds
from epforge.bench import bert
from epforge.bench.catalog import MODELS
from epforge.bench.inference import Workload
from epforge.models import full_size

_LARGE_BATCH = 32


@dataclass(frozen=True)
class Variant:
    #: Its function in `torch_models`.
    network: str
    precision: str
    batch: int
    workload: Workload


def variants(folder: Path, minilm: Path | None, *, is_full: bool) -> Iterator[Variant]:
    """Each file is written to `folder` when its turn comes, and is gone after it."""
    images, tokens = MODELS["resnet50"].feeds, MODELS["minilm"].feeds
    yield from _generated(
        folder, "resnet50", "ResNet-50", full_size.resnet50().model, images, is_full
    )
    if is_full:
        yield from _generated(folder, "bert", "BERT-base, 128 tokens", bert.bert(), tokens, is_full)
    if minilm:
        workload = Workload("minilm", MODELS["minilm"].title, minilm, None, tokens)
        yield Variant("minilm", "fp32", 1, workload)


def _generated(
    folder: Path,
    network: str,
    title: str,
    model: onnx.ModelProto,
    one_sample: Callable[[int], Feeds],
    is_full: bool,
) -> Iterator[Variant]:
    for precision in ("fp32", "fp16") if is_full else ("fp32",):
        name = network
        if precision == "fp16":
            name += "_fp16"
            to_float16(model)
        (file := folder / f"{name}.onnx").write_bytes(model.SerializeToString())
        for batch in (1, _LARGE_BATCH) if is_full else (1,):
            suffix, words = (f"_batch{batch}", f", batch {batch}") if batch > 1 else ("", "")
            feeds = partial(_batch, one_sample, precision, batch)
            workload = Workload(name + suffix, f"{title}, {precision}{words}", file, None, feeds)
            yield Variant(network, precision, batch, workload)
        file.unlink()


def _batch(one_sample: Callable[[int], Feeds], precision: str, size: int, seed: int) -> Feeds:
    samples = [one_sample(seed * size + number) for number in range(size)]
    feeds = {name: np.concatenate([each[name] for each in samples]) for name in samples[0]}
    if precision == "fp32":
        return feeds
    return {
        name: array.astype(np.float16) if array.dtype == np.float32 else array
        for name, array in feeds.items()
    }


def to_float16(model: onnx.ModelProto) -> None:
    """In place. It is for the generated networks, whose every operator takes float16."""
    graph = model.graph
    tensors = list(graph.initializer)
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("t"):
                tensors.append(attribute.t)
            elif (node.op_type, attribute.name, attribute.i) == ("Cast", "to", TensorProto.FLOAT):
                attribute.i = TensorProto.FLOAT16
    for tensor in tensors:
        if tensor.data_type == TensorProto.FLOAT:
            values = numpy_helper.to_array(tensor).astype(np.float16)
            tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))
    for value in (*graph.input, *graph.output):
        if value.type.tensor_type.elem_type == TensorProto.FLOAT:
            value.type.tensor_type.elem_type = TensorProto.FLOAT16
