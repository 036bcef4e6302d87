"""Writes the JSON that --out names, and beside it the Markdown and the reproducers."""

import hashlib
import json
import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from itertools import count
from pathlib import Path
from typing import Any

from epforge.base import checksums, outputs
from epforge.base.errors import UsageError
from epforge.base.files import MAX_TEXT_BYTES
from epforge.base.output_folder import publishing_folder
from epforge.base.progress import Progress
from epforge.base.text import plural, short_path
from epforge.certify.markdown import render_markdown, suspects
from epforge.certify.privacy import anonymous
from epforge.runtime.machine import Identity

_INDEX = "failures.json"


def check_out(out: Path | None, inputs: Iterable[Path]) -> None:
    outputs.check_file(out, "--out", inputs)
    if out is None or _is_stream(out):
        return
    if out.suffix.lower() == ".md":
        raise UsageError(
            "--out names the JSON report, and the Markdown goes beside it.",
            f"Use --out {out.with_suffix('.json')}.",
        )
    # An hour of checks must not end in a report that cannot be written.
    folder = next(each for each in out.resolve().parents if each.exists())
    if not os.access(folder, os.W_OK | os.X_OK):
        raise UsageError(f"{out} cannot be written.", "Give --out another folder.")


def conclude(
    report: dict[str, Any],
    identities: Sequence[Identity],
    reproducers: Path,
    out: Path | None,
    inputs: Callable[[], Iterable[Path]],
) -> int:
    """Write the files, print the verdict and return the exit status."""
    report = anonymous(report, identities)
    if out and not _is_stream(out):
        if folder := _publish_reproducers(report, reproducers, out, inputs):
            print(f"The reproducers are in {short_path(folder.absolute())}")
        page = next(filter(_is_free_for_markdown, _names_beside(out, ".md")))
        outputs.write_file(page, _signed(render_markdown(report)))
        print(f"The report is {out}, and {page} to paste", flush=True)
    if out:
        outputs.write_file(out, json.dumps(report, indent=2) + "\n")
    if failures := report["failures"]:
        operators = ", ".join(suspects(report))
        print(plural(len(failures), "failure") + (operators and f", in {operators}"))
    print(f"{report['status']} on {report['device']} ({report['ran_on']})")
    return 0 if report["status"] == "passed" else 1


def _is_stream(out: Path) -> bool:
    # These lead to a regular file when the shell redirects them.
    is_descriptor = re.fullmatch(r"/dev/(std\w+|fd/\d+)", str(out))
    return bool(is_descriptor) or (out.exists() and not out.is_file())


def _names_beside(out: Path, ending: str) -> Iterator[Path]:
    """The user named only `out`, so whatever else is in the way stays, and a number is added."""
    yield out.with_name(out.stem + ending)
    yield from (out.with_name(f"{out.stem}-{number}{ending}") for number in count(2))


def _signed(text: str) -> str:
    digest = hashlib.sha256(text.encode()).hexdigest()[:16]
    return f"{text}\n<!-- epforge certify {digest} -->\n"


def _is_free_for_markdown(path: Path) -> bool:
    if path.is_symlink() or not path.is_file():
        return not os.path.lexists(path)
    with suppress(OSError, UnicodeDecodeError), path.open("rb") as file:
        text = file.read(MAX_TEXT_BYTES).decode()
        return text == _signed(text.rpartition("\n<!-- ")[0])
    return False


def _publish_reproducers(
    report: dict[str, Any], written: Path, out: Path, inputs: Callable[[], Iterable[Path]]
) -> Path | None:
    """They displace those of the last report, which do not belong beside a new one."""
    for folder in _names_beside(out, "-reproducers"):
        if not report["failures"] and not _holds_reproducers(folder):
            return None
        with ExitStack() as stack:
            try:
                publishing = publishing_folder(folder, _holds_reproducers, inputs(), Progress())
                draft = stack.enter_context(publishing)
            except UsageError:
                continue
            if report["failures"]:
                shutil.copytree(written, draft, dirs_exist_ok=True)
                index = json.dumps(report["failures"], indent=2)
                (draft / _INDEX).write_text(index + "\n", encoding="utf-8")
                checksums.write(draft, sorted(filter(Path.is_file, draft.rglob("*"))))
        if report["failures"]:
            return folder
        folder.resolve().rmdir()
        break
    return None


def _holds_reproducers(folder: Path) -> bool:
    return (folder / _INDEX).is_file()
