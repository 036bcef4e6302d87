"""A folder of results that appears whole or not at all."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from epforge.base import checksums
from epforge.base.errors import UsageError
from epforge.base.outputs import first_input
from epforge.base.progress import Progress
from epforge.base.replacement import replacing


@contextmanager
def publishing_folder(
    folder: Path, is_ours: Callable[[Path], bool], inputs: Iterable[Path | None], progress: Progress
) -> Iterator[Path]:
    """Yield an empty draft, which takes the place of `folder` if the block ends well.

    `folder` must be new or empty, or hold an earlier result that `is_ours` lets be replaced, with
    no file that its SHA256SUMS lacks, and none of `inputs`.
    """
    folder = folder.resolve()
    for path in filter(None, inputs):
        if path.exists() and first_input([folder], [path, *path.resolve().parents]):
            raise UsageError(f"--out would replace the input {path}.", "Give --out another folder.")
    _check(folder, is_ours)
    waiting = f"Waiting for another run to write {folder}"
    with replacing(folder, lambda: progress.say(waiting)) as draft:
        draft.mkdir()
        yield draft
        _check(folder, is_ours)


def _check(folder: Path, is_ours: Callable[[Path], bool]) -> None:
    hint = "Give --out a new or empty folder."
    if not folder.exists():
        return
    if not folder.is_dir():
        raise UsageError(f"{folder} is not a folder.", hint)
    if folder.is_mount() or Path.cwd().is_relative_to(folder):
        raise UsageError(
            f"{folder} is the current folder or a mount point, so it cannot be replaced whole.",
            "Give --out a folder inside it.",
        )
    if not any(folder.iterdir()):
        return
    if not is_ours(folder):
        raise UsageError(
            f"{folder} has other files than an earlier result of this same kind and version.", hint
        )
    files = [path for path in sorted(folder.rglob("*")) if path.is_symlink() or not path.is_dir()]
    listed = (path for path in files if path != folder / checksums.FILE_NAME)
    if problem := checksums.find_problem(folder, listed, may_lack_files=True):
        raise UsageError(
            f"{folder} is not as epforge wrote it, so it is not replaced: {problem}.",
            "Remove that file, or give --out a new or empty folder.",
        )
