"""What a configuration holds, how two are united, and how one is written."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

DEFAULT_DOMAIN = "ai.onnx"
ALLOWED_TYPES = "!globally_allowed_types"
ALL_OPERATORS = "!no_ops_specified_means_all_ops_are_required"

#: ORT's C++ names, by ONNX's numbers.
TYPE_NAMES = {
    1: "float",
    2: "uint8_t",
    3: "int8_t",
    4: "uint16_t",
    5: "int16_t",
    6: "int32_t",
    7: "int64_t",
    8: "std::string",
    9: "bool",
    10: "MLFloat16",
    11: "double",
    12: "uint32_t",
    13: "uint64_t",
    16: "BFloat16",
    17: "Float8E4M3FN",
    18: "Float8E4M3FNUZ",
    19: "Float8E5M2",
    20: "Float8E5M2FNUZ",
    21: "UInt4x2",
    22: "Int4x2",
}
#: Shapes, indices and conditions need these, whatever the globally allowed types are.
ALWAYS_ALLOWED = frozenset({"bool", "int32_t", "int64_t"})

#: Its domain and its name.
Operator = tuple[str, str]
#: "inputs" or "outputs" and an index, or `CUSTOM`.
Place = tuple[str, int]
CUSTOM: Place = ("custom", 0)
#: The types at each place that has a limit. At `CUSTOM` each is a combination, as JSON.
Limits = dict[Place, frozenset[str]]


@dataclass
class Config:
    opsets: dict[Operator, set[int]] = field(default_factory=dict)
    #: They hold for all of an operator's opsets.
    limits: dict[Operator, Limits] = field(default_factory=dict)
    allowed_types: frozenset[str] | None = None
    keeps_all: bool = False

    def has(self, operator: Operator) -> bool:
        return self.keeps_all or operator in self.opsets

    def without_types(self) -> "Config":
        return Config(self.opsets, keeps_all=self.keeps_all)


def unite(configs: Sequence[Config]) -> Config:
    """A build with the result runs whatever a build with one of `configs` does."""
    configs = [each for each in configs if each.opsets or each.keeps_all] or configs
    result = Config(keeps_all=any(each.keeps_all for each in configs))
    for config in configs if not result.keeps_all else ():
        for operator, opsets in config.opsets.items():
            result.opsets.setdefault(operator, set()).update(opsets)
    if all(each.allowed_types is not None for each in configs):
        result.allowed_types = frozenset().union(*(each.allowed_types or () for each in configs))
        return result
    for operator in result.opsets:
        if limits := _united_limits(operator, [each for each in configs if each.has(operator)]):
            result.limits[operator] = limits
    return result


def _united_limits(operator: Operator, configs: Sequence[Config]) -> Limits:
    """A place that one of them does not limit has no limit."""
    united: Limits = {}
    for place in {place for each in configs for place in each.limits.get(operator, ())}:
        parts = [_types_at(each, operator, place) for each in configs]
        if None not in parts:
            united[place] = frozenset().union(*(part or () for part in parts))
    return united


def _types_at(config: Config, operator: Operator, place: Place) -> frozenset[str] | None:
    if config.allowed_types is not None and place != CUSTOM:
        return config.allowed_types | ALWAYS_ALLOWED
    return config.limits.get(operator, {}).get(place)


def format_config(config: Config, comment: str) -> str:
    """A line for each opset, with all of an operator's types, as ORT's parser keeps the last."""
    lines = [f"# {comment}"]
    if config.keeps_all:
        lines.append(ALL_OPERATORS)
    if config.allowed_types is not None:
        lines.append(f"{ALLOWED_TYPES};{','.join(sorted(config.allowed_types))}")
    entries = defaultdict(list)
    for (domain, name), opsets in sorted(config.opsets.items()):
        for opset in opsets:
            entries[domain, opset].append(name + _json(config.limits.get((domain, name), {})))
    lines += [f"{key[0]};{key[1]};{','.join(names)}" for key, names in sorted(entries.items())]
    return "\n".join(lines) + "\n"


def _json(limits: Limits) -> str:
    sides: dict[str, dict[str, list[str]]] = defaultdict(dict)
    custom = {}
    for place, types in sorted(limits.items()):
        if place == CUSTOM:
            custom[CUSTOM[0]] = [json.loads(each) for each in sorted(types)]
        else:
            sides[place[0]][str(place[1])] = sorted(types)
    return json.dumps({**sides, **custom}) if limits else ""
