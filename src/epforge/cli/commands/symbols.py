"""Generate an export list, audit a library against one, or compare two libraries."""

from collections.abc import Sequence

from epforge_symbols import cli


def main(argv: Sequence[str]) -> int:
    return cli.main(argv, "epforge symbols")
