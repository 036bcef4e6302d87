"""Names of Ascend chips, and the family that each shares its kernels with."""

import argparse
import re

from epforge.sdk import suggest

DEFAULT_CHIP = "Ascend910B3"

_SHORT_NAMES = {
    "910B": DEFAULT_CHIP,
    "A2": DEFAULT_CHIP,
    "910_93": "Ascend910_9391",
    "A3": "Ascend910_9391",
    "310P": "Ascend310P3",
    "310B": "Ascend310B4",
    "910": "Ascend910A",
}
EMULATED_CHIPS = (
    *(f"Ascend910B{model}" for model in ("1", "2", "2C", "3", "4", "4-1")),
    *(f"Ascend910_93{model}" for model in (62, 72, 81, 82, 91, 92)),
    *(f"Ascend310P{model}" for model in "1357"),
    *(f"Ascend310B{model}" for model in "1234"),
    "Ascend910A",
)

# The first match counts. Plain Ascend910B is of the first generation, unlike Ascend910B1.
_FAMILIES = (
    (r"Ascend310B", "310b"),
    (r"Ascend310P", "310p"),
    (r"Ascend910B\d", "910b"),
    (r"Ascend910_93", "A3"),
    (r"Ascend910[A-Z]", "910"),
    (r"Ascend950", "950"),
)


def family_of(chip: str) -> str | None:
    """The family as the names of kernels packages spell it, or None for an unknown chip."""
    return next((family for pattern, family in _FAMILIES if re.match(pattern, chip)), None)


def parse_soc(text: str) -> str:
    """The full name of the chip that `--soc` asks the emulator to be."""
    names = {**_SHORT_NAMES, **{chip: chip for chip in EMULATED_CHIPS}}
    for name, chip in names.items():
        if text.strip().lower() in (name.lower(), name.lower().removeprefix("ascend")):
            return chip
    advice = suggest(text, names, "chips").removesuffix(".")
    raise argparse.ArgumentTypeError(f"the emulator has no chip {text!r}. {advice}")
