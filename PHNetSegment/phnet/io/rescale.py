"""From stored numbers to a scan's own units."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray


def rescaled(stored: NDArray[Any], slope: float, intercept: float) -> NDArray[Any]:
    """Apply slope and intercept: in 16 bits where that is exact, as for most CTs, else fp32."""
    if (slope, intercept) == (1, 0):
        return stored
    if slope == 1 and stored.dtype.kind in "iu" and float(intercept).is_integer():
        ends = intercept, int(stored.min()) + intercept, int(stored.max()) + intercept
        if max(map(abs, ends)) < 2**15:
            return np.add(stored, int(intercept), dtype=np.int16, casting="unsafe")
    values = np.multiply(stored, slope, dtype=np.float32)
    values += intercept
    return values
