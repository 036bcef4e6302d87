"""The record of how many cases a provider accepts, so that refusing more cannot go unnoticed."""

import json
from collections.abc import Mapping
from pathlib import Path

from epforge.base.errors import CheckError, UsageError
from epforge.base.replacement import write_text
from epforge.conformance.suite import group_of

#: Its name in a provider's directory.
FILE_NAME = "conformance.json"

_SCHEMA = 1
_RECORD = "epforge conformance --record"

Counts = Mapping[str, int]


def check_accepted(path: Path, chip: str, group: str, accepted: Counts) -> None:
    """Raise if an operator of `group` is accepted less often than recorded.

    A chip without counts of its own must reach the lowest of any recorded chip.
    """
    chips = _read(path)
    if not chips:
        raise CheckError(f"{path} has no accepted counts.", f"Record them: {_RECORD}")
    tables = [chips[chip]] if chip in chips else list(chips.values())
    drops = []
    for operator in tables[0]:
        floor = min(table.get(operator, 0) for table in tables)
        if group_of(operator) == group and accepted.get(operator, 0) < floor:
            drops.append(f"{operator} from {floor} to {accepted.get(operator, 0)}")
    if drops:
        raise CheckError(
            f"The accepted count on {chip} fell: {', '.join(drops)}.",
            f"If that is intended, or onnx has changed its cases: {_RECORD}",
        )


def record_accepted(path: Path, chip: str, group: str, accepted: Counts) -> None:
    """Replace the counts of `group` on `chip`."""
    chips = _read(path)
    table = {op: count for op, count in chips.get(chip, {}).items() if group_of(op) != group}
    chips[chip] = table | {operator: count for operator, count in accepted.items() if count}
    text = json.dumps({"schema": _SCHEMA, "accepted": chips}, indent=2, sort_keys=True)
    write_text(path, text + "\n")


def _read(path: Path) -> dict[str, Counts]:
    if not path.exists():
        return {}
    try:
        record = json.loads(path.read_text(encoding="utf-8-sig"))
        if record["schema"] != _SCHEMA:
            raise ValueError(f"its schema is {record['schema']}, not {_SCHEMA}")
        return {chip: dict(table) for chip, table in record["accepted"].items()}
    except (ValueError, KeyError, TypeError) as error:
        raise UsageError(f"Cannot read {path}: {error}.", f"Delete it, then: {_RECORD}") from None
