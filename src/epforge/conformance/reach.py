"""How much of a whole model a provider must take, given the operators that it says it has."""

from collections.abc import Collection
from contextlib import suppress
from typing import Any

from onnx import TensorProto

from epforge.conformance.case import Case
from epforge.smoke.plugin import Plugin, Session


def operators_of(plugin: Plugin, *, in_float16: bool = False) -> Collection[str]:
    return [
        name.rpartition(":")[2]
        for name, types in _build_info(plugin).get("operators", {}).items()
        if not in_float16 or "float16" in types or "float" not in types
    ]


def is_reduced(plugin: Plugin) -> bool:
    return bool(_build_info(plugin).get("reduced"))


def _build_info(plugin: Plugin) -> dict[str, Any]:
    with suppress(AttributeError):  # A provider need not be built on the core.
        return plugin.build_info()
    return {}


def open_whole(plugin: Plugin, case: Case, *, within_reach: bool) -> Session:
    """With `within_reach`, a young or a reduced provider may leave nodes to the CPU."""
    if within_reach:
        # Unoptimised, because ORT 1.32 crashes in fusing some float16 nodes that are left to it.
        session = plugin.open(case.model, optimize=False, allow_cpu=True)
        types = {value.type.tensor_type.elem_type for value in case.model.graph.input}
        types |= {tensor.data_type for tensor in case.model.graph.initializer}
        own = set(operators_of(plugin, in_float16=TensorProto.FLOAT16 in types))
        left = session.placement.cpu_nodes
        if left and (is_reduced(plugin) or not own.issuperset(left)):
            return session
    return plugin.open(case.model, optimize=case.optimize)
