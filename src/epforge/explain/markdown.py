"""One provider's explanation as Markdown, for an issue or a CI job's summary."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from epforge.base.text import printable
from epforge.explain import words
from epforge.explain.tables import tables_of

#: What could start markup, a table's cell, a formula, a link or a mention. An underscore inside a
#: word starts nothing.
_MARKUP = re.compile(
    r"[\\`*\[\]<>|~&$#@]|(?<![^\W_])_|_(?![^\W_])|:(?=//|[\w+-]+:)|(?<=www)\.", re.IGNORECASE
)


def render_markdown(name: str, model_name: str, result: Mapping[str, Any]) -> str:
    headlines = [f"- **{label}:** {_text(line)}" for label, line in words.headlines(result)]
    blocks = [
        f"## {_text(model_name)} on {_text(name)}",
        _text(f"{words.device_line(result)}. All of this refers to {result['graph']}."),
        "\n".join(headlines),
    ]
    for table in tables_of(result):
        rule = ["---"] * len(table.headings)
        blocks += ["\n".join(map(_row, [table.headings, rule, *table.rows])), table.rest]
    blocks += map(_text, result["notes"])
    return "\n\n".join(filter(None, blocks))


def _row(cells: Sequence[str]) -> str:
    return f"| {' | '.join(map(_text, cells))} |"


def _text(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", printable(text))
