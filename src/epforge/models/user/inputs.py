"""Shapes and values for a model's inputs: from hints, from a seed, or from files."""

import math
import zipfile
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import NodeProto, ValueInfoProto, helper, numpy_helper

from epforge.base.arrays import Array
from epforge.base.errors import UsageError
from epforge.base.text import suggest
from epforge.models.user.graphs import all_nodes
from epforge.models.user.storage import data_set_folders, tensor_files
from epforge.models.user.subject import Hints

_ASSUMED_BATCH, _ASSUMED_LENGTH, _ASSUMED_PIXELS = 1, 16, 64
_MAX_ELEMENTS = 2**31
_VIEWS = {"Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze"}
#: Their output holds values of their first input.
_PASS_ON = _VIEWS | {"Cast", "Concat", "Expand", "Slice", "Split", "Tile", "Transpose"}
_NEED_FRACTIONS = {"Acos", "Asin", "Atanh", "Div", "Log", "Pow", "Reciprocal", "Sqrt"}


@dataclass(frozen=True)
class InputShape:
    shape: tuple[int, ...]
    #: Whether a size in it comes from neither the model nor a hint.
    assumed: bool


@dataclass(frozen=True)
class DataSet:
    name: str
    feeds: dict[str, Array]
    #: The outputs that were stored with the inputs, if any.
    expected: dict[str, Array]


def required_inputs(model: onnx.ModelProto) -> list[ValueInfoProto]:
    defaults = {tensor.name for tensor in model.graph.initializer}
    return [value for value in model.graph.input if value.name not in defaults]


def input_shapes(model: onnx.ModelProto, hints: Hints) -> dict[str, InputShape]:
    """For each tensor input whose rank the model or a hint gives."""
    declared = {value.name: _declared(value) for value in required_inputs(model)}
    symbols = [size for shape in declared.values() for size in shape or () if isinstance(size, str)]
    sizes = dict(hints.dims)
    for name in sizes.keys() - symbols:
        known = list(dict.fromkeys(filter(None, symbols)))
        raise UsageError(
            f"--dim names {name!r}, but no input of the model has that dimension.",
            suggest(name, known, "dimensions") if known else "None has a name: use --shape.",
        )
    for name, shape in hints.shapes.items():
        if name not in declared:
            raise UsageError(
                f"--shape names {name!r}, but the model has no such input.",
                suggest(name, declared, "inputs"),
            )
        _check_fit(f"--shape gives {name!r}", shape, declared[name])
        for symbol, size in zip(declared[name] or (), shape, strict=False):
            if symbol and isinstance(symbol, str) and sizes.setdefault(symbol, size) != size:
                raise UsageError(
                    f"The hints make the dimension {symbol!r} both {sizes[symbol]} and {size}.",
                    "Give it one size.",
                )

    given, shapes = set(sizes), {}
    for name, dims in declared.items():
        if name in hints.shapes:
            shapes[name] = InputShape(hints.shapes[name], assumed=False)
        elif dims is not None:
            chosen = []
            for axis, dim in enumerate(dims):
                usual = _ASSUMED_PIXELS if len(dims) > 3 else _ASSUMED_LENGTH
                guess = usual if axis else _ASSUMED_BATCH
                if isinstance(dim, str):
                    dim = sizes.setdefault(dim, guess) if dim else guess
                chosen.append(dim)
            assumed = any(isinstance(dim, str) and dim not in given for dim in dims)
            shapes[name] = InputShape(tuple(chosen), assumed)
    for name, each in shapes.items():
        if math.prod(filter(None, each.shape)) > _MAX_ELEMENTS:
            raise UsageError(
                f"The input {name!r} would have more than {_MAX_ELEMENTS:,} elements.",
                "Check --shape and --dim.",
            )
    return shapes


def _declared(value: ValueInfoProto) -> list[int | str] | None:
    """A free dimension is its name, which may be empty."""
    if not value.type.tensor_type.HasField("shape"):
        return None
    return [
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else dim.dim_param
        for dim in value.type.tensor_type.shape.dim
    ]


def _check_fit(subject: str, shape: tuple[int, ...], declared: list[int | str] | None) -> None:
    if declared is None:
        return
    fits = (isinstance(dim, str) or dim == size for dim, size in zip(declared, shape, strict=True))
    if len(shape) != len(declared) or not all(fits):
        wanted = ", ".join("?" if dim == "" else str(dim) for dim in declared)
        raise UsageError(f"{subject} the shape {list(shape)}, but the model takes [{wanted}].")


def seeded_inputs(model: onnx.ModelProto, hints: Hints, seed: int = 0) -> dict[str, Array]:
    """Values that suit the nodes that read them: an index stays inside its table, for one."""
    shapes, random = input_shapes(model, hints), np.random.default_rng(seed)
    uses = _Uses(model)
    feeds = {}
    for value in required_inputs(model):
        name, element_type = value.name, value.type.tensor_type.elem_type
        if element_type in (onnx.TensorProto.UNDEFINED, onnx.TensorProto.STRING):
            raise UsageError(
                f"The input {name!r} is not a tensor of numbers, so it cannot be made up.",
                "Give --inputs.",
            )
        if name not in shapes:
            raise UsageError(f"The model gives no shape for its input {name!r}.", "Give --shape.")
        dtype = helper.tensor_dtype_to_np_dtype(element_type)
        feeds[name] = np.asarray(_draw(random, name, shapes[name].shape, dtype, uses), dtype)
    return feeds


class _Uses:
    def __init__(self, model: onnx.ModelProto) -> None:
        nodes = list(all_nodes(model.graph.node))
        self._readers: dict[str, list[tuple[NodeProto, int]]] = defaultdict(list)
        self._dims = {tensor.name: tensor.dims for tensor in model.graph.initializer}
        for node in nodes:
            for position, name in enumerate(node.input):
                self._readers[name].append((node, position))
            if node.op_type == "Constant":
                self._dims[node.output[0]] = node.attribute[0].t.dims
            elif node.op_type in ("Cast", "DequantizeLinear", "Identity"):
                self._dims[node.output[0]] = self._dims.get(node.input[0], ())

    def of(self, name: str) -> Iterator[tuple[NodeProto, int]]:
        """The nodes that compute with the values of `name`, and which of their inputs these are."""
        names, seen = [name], {name}
        for each in names:
            for node, position in self._readers[each]:
                if node.op_type in _PASS_ON and (position == 0 or node.op_type == "Concat"):
                    names += [output for output in node.output if output not in seen]
                    seen.update(node.output)
                else:
                    yield node, position

    def table_size(self, name: str) -> int | None:
        """The fewest rows in a weight that `name` indexes."""
        sizes = []
        for node, position in self.of(name):
            axis = next((each.i for each in node.attribute if each.name == "axis"), 0)
            if node.op_type.startswith("Gather") and position == 1:
                sizes += list(self._dims.get(node.input[0], ()))[axis:][:1]
            elif node.op_type == "EmbedLayerNormalization" and position < 2:
                sizes += list(self._dims.get(node.input[2 + 2 * position], ()))[:1]
        return min(sizes, default=None)


def _draw(
    random: np.random.Generator, name: str, shape: tuple[int, ...], dtype: np.dtype, uses: _Uses
) -> Array:
    if dtype.kind in "iu" and (size := uses.table_size(name)):
        return random.integers(min(size, np.iinfo(dtype).max), size=shape)
    if "mask" in name.lower():
        return np.ones(shape)
    if dtype.kind not in "biu":
        if any(node.op_type in _NEED_FRACTIONS for node, _ in uses.of(name)):
            return random.uniform(0.1, 0.9, shape)
        return random.standard_normal(shape, np.float32)
    if dtype.kind != "b" and dtype.itemsize == 1:
        return random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, endpoint=True)
    # 1 is valid as a count, a length and a divisor, and 0 and 1 as nearly any index.
    divides = any(node.op_type in ("Div", "Mod") and position for node, position in uses.of(name))
    return np.ones(shape) if len(shape) < 2 or divides else random.integers(2, size=shape)


def read_inputs(model: onnx.ModelProto, path: Path) -> list[DataSet]:
    """From an .npz file, a folder of input_N.pb files, or a folder of test_data_set_N folders."""
    if path.is_dir():
        sets = [_read_folder(model, folder) for folder in data_set_folders(path)]
    elif path.is_file():
        sets = [DataSet(str(path), _read_npz(path), {})]
    else:
        raise UsageError(f"--inputs names {path}, which does not exist.")
    for each in sets:
        _check_feeds(model, each.feeds, each.name)
    return sets


def _read_npz(path: Path) -> dict[str, Array]:
    hint = "Write it with numpy.savez(FILE, NAME=array, ...), with numbers or text in each array."
    if not zipfile.is_zipfile(path):
        raise UsageError(f"{path} is truncated, or is not an .npz file.", hint)
    try:
        with np.load(path, allow_pickle=False) as arrays:
            return {name: np.asarray(arrays[name]) for name in arrays}
    except (ValueError, zipfile.BadZipFile) as error:
        raise UsageError(f"Cannot read {path}: {error}", hint) from None


def _read_folder(model: onnx.ModelProto, folder: Path) -> DataSet:
    def read(kind: str, names: list[str]) -> dict[str, Array]:
        arrays = {}
        for position, path in enumerate(tensor_files(folder, kind)):
            try:
                tensor = onnx.load_tensor(path, format="protobuf")
                array = numpy_helper.to_array(tensor, str(folder))
            except (DecodeError, TypeError, ValueError, KeyError):
                raise UsageError(f"{path} is truncated, or is not an ONNX tensor.") from None
            by_place = tensor.name not in names and position < len(names)
            arrays[names[position] if by_place else tensor.name or path.name] = array
        return arrays

    inputs = [value.name for value in required_inputs(model)]
    inputs += [value.name for value in model.graph.input if value.name not in inputs]
    outputs = [value.name for value in model.graph.output]
    return DataSet(str(folder), read("input", inputs), read("output", outputs))


def _check_feeds(model: onnx.ModelProto, feeds: Mapping[str, Array], source: str) -> None:
    inputs = {value.name: value for value in model.graph.input}
    required = [value.name for value in required_inputs(model)]
    for name, array in feeds.items():
        if name not in inputs:
            raise UsageError(
                f"{source} has {name!r}, but the model has no such input.",
                suggest(name, required, "inputs"),
            )
        _check_fit(f"{source} gives {name!r}", array.shape, _declared(inputs[name]))
        element_type = inputs[name].type.tensor_type.elem_type
        if element_type in (onnx.TensorProto.UNDEFINED, onnx.TensorProto.STRING):
            continue
        if array.dtype != (dtype := helper.tensor_dtype_to_np_dtype(element_type)):
            raise UsageError(
                f"{source} gives {name!r} the type {array.dtype}, but the model takes {dtype}.",
                f"Convert it with .astype({str(dtype)!r}).",
            )
    for name in required:
        if name not in feeds:
            raise UsageError(
                f"{source} lacks the input {name!r}.",
                "--inputs takes an .npz file with an array for each input, or input_N.pb files.",
            )
