"""The types of tensors in Python. Importing this loads NumPy."""

from collections.abc import Mapping
from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
Feeds = Mapping[str, Array]
