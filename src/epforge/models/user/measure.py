"""Finds the shapes that no inference can tell, by running a model's graphs on the CPU."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, TypeProto, ValueInfoProto, helper, numpy_helper

from epforge.models.user.extract import extract, save_scratch, untyped
from epforge.models.user.graphs import Scope, last_reads, needs, writes
from epforge.models.user.tensors import Types, shape_of, type_name
from epforge.smoke.plugin import open_on_cpu

_Values = dict[str, Any]
_END, _SHAPES = "epforge::end", "epforge::shapes"


def scopes_to_run(types: Mapping[Scope, Types]) -> list[Scope]:
    """Those with an unknown shape, each after the graphs around it."""
    chosen: set[Scope | None] = set()
    for scope in reversed(list(types)):
        names = [*(value.name for value in scope.graph.input), *writes(scope.graph.node)]
        if scope in chosen or _unknown_shapes(names, types[scope]):
            chosen |= {scope, scope.parent}
    return [scope for scope in types if scope in chosen]


def measure_shapes(
    model: ModelProto, folder: Path, types: Mapping[Scope, Types], feeds: _Values
) -> Exception | None:
    """Complete `types`, and return ORT's first failure: a branch may not suit these inputs."""
    walk = _Walk(model, folder, types)
    for scope in walk.inner[None, ""]:
        walk.measure(scope, feeds)
    return walk.failure


class _Walk:
    """A session shows nothing of a subgraph, so each runs as a model of its own.

    The graph around it stops there, so that only the values that are still to be read are held.
    """

    def __init__(self, model: ModelProto, folder: Path, types: Mapping[Scope, Types]) -> None:
        self._model, self._folder, self._types = model, folder, types
        self.failure: Exception | None = None
        #: By the graph around them, and the first result of the node that holds them.
        self.inner: dict[tuple[Scope | None, str], list[Scope]] = defaultdict(list)
        for scope in scopes_to_run(types):
            self.inner[scope.parent, _first_result(scope.holder)].append(scope)

    def measure(self, scope: Scope, values: _Values) -> None:
        nodes = list(scope.graph.node)
        if not all(name in values or name in scope.weights for name in needs(nodes)):
            return
        last_read = last_reads(nodes)
        stops = [i for i, node in enumerate(nodes) if (scope, _first_result(node)) in self.inner]
        given = [value.name for value in scope.graph.input if value.name in values]
        try:
            for start, stop in zip([0, *stops], [*stops, len(nodes)], strict=True):
                part = nodes[start:stop]
                wanted = [name for name in writes(part) if last_read.get(name, -1) >= stop]
                values = values | self._run(scope, part, values, [*given, *writes(part)], wanted)
                values = {
                    name: each for name, each in values.items() if last_read.get(name, -1) >= stop
                }
                given = []
                if stop < len(nodes):
                    for inner in self.inner[scope, _first_result(nodes[stop])]:
                        self.measure(inner, values_entering(inner, values, self._folder))
        except Exception as error:  # ORT's exceptions have no base class of their own.
            self.failure = self.failure or error

    def _run(
        self,
        scope: Scope,
        part: Sequence[NodeProto],
        values: _Values,
        measured: list[str],
        wanted: list[str],
    ) -> _Values:
        """Note the shapes of `measured`, and return the values of `wanted`."""
        types, nodes = self._types[scope], list(part)
        unknown = _unknown_shapes(measured, types)
        if not unknown and not wanted:
            return {}
        # All shapes in one output, each followed by -1: ORT is slow to open a model with many.
        pieces = []
        for index, name in enumerate(unknown):
            nodes.append(helper.make_node("Shape", [name], [f"epforge::shape{index}"]))
            pieces += [f"epforge::shape{index}", _END]
        nodes.append(helper.make_node("Concat", pieces or [_END], [_SHAPES], axis=0))
        feeds = {name: values[name] for name in needs(nodes) if name in values}
        inputs = [ValueInfoProto(name=name, type=_any_shape(types[name])) for name in feeds]
        weights = scope.weights.new_child(
            {_END: helper.make_tensor(_END, TensorProto.INT64, [1], [-1])}
        )

        probe = extract(self._model, nodes, inputs, untyped([_SHAPES, *wanted]), weights)
        sizes, *results = open_on_cpu(save_scratch(probe, self._folder), shapes_first=True).run(
            feeds
        )
        shapes = np.split(sizes, np.flatnonzero(sizes < 0) + 1)
        for name, shape in zip(unknown, shapes, strict=False):
            element_type = types[name].tensor_type.elem_type
            types[name] = helper.make_tensor_type_proto(element_type, shape[:-1].tolist())
        # ORT's own arrays would keep all of their session's memory.
        return dict(zip(wanted, deepcopy(results), strict=True))


def values_entering(scope: Scope, outer: _Values, folder: Path) -> _Values:
    """The body of a Loop or a Scan gets the values of its first trip."""
    holder, parent = scope.holder, scope.parent
    if not parent or not holder or holder.op_type not in ("Loop", "Scan"):
        return outer

    def value_of(name: str) -> Any:
        if name in outer:
            return outer[name]
        return numpy_helper.to_array(deepcopy(parent.weights[name]), str(folder))

    if holder.op_type == "Loop":
        first = [np.array(0, np.int64), np.array(True), *map(value_of, holder.input[2:])]
    elif len(holder.input) != len(scope.graph.input):  # Opset 8's has lengths and a batch axis.
        return outer
    else:
        first = _first_step(holder, list(map(value_of, holder.input)))
    return outer | dict(zip((value.name for value in scope.graph.input), first, strict=True))


def _first_step(scan: NodeProto, inputs: list[Any]) -> list[Any]:
    given = {each.name: helper.get_attribute_value(each) for each in scan.attribute}
    count = given["num_scan_inputs"]
    axes, backwards = (given.get(f"scan_input_{n}") or [0] * count for n in ("axes", "directions"))
    scanned = zip(inputs[-count:], axes, backwards, strict=True)
    return inputs[:-count] + [np.asarray(x.take(-is_back, axis)) for x, axis, is_back in scanned]


def _first_result(node: NodeProto | None) -> str:
    return next(filter(None, node.output), "") if node else ""


def _unknown_shapes(names: Sequence[str], types: Types) -> list[str]:
    return [name for name in names if type_name(types.get(name)) and shape_of(types[name]) is None]


def _any_shape(type_: TypeProto) -> TypeProto:
    element_type = type_.tensor_type.elem_type
    return helper.make_tensor_type_proto(element_type, None) if element_type else type_
