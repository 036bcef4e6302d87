"""Finds the operators and types that models need."""

import json
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import onnx
import onnx.inliner
from onnx import ModelProto, NodeProto, TypeProto

from epforge.base.errors import EpforgeError, UsageError
from epforge.build.ops.config import (
    CUSTOM,
    DEFAULT_DOMAIN,
    TYPE_NAMES,
    Config,
    Limits,
    Place,
    unite,
)
from epforge.build.ops.parser import NAME
from epforge.models.user import tensors
from epforge.models.user.file import TooNewError, load_model
from epforge.models.user.graphs import all_nodes, scopes, stored_tensors
from epforge.models.user.offered import optimized_model
from epforge.models.user.subject import Subject

#: Shape inference reads no larger constant.
_MAX_KEPT_BYTES = 4096


def find_models(paths: Sequence[Path]) -> list[Path]:
    models = []
    for path in paths:
        inside = [each for each in path.rglob("*") if each.suffix.lower() == ".onnx"]
        if path.is_dir() and not inside:
            raise UsageError(f"The folder {path} has no .onnx file.")
        models += sorted(each for each in inside if not each.is_dir()) if inside else [path]
    return list(dict.fromkeys(models))


def collect(path: Path, *, with_types: bool, warn: Callable[[str], None]) -> Config:
    """Of the model as it is written and as ORT optimises it, since a session may run either."""
    written = load_model(path)
    parts = []
    known: tensors.Types = tensors.Types()
    with tempfile.TemporaryDirectory(prefix="epforge-") as folder:
        try:
            optimized = optimized_model(Subject(path), Path(folder), None)
        except TooNewError:
            raise
        except EpforgeError as error:
            effect = "So operators that its optimiser would add may be missing."
            warn(f"{error.message.removesuffix('.')}. {effect} {error.hint}".strip())
        else:
            types = tensors.infer(optimized) if with_types else None
            if types:
                with suppress(Exception):  # A type that stays unknown is only not limited.
                    known = types[0]
                    tensors.complete_types(optimized, scopes(optimized)[0], Path(folder), known)
            parts.append(_of_model(path, optimized, types))

    _drop_weights(written)
    local = {(function.domain, function.name) for function in written.functions}
    for function in written.functions if not with_types else ():
        parts.append(_of_nodes(path, function.node, function.opset_import, local))
    if with_types and written.functions:
        try:
            written = onnx.inliner.inline_local_functions(written)
        except (onnx.checker.ValidationError, RuntimeError):
            parts += [_of_nodes(path, f.node, f.opset_import, local) for f in written.functions]
    types = tensors.infer(written) if with_types else None
    for each in types or ():
        each.maps += known.maps
    parts.append(_of_model(path, written, types))
    return unite(parts)


def _drop_weights(model: ModelProto) -> None:
    """Inference and inlining would copy them, and need only their types."""
    for tensor in stored_tensors(model):
        if tensor.ByteSize() > _MAX_KEPT_BYTES:
            kept = onnx.TensorProto(name=tensor.name, data_type=tensor.data_type, dims=tensor.dims)
            kept.data_location = onnx.TensorProto.EXTERNAL
            tensor.CopyFrom(kept)


def _of_model(path: Path, model: ModelProto, types: list[tensors.Types] | None) -> Config:
    local = {(function.domain, function.name) for function in model.functions}
    if types is None:
        return _of_nodes(path, model.graph.node, model.opset_import, local)
    config = Config()
    for scope, own in zip(scopes(model), types, strict=True):
        for node in scope.graph.node:
            if operator := _add(path, config, node, model.opset_import, local):
                limits = _limits(node, own)
                earlier = config.limits.get(operator)
                config.limits[operator] = limits if earlier is None else _joined(earlier, limits)
    return config


def _of_nodes(
    path: Path,
    nodes: Sequence[NodeProto],
    imports: Sequence[onnx.OperatorSetIdProto],
    local: set[tuple[str, str]],
) -> Config:
    config = Config()
    for node in all_nodes(nodes):
        _add(path, config, node, imports, local)
    return config


def _add(
    path: Path,
    config: Config,
    node: NodeProto,
    imports: Sequence[onnx.OperatorSetIdProto],
    local: set[tuple[str, str]],
) -> tuple[str, str] | None:
    """ORT turns a Constant into a weight and a function into its nodes, so neither is listed."""
    operator = domain, name = node.domain or DEFAULT_DOMAIN, node.op_type
    if (node.domain, name) in local or operator == (DEFAULT_DOMAIN, "Constant"):
        return None
    if not (NAME.fullmatch(domain) and NAME.fullmatch(name)) or domain.startswith("!"):
        raise UsageError(
            f"The model {path} has the operator {name!r} of the domain {domain!r}, and a "
            "configuration cannot hold such a name."
        )
    opsets = {each.version for each in imports if (each.domain or DEFAULT_DOMAIN) == domain}
    if min(opsets, default=0) < 1:
        raise UsageError(f"The model {path} uses the domain {domain}, but gives no opset for it.")
    config.opsets.setdefault(operator, set()).update(opsets)
    return operator


def _joined(first: Limits, second: Limits) -> Limits:
    """A place that only one of two nodes has, such as an optional input, gets no limit."""
    return {place: first[place] | second[place] for place in first.keys() & second.keys()}


def _limits(node: NodeProto, types: Mapping[str, TypeProto]) -> Limits:
    def name_of(value: str) -> str | None:
        return TYPE_NAMES.get(types[value].tensor_type.elem_type) if value in types else None

    if (node.domain, node.op_type, len(node.input)) == ("", "OneHot", 3):
        # ORT's own form for it: the indices, the values and the depth.
        combination = [name_of(node.input[index]) for index in (0, 2, 1)]
        return {} if None in combination else {CUSTOM: frozenset([json.dumps(combination)])}
    named = ((place, name_of(value)) for place, value in _typed_places(node))
    return {place: frozenset([name]) for place, name in named if name}


def _typed_places(node: NodeProto) -> Iterator[tuple[Place, str]]:
    """On each side, the first place of each of the operator's type parameters."""
    domain = "" if node.domain == DEFAULT_DOMAIN else node.domain
    has_schema = onnx.defs.has(node.op_type, domain)
    schema = onnx.defs.get_schema(node.op_type, domain) if has_schema else None
    for side, values in (("inputs", node.input), ("outputs", node.output)):
        formals = [each.type_str for each in getattr(schema, side)] if schema else None
        for index, value in enumerate(values):
            if formals is None or (index < len(formals) and formals[index] not in formals[:index]):
                yield (side, index), value
