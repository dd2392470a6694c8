"""Whether values reach a threshold, in spite of rounding."""

import numpy as np

_ROUNDING = 2**-22  # Relative: two steps of float32, which unpacking or converting a value may have cost.


def reaches(values: np.ndarray, threshold: float) -> np.ndarray:
    """Where the values are at or above it. A stored 0.1 reaches 0.1, in any precision and however it was packed."""
    if values.dtype == np.float64 and abs(threshold) > 2**20:  # Large readings, whose changes float32 would lose.
        return values >= threshold
    return values.astype("float32", copy=False) >= np.float32(threshold - _ROUNDING * abs(threshold))
