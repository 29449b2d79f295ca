"""Polygraphy's per-layer comparison of two models in one process, which its command line cannot do.

It runs in Polygraphy's own environment: python polygraphy_layers.py MODEL ORIGINAL INPUTS.npz
"""

import sys

import numpy as np
from polygraphy import constants
from polygraphy.backend.onnx import BytesFromOnnx, ModifyOutputs, OnnxFromPath
from polygraphy.backend.onnxrt import OnnxrtRunner, SessionFromOnnx
from polygraphy.comparator import Comparator

*models, inputs = sys.argv[1:]
exposed = (ModifyOutputs(OnnxFromPath(path), outputs=constants.MARK_ALL) for path in models)
runners = [OnnxrtRunner(SessionFromOnnx(BytesFromOnnx(model))) for model in exposed]
results = Comparator.run(runners, data_loader=[dict(np.load(inputs))])
sys.exit(0 if Comparator.compare_accuracy(results) else 1)
