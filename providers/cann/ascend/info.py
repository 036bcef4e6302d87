"""The `key=value` files that Ascend's installers leave."""

from pathlib import Path

from epforge.sdk import HostError

MAX_BYTES = 64 * 1024
_HINT = "Restore the file, or reinstall the package that wrote it."


def read_value(path: Path, key: str) -> str | None:
    """The value of exactly `key`, in any letter case, or None if the file gives none."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise HostError(
            f"Cannot read {path}: {error.strerror}.",
            "Check that it exists and that this user may read it.",
        ) from error
    if len(content) > MAX_BYTES:
        raise HostError(f"{path} is larger than {MAX_BYTES // 1024} KiB.", _HINT)
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise HostError(f"{path} is not UTF-8 text.", _HINT) from error

    pairs = (line.partition("=") for line in text.splitlines())
    values = {value.strip() for name, _, value in pairs if name.strip().lower() == key.lower()}
    values.discard("")
    if len(values) > 1:
        raise HostError(f"{path} gives several values for {key}: {sorted(values)}.", _HINT)
    return values.pop() if values else None
