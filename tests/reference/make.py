"""Writes the reference values beside this file: all, or those of the scripts that are named, as in `make.py ops`.

Needs torch, torchvision, torchmetrics, transformers, gymnasium, OpenCV, SciPy, scikit-learn and safetensors.
"""

import importlib
import sys
from pathlib import Path

from safetensors.torch import save_file

scripts = [
    "ops",
    "functions",
    "layers",
    "quantization",
    "training",
    "models",
    "decoders",
    "encoders",
    "pretrained",
    "metrics",
    "heads",
    "rl",
    "vision",
]
for script in sys.argv[1:] or scripts:
    tensors = {
        name: (value.float() if value.is_floating_point() else value.int()).detach().contiguous().clone()
        for name, value in importlib.import_module(script).references().items()
    }
    save_file(tensors, Path(__file__).with_name(f"{script}.safetensors"))
