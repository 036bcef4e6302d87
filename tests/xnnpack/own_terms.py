"""Judges each output of a sum by the magnitudes of its own terms."""

import numpy as np

from epforge.conformance.window_reference import WINDOW_OPERATORS

TOLERANCE = 2e-5
FLOAT = np.finfo(np.float32)


def window_sums(operator, window, *operands):
    """The exact outputs, and the sums of their terms' magnitudes."""
    compute = WINDOW_OPERATORS[operator]
    with np.errstate(invalid="ignore"):
        return compute(window, *operands), compute(window, *map(abs, operands))


def check_sums(actual, exact, terms, label="", tolerance=TOLERANCE):
    """Infinities and NaN must match. A sum whose terms overflow is not judged."""
    assert actual.shape == exact.shape
    with np.errstate(invalid="ignore"):
        close = abs(actual - exact) <= tolerance * terms + np.where(terms > 0, FLOAT.tiny, 0)
    same = (actual == exact) | np.isnan(actual) & np.isnan(exact)
    right = np.where(np.isfinite(terms), close | (terms > FLOAT.max), same)
    if not right.all():
        place = tuple(np.argwhere(~right)[0].tolist())
        raise AssertionError(
            f"{label}: {np.sum(~right)} outputs are wrong, such as {actual[place]} for "
            f"{exact[place]} at {place}, whose terms add up to {terms[place]}"
        )


def check_clamped_sums(actual, exact, terms, low, high, label=""):
    """An infinity that is clamped must give the bound exactly."""
    clamped = np.clip(exact, low, high)
    check_sums(actual, clamped, np.where(np.isfinite(exact), terms, np.nan), label)
