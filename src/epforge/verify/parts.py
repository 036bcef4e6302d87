"""Runs some nodes of the graph that ORT offers to a provider, as a model of their own."""

from collections.abc import Collection, Mapping, Sequence
from copy import deepcopy
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, ValueInfoProto, helper

from epforge.models.user import tensors
from epforge.models.user.extract import extract, save_scratch, untyped
from epforge.models.user.graphs import Scope, all_nodes, needs, writes
from epforge.models.user.offered import Offered
from epforge.smoke.plugin import Session, open_on_cpu
from epforge.verify.noise import Noise, Shaker, data_values, noise_inputs

Values = dict[str, Any]

#: Ends the name of an input that has the CPU's value for a result of another node in the model.
FROM_CPU = "::cpu"

_RANDOM = ("Bernoulli", "Multinomial", "Random")


def run_named(session: Session, feeds: Mapping[str, Any]) -> Values:
    names = [output.name for output in session.ort.get_outputs()]
    # ORT's own arrays would keep all of their session's memory.
    return dict(zip(names, deepcopy(session.run(feeds)), strict=True))


def used(nodes: Sequence[NodeProto], values: Mapping[str, Any]) -> Values:
    return {name: values[name] for name in needs(nodes) if name in values}


def describe(name: str, array: Any) -> ValueInfoProto:
    element_type = helper.np_dtype_to_tensor_dtype(array.dtype)
    return helper.make_tensor_value_info(name, element_type, array.shape)


class Parts:
    """`shapes` are those of some inputs. ORT may raise in any method."""

    def __init__(self, offered: Offered, shapes: Mapping[str, Sequence[int]] = {}) -> None:
        self.offered = offered
        self.types = dict(zip(offered.scopes, tensors.infer(offered.model, shapes), strict=True))
        for scope, types in self.types.items():
            tensors.complete_types(offered.model, scope, offered.folder, types)
        #: The outputs of the nodes that the provider takes.
        self.offloaded = set(writes(node.proto for node in offered.nodes if node.partition))
        nodes = all_nodes(offered.model.graph.node)
        self.is_random = any(node.op_type.startswith(_RANDOM) for node in nodes)

        self._data = data_values(offered.scopes)
        self._data |= {name + FROM_CPU for name in self._data}
        self._element_types: dict[str, int] = {}
        for types in self.types.values():
            for name, type_ in types.maps[0].items():
                # Two branches may give one name to values of different types.
                element_type = type_.tensor_type.elem_type
                is_clear = self._element_types.get(name, element_type) == element_type
                for each in (name, name + FROM_CPU):
                    self._element_types[each] = element_type if is_clear else 0

    def inputs(self, scope: Scope, feeds: Values) -> list[ValueInfoProto]:
        return [
            describe(name, value)
            if isinstance(value, np.ndarray)
            else ValueInfoProto(name=name, type=self.types[scope][name])
            for name, value in feeds.items()
        ]

    def model(
        self,
        scope: Scope,
        nodes: Sequence[NodeProto],
        inputs: list[ValueInfoProto],
        outputs: list[ValueInfoProto],
    ) -> ModelProto:
        model = extract(self.offered.model, nodes, inputs, outputs, scope.weights)
        # A graph's output may be one of its weights.
        present = {each.name for each in (*inputs, *model.graph.initializer)}
        names = [value.name for value in outputs if value.name not in present]
        model.graph.initializer.extend(scope.weights[n] for n in names if n in scope.weights)
        return model

    def save(
        self,
        scope: Scope,
        nodes: Sequence[NodeProto],
        inputs: list[ValueInfoProto],
        names: Sequence[str],
    ) -> Path:
        return save_scratch(self.model(scope, nodes, inputs, untyped(names)), self.offered.folder)

    def on_cpu(
        self, scope: Scope, nodes: Sequence[NodeProto], values: Values, names: Sequence[str]
    ) -> Values:
        if not names:
            return {}
        feeds = used(nodes, values)
        path = self.save(scope, nodes, self.inputs(scope, feeds), names)
        return run_named(open_on_cpu(path), feeds)

    def open_shaken(
        self,
        scope: Scope,
        nodes: Sequence[NodeProto],
        inputs: list[ValueInfoProto],
        names: Sequence[str],
        offloaded: Collection[str],
    ) -> "Shaken":
        opset = next(each.version for each in self.offered.model.opset_import if not each.domain)
        nodes = Shaker(opset, self._element_types, self._data, offloaded).rewrite(nodes)
        return Shaken(open_on_cpu(self.save(scope, nodes, [*inputs, *noise_inputs()], names)))


class Shaken:
    """A session on the CPU that rounds otherwise in each run."""

    def __init__(self, session: Session) -> None:
        self._session, self._seeds = session, count()

    def exact(self, feeds: Values) -> Values:
        return run_named(self._session, feeds | Noise().feeds(0))

    def probe(self, feeds: Values, noise: Noise) -> Values | None:
        """None if the noise has changed a shape, and the rest of the graph fails on that."""
        try:
            return run_named(self._session, feeds | noise.feeds(next(self._seeds)))
        except Exception:  # ORT's exceptions have no base class of their own.
            return None
