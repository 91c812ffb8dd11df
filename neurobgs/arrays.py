"""The names of shapes and arrays, and the frame rate, that every part shares."""

import numpy as np
from numpy.typing import NDArray

Size = tuple[int, int]
"""Height and width."""
Picture = NDArray[np.uint8]
"""A frame, a mask or a label."""
Planes = NDArray[np.int8]
"""What a network reads: [plane, height, width]."""

DEFAULT_FPS = 25.0
"""Taken where the footage states no rate."""
