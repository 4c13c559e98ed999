"""The types of NumPy arrays in signatures."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]


Arrays = dict[str, Array]
