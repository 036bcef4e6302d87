"""Start a provider, or a library of custom operators, in providers/NAME."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from epforge.base.errors import UsageError
from epforge.base.locations import PACKAGE, SOURCE_ROOT
from epforge.base.text import suggest
from epforge.build.manifest import FILE_NAME, name_problem
from epforge.build.paths import check_path
from epforge.build.providers import LOCAL_FOLDER
from epforge.cli import arguments
from epforge.runtime.libraries import FOLDER_KINDS, Kind


def main(argv: Sequence[str]) -> int:
    parser = arguments.Parser("new", __doc__)
    parser.add_argument("name", type=lambda text: text.strip().lower(), metavar="NAME")
    parser.add_argument(
        "--kind",
        type=_kind,
        default=FOLDER_KINDS[0],
        help=f"{' or '.join(FOLDER_KINDS)} (default: %(default)s)",
    )
    options = parser.parse(argv)
    name, folder = options.name, LOCAL_FOLDER / options.name
    _check_name(name)
    check_path(folder.absolute())
    _write(folder, _render(options.kind, name))

    print(f"Wrote {folder}. Next:\n  epforge build --providers {name}")
    if options.kind == "provider":
        print(f"  epforge conformance --providers {name}")
    print(f"  epforge package --providers {name}")
    return 0


def _kind(text: str) -> Kind:
    for kind in FOLDER_KINDS:
        if kind == text.strip().lower().replace("_", "-"):
            return kind
    if text.lower() == "onnxifi":
        raise UsageError("An ONNXIFI backend has no folder.", "Build a provider with --onnxifi.")
    raise UsageError(f"Unknown kind {text!r}.", suggest(text, FOLDER_KINDS, "kinds"))


def _check_name(name: str) -> None:
    if problem := name_problem(name):
        raise UsageError(f"Nothing was written: {problem[0]}.", problem[1])
    if (SOURCE_ROOT / "providers" / name / FILE_NAME).exists():
        raise UsageError(f"epforge already has a provider {name}.", "Choose another name.")


def _render(kind: Kind, name: str) -> dict[Path, str]:
    template = PACKAGE / "templates" / kind.replace("-", "_")
    title = "".join(word.capitalize() for word in name.split("_"))
    return {
        path.relative_to(template): path.read_text(encoding="utf-8")
        .replace("@name@", name)
        .replace("@Name@", title)
        .replace("@NAME@", name.upper())
        for path in template.rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }


def _write(folder: Path, files: dict[Path, str]) -> None:
    try:
        folder.mkdir(parents=True)
    except (FileExistsError, NotADirectoryError):
        taken = folder if folder.parent.is_dir() else folder.parent
        raise UsageError(
            f"{taken} exists, and is never overwritten.", "Choose another name, or move it away."
        ) from None
    try:
        # The manifest goes last, so that no command takes a half-written folder for a provider.
        for path in sorted(files, key=lambda path: path.name == FILE_NAME):
            (folder / path).parent.mkdir(exist_ok=True)
            (folder / path).write_text(files[path], encoding="utf-8")
    except BaseException:
        shutil.rmtree(folder)
        raise
