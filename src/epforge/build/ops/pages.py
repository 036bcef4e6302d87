"""Markdown pages of operators and types, with tables in the format that ORT publishes."""

import re
from collections import defaultdict
from collections.abc import Mapping
from itertools import groupby
from pathlib import Path
from typing import Any

from epforge.base.errors import CheckError
from epforge.build.ops.config import CUSTOM, DEFAULT_DOMAIN, Config, Operator
from epforge.runtime.libraries import build_info

_TITLE = "# Operators and types"
# An underscore inside a word has no meaning.
_MARKUP = re.compile(r"[\\`*|<>&\[\]~$]|(?<![^\W_])_|_(?![^\W_])")


def config_page(config: Config) -> str:
    lines = [_TITLE, "", "## Supported data input types", ""]
    if config.allowed_types is not None:
        lines += [f"- {_text(name)}" for name in sorted(config.allowed_types)]
        lines += ["", "Shapes and indices can always be int32 or int64, and conditions bool."]
    elif config.limits:
        lines += ["Any type is allowed, except at these places:", "", *_limit_table(config)]
    else:
        lines.append("Any type is allowed.")
    lines += ["", "## Supported operators", ""]
    if config.opsets:
        lines += _operator_table(config.opsets)
    else:
        lines.append("Every operator is kept." if config.keeps_all else "No operator is kept.")
    return "\n".join(lines) + "\n"


def libraries_page(libraries: Mapping[str, Path]) -> str:
    lines = [
        _TITLE,
        "",
        "`epforge ops docs --providers` writes this page from the built libraries.",
        "",
        "Each opset in a table stands for one form of the operator, which lasts until ONNX next",
        "changes it. The types are those of its main operand. A provider may still refuse a node",
        "for its attributes, its rank or the device: `epforge explain` tells for a given model.",
    ]
    for name, library in sorted(libraries.items()):
        lines += ["", *_library_section(name, _build_info(library))]
    return "\n".join(lines) + "\n"


def _build_info(library: Path) -> dict[str, Any]:
    try:
        info = build_info(library)
    except (OSError, AttributeError) as error:
        raise CheckError(f"Cannot ask {library} for its operators: {error}") from None
    if "opsets" not in info:
        raise CheckError(f"{library} does not list its opsets.", "Run `epforge build` again.")
    return info


def _library_section(name: str, info: Mapping[str, Any]) -> list[str]:
    # Slow, and a configuration's page does not need it.
    from epforge.build.ops.versions import form_in, is_of_ort

    opsets: dict[Operator, set[int]] = {}
    for operator, listed in info["opsets"].items():
        prefix, _, bare = operator.rpartition(":")
        key = prefix or DEFAULT_DOMAIN, bare
        forms = groupby(listed, lambda opset, operator=operator: form_in(operator, opset))  # type: ignore[misc]
        if firsts := {next(same) for form, same in forms if form or is_of_ort(*key)}:
            opsets[key] = firsts
    by_types = defaultdict(list)
    for operator, types in sorted(info["operators"].items()):
        by_types[", ".join(types)].append(operator)
    newest = max((max(listed) for listed in info["opsets"].values()), default=0)
    reduced = " This is a reduced build." if info["reduced"] else ""
    return [
        f"## {_text(name)}",
        "",
        f"`{info['provider_name']}` has {len(opsets)} operators, up to opset {newest}.{reduced}",
        "",
        "|Types|Operators|",
        "|-----|---------|",
        *(f"|{types}|{', '.join(names)}|" for types, names in sorted(by_types.items())),
        "",
        *_operator_table(opsets),
    ]


def _operator_table(opsets: Mapping[Operator, set[int]]) -> list[str]:
    lines = ["|Operator|Opsets|", "|--------|------|"]
    for domain, operators in groupby(sorted(opsets), lambda operator: operator[0]):
        lines.append(f"|**{_text(domain)}**||")
        for operator in operators:
            lines.append(f"|{_name(operator)}|{', '.join(map(str, sorted(opsets[operator])))}|")
        lines.append("|||")
    return lines


def _limit_table(config: Config) -> list[str]:
    lines = ["|Operator|Place|Types|", "|--------|-----|-----|"]
    for operator, limits in sorted(config.limits.items()):
        for place, types in sorted(limits.items()):
            where = "combinations" if place == CUSTOM else f"{place[0][:-1]} {place[1]}"
            listed = ", ".join(sorted(types)).replace('"', "")
            lines.append(f"|{_name(operator)}|{where}|{_text(listed)}|")
    return lines


def _name(operator: Operator) -> str:
    return _text(":".join(operator))


def _text(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", " ".join(text.split()))
