"""What all processes of a job must agree on: the model's tensors and the data."""

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from . import _native
from ._loader import Samples
from ._native import InputError
from ._tensors import NAMES, bytes_of, incoming, saved_dtype


def digest_of_text(key: int, text: str) -> int:
    return _native.digest(torch.frombuffer(bytearray(f"{text}.".encode(errors="replace")), dtype=torch.uint8), key)


def digest_of_sample(key: int, part: Any) -> int:
    """Fractions count only roughly, since CPUs differ in how they round."""
    if type(part).__module__ == "numpy" and part.dtype.kind in "biuf":
        part = torch.tensor(part.tolist())
    if isinstance(part, Tensor) and part.layout == torch.strided:
        if not part.is_floating_point():
            return _native.digest(bytes_of(part), key)
        return digest_of_text(key, f"{list(part.shape)} {part.double().abs().nansum().item():.3g}")
    if isinstance(part, Mapping):
        return reduce(digest_of_sample, (part[name] for name in sorted(part, key=str)), key)
    if isinstance(part, list | tuple):
        return reduce(digest_of_sample, part, key)
    return digest_of_text(key, repr(part)) if isinstance(part, str | bytes | int) else key


class Outline:
    def __init__(
        self, model: nn.Module, optimizers: Sequence[Optimizer], data: Samples, metrics: Mapping[str, str]
    ) -> None:
        self.model = model
        held = [each for optimizer in optimizers for group in optimizer.param_groups for each in group["params"]]
        trained = {id(parameter) for parameter in held if parameter.requires_grad}
        self.trained = {without_wrappers(name): each for name, each in model.named_parameters() if id(each) in trained}
        if len(self.trained) < len(trained):
            raise InputError("the optimizer holds a tensor that is no parameter of the model")
        self.idle = [parameter for parameter in held if id(parameter) not in trained]
        if not trained:
            raise InputError("the optimizer holds no parameter that requires a gradient")

        tensors = self.tensors()
        self.shapes = {name: list(tensor.shape) for name, tensor in tensors.items()}
        self.frozen = {
            name: NAMES[tensor.dtype]
            for name, tensor in tensors.items()
            if isinstance(tensor, nn.Parameter) and id(tensor) not in trained and tensor.dtype in NAMES
        }
        for name, tensor in self.state().items():
            saved_dtype(name, tensor)
        self.frozen_tensors = {name: tensors[name] for name in self.frozen}
        self.frozen_fingerprint = self.digest_of(self.frozen_tensors)
        self.first_weights = f"{self.digest_of(self.state()):016x}"

        self.train_samples, self.valid_samples = len(data.train), 0 if data.valid is None else len(data.valid)
        # What a generator of the data set's own has drawn tells nothing.
        digests = ([digest_of_sample(0, each) for each in data.examples()] for _ in range(2))
        stable = [first for first, second in zip(*digests, strict=True) if first == second]
        self.data_fingerprint = digest_of_sample(0, [self.train_samples, self.valid_samples, stable])
        self.metrics = [(name, direction == "max") for name, direction in metrics.items()]

    def tensors(self) -> dict[str, Tensor]:
        tensors = {without_wrappers(name): each for name, each in self.model.state_dict(keep_vars=True).items()}
        for name, tensor in tensors.items():
            if not isinstance(tensor, Tensor) or nn.parameter.is_lazy(tensor) or tensor.is_meta:
                raise InputError(f"{name} in the model's state_dict is no tensor with values, so it cannot be saved")
        return tensors

    def state(self) -> dict[str, Tensor]:
        """What a checkpoint holds of the model. Each process makes the frozen parameters itself."""
        return {name: tensor for name, tensor in self.tensors().items() if name not in self.frozen}

    def read_frozen(self, name: str) -> Tensor:
        return bytes_of(self.frozen_tensors[name])

    @torch.no_grad()
    def load(self, folder: str) -> None:
        """Gives the model the final weights of a run."""
        weights = _native.Weights(folder)
        for name, tensor in self.state().items():
            tensor.copy_(incoming(weights.read(name)))

    @staticmethod
    def digest_of(tensors: Mapping[str, Tensor]) -> int:
        return reduce(lambda key, tensor: _native.digest(bytes_of(tensor), key), tensors.values(), 0)


def without_wrappers(name: str) -> str:
    """torch.compile puts a module inside another."""
    return name.replace("_orig_mod.", "")
