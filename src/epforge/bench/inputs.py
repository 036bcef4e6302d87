"""Inputs for a model that a user brings: seeded, or from a file."""

from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
import onnx

from epforge.base.arrays import Array, Feeds
from epforge.base.errors import UsageError
from epforge.base.text import suggest
from epforge.models.user.inputs import read_inputs

_DEFAULT_SIZE = 128


def read_model(path: Path) -> onnx.ModelProto:
    """Without its external data."""
    try:
        return onnx.load(path, format="protobuf", load_external_data=False)
    except Exception as error:  # Protobuf's own.
        raise UsageError(f"{path} is not an ONNX model: {error}", "Check the file.") from None


def stored_feeds(path: Path, inputs: Path) -> Callable[[int], Feeds]:
    """The seed chooses among the data sets of `inputs`."""
    sets = read_inputs(read_model(path), inputs)
    return lambda seed: sets[seed % len(sets)].feeds


def feeds_for(path: Path, sizes: Mapping[str, int]) -> Callable[[int], Feeds]:
    """`sizes` has symbolic dimensions by name. Any other is 1 if it comes first, and else 128."""
    graph = read_model(path).graph
    stored = {tensor.name for tensor in graph.initializer}
    inputs = {v.name: v.type.tensor_type for v in graph.input if v.name not in stored}
    symbols = sorted({d.dim_param for each in inputs.values() for d in each.shape.dim} - {""})
    for name in sizes:
        if name not in symbols:
            hint = suggest(name, symbols, "symbolic dimensions") if symbols else "Leave out --dim."
            raise UsageError(f"{path} has no dimension {name!r}.", hint)

    forms = {}
    for name, tensor in inputs.items():
        if tensor.elem_type == onnx.TensorProto.UNDEFINED or not tensor.HasField("shape"):
            raise UsageError(
                f"The input {name!r} of {path} is not a tensor of a known rank.",
                "Give it a shape in the model.",
            )
        shape = [
            size.dim_value
            if size.HasField("dim_value") and size.dim_value >= 0
            else sizes.get(size.dim_param, _DEFAULT_SIZE if axis else 1)
            for axis, size in enumerate(tensor.shape.dim)
        ]
        forms[name] = shape, onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)

    def feeds(seed: int) -> Feeds:
        random = np.random.default_rng(seed)
        return {name: _draw(random, name, *form) for name, form in forms.items()}

    return feeds


def _draw(random: np.random.Generator, name: str, shape: list[int], dtype: np.dtype) -> Array:
    if "mask" in name.lower():
        return np.ones(shape, dtype)
    if dtype.kind == "f":
        return np.asarray(random.normal(size=shape), dtype)
    # Bytes are pixels. Wider integers index tables, of which the smallest have two rows.
    return np.asarray(random.integers(0, 128 if dtype.char in "bB" else 2, shape), dtype)
