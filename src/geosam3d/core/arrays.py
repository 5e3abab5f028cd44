"""Names for array types. Shapes and units are noted where an array is declared."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
