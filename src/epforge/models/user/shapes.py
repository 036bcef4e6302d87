"""The shapes of a model's inputs: from the model, from hints, or else assumed."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

import onnx
from onnx import ValueInfoProto

from epforge.base.errors import UsageError
from epforge.base.text import suggest
from epforge.models.decoder_layout import find_layout
from epforge.models.user.decoding import Decoder, find_decoder
from epforge.models.user.subject import Hints
from epforge.models.user.uses import Uses

_ASSUMED_BATCH, _ASSUMED_LENGTH, _ASSUMED_PIXELS = 1, 16, 64
_MAX_ELEMENTS = 2**31
#: Some exporters give these names to every free dimension, so they relate nothing.
_NO_NAMES = {"?", "-1", "None"}

#: A size, a name, or an input and an axis for a free dimension without a name.
_Dim = int | str | tuple[str, int]


@dataclass(frozen=True)
class InputShape:
    shape: tuple[int, ...]
    #: Whether a size in it comes from neither the model nor a hint.
    assumed: bool


def required_inputs(model: onnx.ModelProto) -> list[ValueInfoProto]:
    defaults = {tensor.name for tensor in model.graph.initializer}
    return [value for value in model.graph.input if value.name not in defaults]


def declared_shape(value: ValueInfoProto) -> list[int | str] | None:
    """A free dimension is its name, which may be empty."""
    if not value.type.tensor_type.HasField("shape"):
        return None
    dims = [
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else dim.dim_param
        for dim in value.type.tensor_type.shape.dim
    ]
    return ["" if dim in _NO_NAMES else dim for dim in dims]


def check_fit(subject: str, shape: tuple[int, ...], declared: list[int | str] | None) -> None:
    if declared is None:
        return
    fits = (isinstance(dim, str) or dim == size for dim, size in zip(declared, shape, strict=True))
    if len(shape) != len(declared) or not all(fits):
        wanted = ", ".join("?" if dim == "" else str(dim) for dim in declared)
        raise UsageError(f"{subject} the shape {list(shape)}, but the model takes [{wanted}].")


def input_shapes(model: onnx.ModelProto, hints: Hints) -> dict[str, InputShape]:
    """For each tensor input whose rank the model or a hint gives, at the upper end of a range."""
    if hints.least:
        input_shapes(model, hints.least)
    declared = {value.name: declared_shape(value) for value in required_inputs(model)}
    sizes = _Sizes(declared, hints)
    uses = Uses(model)
    for name, dims in sizes.dims.items():
        if len(dims) > 2 and (channels := uses.channels(name)):
            sizes.settle(dims[1], channels)
        # A recurrent state is [layers, batch, width].
        if len(dims) == 3 and isinstance(dims[0], int) and name.lower().endswith("state"):
            sizes.settle(dims[1], _ASSUMED_BATCH, assumed=True)
    if decoder := find_decoder(sizes.dims):
        _settle_step(model, decoder, sizes, hints.length or _ASSUMED_LENGTH)
    for dims in sizes.dims.values():
        usual = hints.length or (_ASSUMED_PIXELS if len(dims) > 3 else _ASSUMED_LENGTH)
        for axis, dim in enumerate(dims):
            sizes.settle(dim, usual if axis else _ASSUMED_BATCH, assumed=True)

    shapes = {name: tuple(sizes.of(dim) or 0 for dim in dims) for name, dims in sizes.dims.items()}
    for name, shape in shapes.items():
        if math.prod(filter(None, shape)) > _MAX_ELEMENTS:
            raise UsageError(
                f"The input {name!r} would have more than {_MAX_ELEMENTS:,} elements.",
                "Check --shape and --dim.",
            )
    return {
        name: InputShape(shape, not sizes.assumed.isdisjoint(sizes.dims[name]))
        for name, shape in shapes.items()
    }


class _Sizes:
    """The dimensions of the inputs, and the sizes that they have got so far."""

    def __init__(self, declared: Mapping[str, list[int | str] | None], hints: Hints) -> None:
        _check_names(declared, hints)
        self.dims: dict[str, list[_Dim]] = {}
        self.assumed: set[_Dim] = set()
        self.known: dict[_Dim, int] = dict(hints.dims.items())
        for name, dims in declared.items():
            if dims is not None:
                self.dims[name] = [(name, n) if dim == "" else dim for n, dim in enumerate(dims)]
            elif name in hints.shapes:
                self.dims[name] = list(hints.shapes[name])
        for name, shape in hints.shapes.items():
            check_fit(f"--shape gives {name!r}", shape, declared[name])
            for dim, size in zip(self.dims[name], shape, strict=True):
                if (earlier := self.settle(dim, size)) != size:
                    raise UsageError(
                        f"The hints make the dimension {dim!r} both {earlier} and {size}.",
                        "Give it one size.",
                    )

    def of(self, dim: _Dim) -> int | None:
        return dim if isinstance(dim, int) else self.known.get(dim)

    def settle(self, dim: _Dim, size: int, *, assumed: bool = False) -> int:
        """Give `dim` that size unless it has one, and return the one that it then has."""
        if (earlier := self.of(dim)) is not None:
            return earlier
        self.known[dim] = size
        self.assumed |= {dim} if assumed else set()
        return size


def _check_names(declared: Mapping[str, list[int | str] | None], hints: Hints) -> None:
    symbols = [d for shape in declared.values() for d in shape or () if d and isinstance(d, str)]
    for name in hints.dims.keys() - symbols:
        known = list(dict.fromkeys(symbols))
        raise UsageError(
            f"--dim names {name!r}, but no input of the model has that dimension.",
            suggest(name, known, "dimensions") if known else "None has a name: use --shape.",
        )
    for name in hints.shapes.keys() - declared.keys():
        raise UsageError(
            f"--shape names {name!r}, but the model has no such input.",
            suggest(name, declared, "inputs"),
        )


def _settle_step(model: onnx.ModelProto, decoder: Decoder, sizes: _Sizes, usual: int) -> None:
    """Without hints, the step is one token, since many decoders take no more behind a cache."""
    new_dim, cached_dim = sizes.dims[decoder.tokens][1], sizes.dims[decoder.caches[0]][-2]
    total = None
    if decoder.mask:
        mask = sizes.dims[decoder.mask]
        if not isinstance(mask[-1], int) and mask[-1] in (new_dim, cached_dim):
            mask[-1] = decoder.mask, len(mask) - 1  # The exporter has misnamed it.
        total = sizes.of(mask[-1])

    cached = sizes.of(cached_dim)
    if total is not None and cached is not None and total > cached:
        sizes.settle(new_dim, total - cached)
    new = sizes.settle(new_dim, 1, assumed=True)
    is_assumed = total is None or new_dim in sizes.assumed
    cached = usual if total is None else max(total - new, 0)
    cached = sizes.settle(cached_dim, cached, assumed=is_assumed)
    for name in decoder.caches:
        sizes.settle(sizes.dims[name][-2], cached, assumed=cached_dim in sizes.assumed)
    is_assumed = not sizes.assumed.isdisjoint([new_dim, cached_dim])
    if decoder.mask:
        sizes.settle(sizes.dims[decoder.mask][-1], cached + new, assumed=is_assumed)
    for name in sizes.dims.keys() & {"position_ids", "cache_position"}:
        for dim in sizes.dims[name][-1:]:
            sizes.settle(dim, new, assumed=new_dim in sizes.assumed)

    with suppress(UsageError):  # A hint may say what the model does not.
        for cache in layout.caches if (layout := find_layout(model)) else ():
            sizes.settle(sizes.dims[cache.past][-1], cache.head_size)
