"""The opsets in which an ONNX operator has one and the same form."""

import functools
from collections import defaultdict

import onnx

from epforge.build.ops.config import DEFAULT_DOMAIN


@functools.cache
def changes() -> dict[str, list[int]]:
    """For each operator of the default domain, the opsets that gave it a new form."""
    found = defaultdict(list)
    for schema in onnx.defs.get_all_schemas_with_history():
        if not schema.domain:
            found[schema.name].append(schema.since_version)
    return {name: sorted(versions) for name, versions in found.items()}


def is_of_ort(domain: str, name: str) -> bool:
    """Whether ORT itself defines it. Such an operator has one form in every opset."""
    return domain == "com.microsoft" or (domain, name) == (
        DEFAULT_DOMAIN,
        "SimplifiedLayerNormalization",
    )


def form_in(name: str, opset: int) -> int:
    """The opset that introduced this form. It is 0 before ONNX's first, where ORT may have one."""
    return max((each for each in changes().get(name, ()) if each <= opset), default=0)
