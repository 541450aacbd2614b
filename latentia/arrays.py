"""Names for the types of arrays."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[Any]  # of doubles; NumPy's stubs lose the precision in most operations
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]
