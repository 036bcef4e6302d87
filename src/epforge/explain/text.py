"""One provider's explanation, for a terminal."""

from collections.abc import Mapping
from typing import Any

from epforge.base.tables import print_table
from epforge.base.text import printable
from epforge.explain import words
from epforge.explain.tables import tables_of


def print_explanation(name: str, result: Mapping[str, Any]) -> None:
    print(f"{name}: {words.device_line(result)}")
    for label, line in words.headlines(result):
        print(f"{label}: {printable(line)}")
    print(f"All of this refers to {result['graph']}.")
    for table in tables_of(result):
        print()
        print_table(table.headings, [list(map(printable, row)) for row in table.rows])
        if table.rest:
            print(table.rest)
    for note in result["notes"]:
        print(f"\n{printable(note)}")
