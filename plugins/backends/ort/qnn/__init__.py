"""`ort:qnn`: Qualcomm's Hexagon NPU, or its emulator, through ONNX Runtime's QNN provider."""

import os
import sys
from pathlib import Path

CHIPS = {
    "SC8380XP": "Snapdragon X Elite",
    "SC8480XP": "Snapdragon X2 Elite Extreme",
    "SM8550": "Snapdragon 8 Gen 2",
    "SM8650": "Snapdragon 8 Gen 3",
    "SM8750": "Snapdragon 8 Elite",
    "SM8850": "Snapdragon 8 Elite Gen 5",
}
DEFAULT_CHIP = "SC8380XP"


def is_snapdragon() -> bool:
    """Found without loading the provider. It holds for an x64 Python on Windows ARM64 too."""
    if sys.platform == "win32":
        return "Qualcomm" in os.environ.get("PROCESSOR_IDENTIFIER", "")
    return os.uname().machine == "aarch64" and any(Path("/dev").glob("fastrpc-cdsp*"))
