"""Large temporary arrays whose memory is used again.

The system allocator hands freed blocks back to the kernel, and faulting them in anew took a fifth of a training step.
"""

import math
import weakref
from collections import defaultdict, deque

import numpy as np

from geosam3d.core.arrays import Array

_SMALLEST, _LARGEST = 1 << 18, 1 << 25  # bytes
_spare: defaultdict[int, deque[Array]] = defaultdict(lambda: deque(maxlen=6))


def recycled(*shape: int) -> Array:
    """An uninitialised float32 array. Its memory is reused once it and all its views are gone."""
    count = math.prod(shape)
    size = 1 << (4 * count).bit_length()
    if not _SMALLEST <= size <= _LARGEST:
        return np.empty(shape, np.float32)
    try:
        memory = _spare[size].pop()
    except IndexError:
        memory = np.empty(size, np.uint8)
    # Through a memoryview, so that views of the result keep `flat` alive and not `memory` itself.
    flat = np.frombuffer(memory.data, np.float32, count)
    weakref.finalize(flat, _spare[size].append, memory)
    return flat.reshape(shape)
