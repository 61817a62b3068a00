"""Writes the reference values beside this file. Needs torch, torchvision, transformers and safetensors."""

from pathlib import Path

import models
import ops
import training
from safetensors.torch import save_file

for module in (ops, training, models):
    tensors = {
        name: (value.float() if value.is_floating_point() else value.int()).detach().contiguous().clone()
        for name, value in module.references().items()
    }
    save_file(tensors, Path(__file__).with_name(f"{module.__name__}.safetensors"))
