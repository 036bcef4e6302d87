"""Pieces of messages."""

import re
from collections.abc import Collection, Iterable
from pathlib import Path


def did_you_mean(word: str, choices: Collection[str]) -> str:
    """A sentence with the choice nearest to `word`, or nothing."""
    import difflib  # Only failures need it.

    spellings = {choice.lower(): choice for choice in choices}
    nearest = difflib.get_close_matches(word.lower(), spellings, n=1)
    return f"Did you mean {spellings[nearest[0]]}?" if nearest else ""


def suggest(word: str, choices: Collection[str], plural: str) -> str:
    return f"{did_you_mean(word, choices)} The {plural} are: {', '.join(choices)}.".lstrip()


def split_list(values: Iterable[str]) -> list[str]:
    """The distinct lower-case words of a list written with commas or spaces, in order."""
    # A Chinese keyboard types the full-width comma.
    words = re.findall(r"[^\s,\N{FULLWIDTH COMMA}]+", " ".join(values).lower())
    return list(dict.fromkeys(words))


def short_path(path: Path) -> str:
    """`path` from the current folder, if it lies there."""
    here = Path.cwd()
    return str(path.relative_to(here) if path.is_relative_to(here) else path)


def printable(text: str) -> str:
    """With escapes for the characters that would steer a terminal or not be seen."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def short(message: str) -> str:
    """One line that fits in a report. The log has the rest."""
    import textwrap  # Only failures need it.

    return textwrap.shorten(message, width=500, placeholder=" ...")
