"""Finds the first node whose result is wrong on the provider, and a small model that shows it."""

from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import ModelProto, NodeProto, ValueInfoProto, helper, numpy_helper

from epforge.base.child import announce
from epforge.base.errors import CheckError, EpforgeError
from epforge.models.user import tensors
from epforge.models.user.extract import extract, save_scratch, save_standalone, untyped
from epforge.models.user.file import ort_message
from epforge.models.user.graphs import last_reads, needs, node_name, reads, writes
from epforge.models.user.measure import measure_shapes
from epforge.models.user.offered import Offered, offer
from epforge.smoke.plugin import Plugin, open_on_cpu
from epforge.verify.compare import Tolerance
from epforge.verify.own_model import Outputs, prepare, run_named
from epforge.verify.result import Divergence
from epforge.verify.trial import REPRODUCER, Trial, search_options

#: A window of nodes has all its results in memory at once. One node may have more bytes.
_WINDOW_NODES, _WINDOW_BYTES = 128, 2**25


def locate(plugin: Plugin, folder: Path, trial: Trial, index: int, out: Path) -> Divergence | None:
    sets, tolerance = prepare(plugin, trial)
    announce("looking for the first wrong node")
    offered = offer(plugin, trial.subject, folder)
    try:
        search = _Search(plugin, offered, search_options(trial), tolerance, sets[index].feeds)
        count, wrong = search.by_every_value() or search.by_halving() or (0, {})
        if not wrong:
            return None
        nodes = search.reproduce(count, list(wrong), out)
    except (EpforgeError, OSError):
        raise
    except Exception as error:  # ORT's exceptions have no base class of their own.
        raise CheckError(ort_message(error)) from error
    node = search.nodes[count - 1]
    name, problem = next(iter(wrong.items()))
    return Divergence(node_name(node), node.op_type, f"{name!r} {problem}", nodes)


class _Search:
    """Each search gives the length of the shortest wrong start of the graph, and what is wrong."""

    def __init__(
        self,
        plugin: Plugin,
        offered: Offered,
        options: Mapping[str, str],
        tolerance: Tolerance,
        feeds: Mapping[str, Any],
    ) -> None:
        self.nodes = list(offered.model.graph.node)
        self._plugin, self._offered, self._options = plugin, offered, options
        self._tolerance, self._feeds = tolerance, feeds
        self._types = _measured_types(offered, feeds)
        # An output that nothing reads must stay so: asking for it can get its node refused.
        self._last_read = last_reads(self.nodes)
        self._last_read |= {value.name: len(self.nodes) for value in offered.model.graph.output}

    def by_every_value(self) -> tuple[int, dict[str, str]] | None:
        """Each side goes on from its own values, so errors add up as they do in a whole run."""
        actual, expected = dict(self._feeds), dict(self._feeds)
        for start, end in self._windows():
            window = self.nodes[start:end]
            if names := [name for name in writes(window) if name in self._last_read]:
                expected |= self._on_cpu(window, expected, names)
                actual |= self._on_provider(window, actual, names)
            wrong = self._problems(actual, expected, names)
            for count, node in enumerate(window, start + 1):
                if own := {name: wrong[name] for name in node.output if name in wrong}:
                    return count, own
            for name in [name for name in actual if self._last_read.get(name, -1) < end]:
                del actual[name], expected[name]
        return None

    def _windows(self) -> Iterator[tuple[int, int]]:
        start = total = 0
        for place, node in enumerate(self.nodes):
            size = sum(tensors.bytes_of(self._types.get(name)) or 0 for name in node.output)
            if place > start and (place - start == _WINDOW_NODES or total + size > _WINDOW_BYTES):
                yield start, place
                start, total = place, 0
            total += size
        yield start, len(self.nodes)

    def by_halving(self) -> tuple[int, dict[str, str]] | None:
        """Asking for every value hides the faults of fusion and of the reuse of memory."""

        def wrong_after(count: int) -> dict[str, str]:
            nodes = self.nodes[:count]
            live = [name for name in writes(nodes) if self._last_read.get(name, -1) >= count]
            return self._wrong(nodes, self._feeds, live)

        if not wrong_after(len(self.nodes)):
            return None
        count = bisect_left(range(len(self.nodes)), True, key=lambda n: bool(wrong_after(n)))
        wrong = wrong_after(count)
        return (count, wrong) if wrong else None

    def reproduce(self, count: int, outputs: list[str], out: Path) -> int:
        """Write the node with as few others as it takes to go wrong. Returns how many in all."""
        start = self.nodes[:count]
        nearest = _nearest_first(start, outputs)
        size = 1
        while True:
            whole = size >= 2 * len(nearest)
            nodes = start if whole else [start[place] for place in sorted(nearest[:size])]
            feeds = self._inputs_of(nodes, start)
            is_usable = all(isinstance(value, np.ndarray) for value in feeds.values())
            own = [name for name in writes(nodes) if name in outputs]
            if whole or (is_usable and self._wrong(nodes, feeds, own)):
                self._write(nodes, feeds, own, out)
                return len(nodes)
            size *= 2

    def _inputs_of(self, nodes: Sequence[NodeProto], start: Sequence[NodeProto]) -> Outputs:
        """What the CPU computes for them."""
        made = set(writes(start))
        names = [name for name in needs(nodes) if name in made]
        values = {**self._feeds, **(self._on_cpu(start, self._feeds, names) if names else {})}
        return _used(nodes, values)

    def _model(
        self, nodes: Sequence[NodeProto], feeds: Outputs, outputs: list[ValueInfoProto]
    ) -> ModelProto:
        inputs = [
            _describe(name, value)
            if isinstance(value, np.ndarray)
            else ValueInfoProto(name=name, type=self._types[name])
            for name, value in feeds.items()
        ]
        weights = self._offered.scopes[0].weights
        return extract(self._offered.model, nodes, inputs, outputs, weights)

    def _save(self, nodes: Sequence[NodeProto], feeds: Outputs, names: list[str]) -> Path:
        return save_scratch(self._model(nodes, feeds, untyped(names)), self._offered.folder)

    def _on_cpu(
        self, nodes: Sequence[NodeProto], feeds: Mapping[str, Any], names: list[str]
    ) -> Outputs:
        feeds = _used(nodes, feeds)
        return run_named(open_on_cpu(self._save(nodes, feeds, names)), feeds)

    def _on_provider(
        self, nodes: Sequence[NodeProto], feeds: Mapping[str, Any], names: list[str]
    ) -> Outputs:
        feeds = _used(nodes, feeds)
        path = self._save(nodes, feeds, names)
        session = self._plugin.open(path, options=self._options, optimize=False, allow_cpu=True)
        return run_named(session, feeds)

    def _wrong(
        self, nodes: Sequence[NodeProto], feeds: Mapping[str, Any], names: list[str]
    ) -> dict[str, str]:
        if not names:
            return {}
        expected = self._on_cpu(nodes, feeds, names)
        return self._problems(self._on_provider(nodes, feeds, names), expected, names)

    def _problems(self, actual: Outputs, expected: Outputs, names: list[str]) -> dict[str, str]:
        problems = {n: self._tolerance.compare(actual[n], expected[n]).problem for n in names}
        return {name: problem for name, problem in problems.items() if problem}

    def _write(
        self, nodes: Sequence[NodeProto], feeds: Outputs, names: list[str], out: Path
    ) -> None:
        expected = self._on_cpu(nodes, feeds, names)
        model = self._model(nodes, feeds, [_describe(*each) for each in expected.items()])
        save_standalone(model, self._offered.folder, out / REPRODUCER)
        for kind, arrays in (("input", feeds), ("output", expected)):
            for place, (name, array) in enumerate(arrays.items()):
                onnx.save_tensor(numpy_helper.from_array(array, name), out / f"{kind}_{place}.pb")


def _measured_types(offered: Offered, feeds: Mapping[str, Any]) -> tensors.Types:
    """Of the values in the model's own graph, with their shapes for these inputs."""
    model, main = offered.model, offered.scopes[0]
    shapes = {name: each.shape for name, each in feeds.items() if isinstance(each, np.ndarray)}
    types = tensors.infer(model, shapes)[0]
    tensors.complete_types(model, main, offered.folder, types)
    if failure := measure_shapes(model, offered.folder, {main: types}, dict(feeds)):
        raise failure
    return types


def _used(nodes: Sequence[NodeProto], values: Mapping[str, Any]) -> Outputs:
    return {name: values[name] for name in needs(nodes) if name in values}


def _describe(name: str, array: Any) -> ValueInfoProto:
    element_type = helper.np_dtype_to_tensor_dtype(array.dtype)
    return helper.make_tensor_value_info(name, element_type, array.shape)


def _nearest_first(nodes: Sequence[NodeProto], outputs: Sequence[str]) -> list[int]:
    """The places of the last node, of those that make `outputs`, and of all that lead to them."""
    makers = {name: place for place, node in enumerate(nodes) for name in node.output}
    places = list(dict.fromkeys([len(nodes) - 1, *(makers[name] for name in outputs)]))
    seen = set(places)
    for place in places:
        for name in reads(nodes[place]):
            if name in makers and makers[name] not in seen:
                seen.add(makers[name])
                places.append(makers[name])
    return places
