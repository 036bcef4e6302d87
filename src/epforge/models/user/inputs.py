"""Values for a model's inputs: from a seed, or from files."""

import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import helper, numpy_helper

from epforge.base.arrays import Array
from epforge.base.errors import UsageError
from epforge.base.text import suggest
from epforge.models.user.decoding import step_values
from epforge.models.user.shapes import check_fit, declared_shape, input_shapes, required_inputs
from epforge.models.user.storage import data_set_folders, tensor_files
from epforge.models.user.subject import Hints
from epforge.models.user.uses import Uses

_NEED_FRACTIONS = {"Acos", "Asin", "Atanh", "Div", "Log", "Pow", "Reciprocal", "Sqrt"}


@dataclass(frozen=True)
class DataSet:
    name: str
    feeds: dict[str, Array]
    #: The outputs that were stored with the inputs, if any.
    expected: dict[str, Array]


def seeded_inputs(model: onnx.ModelProto, hints: Hints, seed: int = 0) -> dict[str, Array]:
    """Values that suit the nodes that read them: an index stays inside its table, for one."""
    shapes = {name: each.shape for name, each in input_shapes(model, hints).items()}
    random, uses = np.random.default_rng(seed), Uses(model)
    implied = _lengths(shapes) | step_values(shapes)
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
        if name in implied and dtype.kind in "iu":
            feeds[name] = np.array(implied[name], dtype)
        else:
            feeds[name] = np.asarray(_draw(random, name, shapes[name], dtype, uses), dtype)
    return feeds


def _lengths(shapes: Mapping[str, tuple[int, ...]]) -> dict[str, Array]:
    """An input such as `input_lengths` says that all of `input` counts."""
    found = {}
    for name, shape in shapes.items():
        stem, _, ending = name.rpartition("_")
        if ending in ("length", "lengths") and len(shapes.get(stem, ())) == 2:
            found[name] = np.full(shape, shapes[stem][1])
    return found


def _draw(
    random: np.random.Generator, name: str, shape: tuple[int, ...], dtype: np.dtype, uses: Uses
) -> Array:
    if dtype.kind in "iu" and (size := uses.table_size(name)):
        return random.integers(min(size, np.iinfo(dtype).max), size=shape)
    if "mask" in name.lower():
        return np.ones(shape)
    if dtype.kind not in "biu":
        if "scale" in name.lower() or any(n.op_type in _NEED_FRACTIONS for n, _ in uses.of(name)):
            return random.uniform(0.1, 0.9, shape)
        return random.standard_normal(shape, np.float32)
    if dtype.kind != "b" and dtype.itemsize == 1:
        return random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, endpoint=True)
    if not shape and (setting := uses.compared_with(name) or 0) > 1:
        return np.array(setting)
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
        check_fit(f"{source} gives {name!r}", array.shape, declared_shape(inputs[name]))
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
