"""The release that this folder's limits and faults were seen in."""

from nnconv.plugins.backend import Faults

fault = Faults(seen_in="the emulator of onnxruntime-qnn 2.9 (QAIRT 2.53), as an X Elite")
