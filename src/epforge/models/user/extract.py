"""Makes models out of some of another model's nodes."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import BinaryIO

import onnx
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, ValueInfoProto, helper
from onnx.external_data_helper import ExternalDataInfo, uses_external_data

from epforge.models.user.graphs import needs, stored_tensors

#: Past this many bytes of weights, a model gets a data file. A protobuf ends at twice as many.
_MAX_EMBEDDED = 2**30
_CHUNK = 2**24
_PAGE = 4096


def extract(
    source: ModelProto,
    nodes: Sequence[NodeProto],
    inputs: Iterable[ValueInfoProto],
    outputs: Iterable[ValueInfoProto],
    weights: Mapping[str, TensorProto],
) -> ModelProto:
    """Its external data stays where that of `source` is."""
    inputs = list(inputs)
    fed = {value.name for value in inputs}
    used = [weights[name] for name in needs(nodes) if name in weights and name not in fed]
    graph = helper.make_graph(nodes, source.graph.name or "graph", inputs, [*outputs], used)
    return helper.make_model(
        graph,
        ir_version=source.ir_version,
        opset_imports=source.opset_import,
        functions=source.functions,
        producer_name="epforge",
    )


def untyped(names: Iterable[str]) -> list[ValueInfoProto]:
    """ORT infers the types of such outputs."""
    return [ValueInfoProto(name=name) for name in names]


def save_scratch(model: ModelProto, folder: Path) -> Path:
    """Write a model beside the external data that it refers to, for one session."""
    path = folder / "scratch.onnx"
    onnx.save(model, path)
    return path


def save_standalone(model: ModelProto, data_folder: Path, path: Path) -> None:
    """Write `model` with its weights, which so far are external data in `data_folder`.

    `model` is spoilt by this.
    """
    places = [(t, ExternalDataInfo(t)) for t in stored_tensors(model) if uses_external_data(t)]
    if sum(place.length or 0 for _, place in places) <= _MAX_EMBEDDED:
        _save_embedded(model, data_folder, path)
        return
    data = path.with_name(f"{path.name}.data")
    with data.open("wb") as file:
        for tensor, place in places:
            offset = file.seek(-file.tell() % _PAGE, 1)
            _copy(data_folder, place, file)
            del tensor.external_data[:]
            moved = {"location": data.name, "offset": offset, "length": place.length}
            for key, value in moved.items():
                tensor.external_data.add(key=key, value=str(value))
    path.write_bytes(model.SerializeToString())


def _save_embedded(model: ModelProto, data_folder: Path, path: Path) -> None:
    """The weights go from file to file, because protobuf would hold three copies of them all."""
    pieces: list[tuple[bytes, ExternalDataInfo | None]] = []
    for tensor in model.graph.initializer:
        place = ExternalDataInfo(tensor) if uses_external_data(tensor) else None
        length = (place and place.length) or 0
        tensor.ClearField("external_data")
        tensor.ClearField("data_location")
        start = tensor.SerializeToString()
        start += _field_start(TensorProto.RAW_DATA_FIELD_NUMBER, length) if place else b""
        start = _field_start(GraphProto.INITIALIZER_FIELD_NUMBER, len(start) + length) + start
        pieces.append((start, place))
    model.graph.ClearField("initializer")
    onnx.load_external_data_for_model(model, str(data_folder))  # That of subgraphs.
    pieces.insert(0, (model.graph.SerializeToString(), None))
    model.ClearField("graph")

    size = sum(len(start) + ((place and place.length) or 0) for start, place in pieces)
    with path.open("wb") as file:
        file.write(model.SerializeToString() + _field_start(ModelProto.GRAPH_FIELD_NUMBER, size))
        for start, place in pieces:
            file.write(start)
            if place:
                _copy(data_folder, place, file)


def _field_start(number: int, length: int) -> bytes:
    """What protobuf puts before `length` bytes in a field whose number is below 16."""
    start = [number << 3 | 2]
    while length >= 0x80:
        start.append(length & 0x7F | 0x80)
        length >>= 7
    return bytes([*start, length])


def _copy(data_folder: Path, place: ExternalDataInfo, target: BinaryIO) -> None:
    length = place.length or 0
    with (data_folder / place.location).open("rb") as file:
        file.seek(place.offset or 0)
        for done in range(0, length, _CHUNK):
            target.write(file.read(min(_CHUNK, length - done)))
