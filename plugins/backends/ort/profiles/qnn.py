"""Qualcomm's Hexagon NPU. Its float16 has no infinity and no NaN, and it holds int64 in 32 bits."""

from nnconv.plugins.backends.ort.qnn.profile import PROFILE, TARGET

__all__ = ["PROFILE", "TARGET"]
