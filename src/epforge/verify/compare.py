"""Compare a network's outputs with a reference."""

from collections.abc import Sequence

import numpy as np

from epforge.base.arrays import Array
from epforge.base.errors import CheckError

#: The largest allowed `network_error`, by the precision that the network was computed in.
NETWORK_TOLERANCE = {"fp32": 1e-3, "fp16": 2e-2}
LOWER_PRECISION = f"If an --option lowers the precision, give --rtol {NETWORK_TOLERANCE['fp16']:g}"


def check_form(actual: Array, expected: Array) -> None:
    """Raise unless type and shape agree. NumPy would hide either by converting or broadcasting."""
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        raise CheckError(
            f"an output is {actual.dtype}{list(actual.shape)} "
            f"instead of {expected.dtype}{list(expected.shape)}"
        )


def network_error(actual: Sequence[Array], expected: Sequence[Array]) -> float:
    """The largest difference in any output, as a share of that output's largest expected value."""
    errors = []
    for result, reference in zip(actual, expected, strict=True):
        check_form(result, reference)
        if not np.isfinite(result).all():
            count = np.count_nonzero(~np.isfinite(result))
            raise CheckError(f"{count} of {result.size} output values are NaN or infinite")
        magnitude = float(np.abs(reference).max())
        if not 0 < magnitude < np.inf:
            raise CheckError(f"the reference proves nothing: its largest magnitude is {magnitude}")
        errors.append(float(np.abs(result.astype(np.float64) - reference).max()) / magnitude)
    return max(errors)
