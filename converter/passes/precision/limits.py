"""What float16 can hold."""

import numpy as np

LARGEST = float(np.finfo(np.float16).max)
SMALLEST_NORMAL = float(np.finfo(np.float16).smallest_normal)
"""Below this, numbers lose digits, and some devices make them 0."""
VANISHES = float(np.finfo(np.float16).smallest_subnormal) / 2
"""Up to this, numbers round to 0."""
SURELY_A_MASK = -1e8
"""A number below this stands for minus infinity, and may become that."""
