"""Turns a configuration into the C++ that stands in for providers/common/reduced/everything.inc."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from epforge.base.text import did_you_mean
from epforge.build.ops.config import (
    ALWAYS_ALLOWED,
    CUSTOM,
    DEFAULT_DOMAIN,
    TYPE_NAMES,
    Config,
    Operator,
    format_config,
)
from epforge.build.ops.parser import read_config

#: Below the sources' root.
DEFAULT_FILE = "providers/common/reduced/everything.inc"

_BITS = 64
#: Shape arithmetic uses these, so ORT keeps their int32 and int64 forms whatever is listed.
_ON_SHAPES = {"Add", "Concat", "Div", "Equal", "Greater", "Less", "Mul", "Neg", "Sub"}


@dataclass(frozen=True)
class Reduction:
    source: str
    #: The configuration, in a form that depends only on its meaning.
    config: str
    warnings: tuple[str, ...]


def read_reduction(path: Path, *, with_types: bool = True) -> Reduction:
    config = read_config(path)
    if not with_types:
        config = config.without_types()
    return Reduction(
        _source(config),
        format_config(config, "The operators and types of this build."),
        tuple(f"{path}: {warning}" for warning in _warnings(config)),
    )


def _known_operators(config: Config) -> list[Operator]:
    """Only ONNX's names and ORT's reach the C++, since providers implement no others."""
    from epforge.build.ops.versions import changes, is_of_ort  # Slow, so only for a reduced build.

    return [
        (domain, name)
        for domain, name in sorted(config.opsets)
        if is_of_ort(domain, name) or (domain == DEFAULT_DOMAIN and name in changes())
    ]


def _warnings(config: Config) -> list[str]:
    from epforge.build.ops.versions import changes

    known = set(_known_operators(config))
    warnings = [
        f"ONNX has no operator {name}. {did_you_mean(name, changes())}".strip()
        for domain, name in sorted(config.opsets)
        if domain == DEFAULT_DOMAIN and (domain, name) not in known
    ]
    if not config.keeps_all and not known:
        warnings.append(
            f"It lists no operator of {DEFAULT_DOMAIN} or of ORT, so the build will run no node."
        )
    return warnings


def _source(config: Config) -> str:
    from epforge.build.ops.versions import form_in

    operators, limits = [], []
    for domain, bare in _known_operators(config):
        name = bare if domain == DEFAULT_DOMAIN else f"{domain}:{bare}"
        forms = {form_in(name, opset) for opset in config.opsets[domain, bare]}
        opsets = (opset for opset in range(1, _BITS) if form_in(name, opset) in forms)
        operators.append(f'{{"{name}", {_mask(opsets)}}}')
        for place, types in sorted(config.limits.get((domain, bare), {}).items()):
            if place != CUSTOM:
                kept = types | {"int32_t", "int64_t"} if name in _ON_SHAPES else types
                of_output = _flag(place[0] == "outputs")
                limits.append(f'{{"{name}", {of_output}, {place[1]}, {_types(kept)}}}')
    allowed = config.allowed_types
    kept_types = "~uint64_t{0}" if allowed is None else _types(allowed | ALWAYS_ALLOWED)
    return (
        "// Generated from an operator configuration, by epforge's --ops-config.\n\n"
        "inline constexpr bool kIsReduced = true;\n"
        f"inline constexpr bool kKeepsAllOperators = {_flag(config.keeps_all)};\n"
        f"inline constexpr uint64_t kKeptTypes = {kept_types};\n"
        f"{_array('KeptOperator', 'kKeptOperators', operators)}"
        f"{_array('TypeLimit', 'kTypeLimits', limits)}"
    )


def _flag(value: bool) -> str:
    return str(value).lower()


def _mask(numbers: Iterable[int]) -> str:
    return f"{sum(1 << number for number in numbers):#x}u"


def _types(names: frozenset[str]) -> str:
    return _mask(number for number, name in TYPE_NAMES.items() if name in names)


def _array(kind: str, name: str, items: list[str]) -> str:
    body = "{\n" + "".join(f"    {item},\n" for item in items) + "}" if items else ""
    return f"inline constexpr std::array<{kind}, {len(items)}> {name}{{{body}}};\n"
