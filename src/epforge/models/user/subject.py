"""A model that a user names, and how to open it. Importing this is cheap."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from epforge.base.errors import UsageError


@dataclass(frozen=True)
class Hints:
    #: By the name of an input.
    shapes: dict[str, tuple[int, ...]] = field(default_factory=dict)
    #: By the name of a symbolic dimension.
    dims: dict[str, int] = field(default_factory=dict)
    #: If any hint is a range: the lower ends. The fields above then have the upper ones.
    least: "Hints | None" = None
    #: For a free dimension without a hint, unless it comes first. None leaves it to the rank.
    length: int | None = None

    def ends(self) -> list["Hints"]:
        """One for each end of the ranges, the lower first."""
        ends = [self.least, self] if self.least else [self]
        return [replace(each, least=None, length=self.length) for each in ends]


@dataclass(frozen=True)
class Subject:
    """A model, and how its sessions are to be opened."""

    path: Path
    hints: Hints = field(default_factory=Hints)
    options: dict[str, str] = field(default_factory=dict)
    optimize: bool = True
    #: Libraries of custom operators.
    custom_ops: tuple[Path, ...] = ()


def check_model_file(path: Path) -> None:
    if not path.is_file():
        problem = "is a folder" if path.is_dir() else "does not exist"
        raise UsageError(f"The model {path} {problem}.", "Give the path of an .onnx file.")
