"""Short names for the array types in annotations, and the layout in which kernels take their rows."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Codes: TypeAlias = NDArray[np.int32]
"""Positions in a vocabulary or among the classes; -1 is missing."""
Indices: TypeAlias = NDArray[np.int64]
Keys: TypeAlias = NDArray[np.uint64]
Bytes: TypeAlias = NDArray[np.uint8]
Flags: TypeAlias = NDArray[np.bool_]


def read_only(values: Floats) -> Floats:
    """Return a contiguous, read-only view. Numba would compile a kernel again for any other layout."""
    view = np.ascontiguousarray(values).view()
    view.flags.writeable = False
    return view
