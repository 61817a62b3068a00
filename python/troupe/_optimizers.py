"""The user's optimizers and schedulers, which only the job may step."""

import copy
import json
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from ._native import InputError
from ._tensors import DTYPES, NAMES, Incoming, Outgoing, incoming, outgoing

RECORD = "record"  # The saved tensor whose bytes are JSON with all that is no tensor.


def settings_of(group: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in group.items() if key != "params"}


def changed_keys(before: Mapping[str, Any], group: Mapping[str, Any]) -> set[str]:
    def is_same(a: Any, b: Any) -> bool:
        return a is b or (not isinstance(a, Tensor) and not isinstance(b, Tensor) and bool(a == b))

    return {key for key, value in settings_of(group).items() if not is_same(before.get(key), value)}


class Optimizers:
    """The schedule is no part of the state. It is replayed up to each step, so it follows from the step's number."""

    def __init__(
        self, optimizers: Sequence[Optimizer], schedulers: Sequence[LRScheduler], names: Mapping[str, Tensor]
    ) -> None:
        self.optimizers, self.schedulers = optimizers, schedulers
        self.names = {id(parameter): name for name, parameter in names.items()}
        for optimizer in optimizers:
            if optimizer.state:
                optimizer.load_state_dict(optimizer.state_dict())  # It follows the parameters to their device.
        self.groups = [group for optimizer in optimizers for group in optimizer.param_groups]
        self.expected = self.settings()
        self.first = copy.deepcopy((self.expected, [scheduler.state_dict() for scheduler in schedulers]))
        self.ticks = 0  # How often the schedulers have stepped.
        self.own_keys: set[str] = set()  # Of the groups, in which an optimizer keeps state.
        self.is_stepping = False
        self.hooks = [optimizer.register_step_pre_hook(self.expect_own_step) for optimizer in optimizers]
        # Such a one can be told on the device to skip a step, as GradScaler does.
        self.skip_on_device = all(group.get("fused") for group in self.groups)
        self.skip_on_device &= not any(optimizer._optimizer_step_post_hooks for optimizer in optimizers)
        self.counts_on_device = any(group.get("fused") or group.get("capturable") for group in self.groups)

    def settings(self) -> list[dict[str, Any]]:
        return [settings_of(group) for group in self.groups]

    def expect_own_step(self, *_: object) -> None:
        if not self.is_stepping:
            raise InputError("the job steps the optimizer and the scheduler itself; take those calls out of the loop")

    def expect_untouched(self) -> None:
        if changed := set().union(*map(changed_keys, self.expected, self.groups)):
            raise InputError(
                f"the loop has changed the optimizer's {', '.join(sorted(changed))}, which a worker without a "
                "micro-batch would miss; give troupe.Job a scheduler, such as LambdaLR, and do not step it yourself"
            )

    def seek(self, ticks: int) -> float:
        """Returns the first group's learning rate."""
        if ticks < self.ticks:
            self.rewind()
        while self.schedulers and self.ticks < ticks:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Detected call of `lr_scheduler.step")
                for scheduler in self.schedulers:
                    scheduler.step()
            self.ticks += 1
        self.expected = self.settings()
        return float(self.groups[0].get("lr") or 0)

    def rewind(self) -> None:
        groups, states = copy.deepcopy(self.first)
        for group, first in zip(self.groups, groups, strict=True):
            group.update({key: value for key, value in first.items() if key not in self.own_keys})
        for scheduler, state in zip(self.schedulers, states, strict=True):
            scheduler.load_state_dict(state)
        self.ticks = 0

    def step(self, skips: Tensor | None) -> None:
        self.is_stepping = True
        try:
            for optimizer in self.optimizers:
                if skips is not None:
                    optimizer.found_inf = skips.float()
                optimizer.step()
                vars(optimizer).pop("found_inf", None)
        finally:
            self.is_stepping = False
        self.own_keys.update(*map(changed_keys, self.expected, self.groups))
        self.expected = self.settings()

    def state(self) -> Iterator[tuple[str, Outgoing]]:
        """Under PyTorch's names, as in "head.weight.exp_avg"."""
        tensors = {}

        def record_of(name: str, value: Any) -> Any:
            if isinstance(value, Tensor):
                tensors[name] = value
                return {"tensor": name, "dtype": NAMES.get(value.dtype), "on_device": not value.is_cpu}
            if isinstance(value, dict) and all(isinstance(key, str) for key in value):
                return {"dict": {key: record_of(f"{name}.{key}", value[key]) for key in sorted(value)}}
            if isinstance(value, list | tuple):
                items = [record_of(f"{name}.{i}", item) for i, item in enumerate(value)]
                return items if isinstance(value, list) else {"tuple": items}
            if isinstance(value, bool | int | float | str | None):
                return value
            raise InputError(f"the optimizer's {name} is a {type(value).__name__}, which a checkpoint cannot hold")

        own = [{key: group[key] for key in self.own_keys if key in group} for group in self.groups]
        states = {
            self.names.get(id(key), f"{number}:{key}"): state
            for number, optimizer in enumerate(self.optimizers)
            for key, state in optimizer.state.items()
            if isinstance(key, str) or (id(key) in self.names and state)
        }
        record = {
            "groups": record_of("groups", own),
            "states": {name: record_of(name, states[name]) for name in sorted(states)},
        }
        yield RECORD, outgoing(RECORD, torch.frombuffer(bytearray(json.dumps(record).encode()), dtype=torch.uint8))
        for name, tensor in tensors.items():
            yield name, outgoing(name, tensor)

    def restore(self, saved: Mapping[str, Incoming], device: torch.device) -> None:
        def value_of(record: Any, like: Tensor | None) -> Any:
            if isinstance(record, list):
                return [value_of(item, like) for item in record]
            if not isinstance(record, dict):
                return record
            if "dict" in record:
                return {key: value_of(item, like) for key, item in record["dict"].items()}
            if "tuple" in record:
                return tuple(value_of(record["tuple"], like))
            values = incoming(saved[record["tensor"]])
            # A fused optimizer needs its moments laid out as their parameter is. A run may go on on another device.
            is_moment = like is not None and like.shape == values.shape and values.dim() > 0
            where = device if is_moment or record["on_device"] or self.counts_on_device else "cpu"
            return torch.empty_like(like if is_moment else values, dtype=DTYPES[record["dtype"]], device=where).copy_(
                values
            )

        record = json.loads(bytes(saved[RECORD][2]))
        for number, optimizer in enumerate(self.optimizers):
            optimizer.state.clear()
            for parameter in (each for group in optimizer.param_groups for each in group["params"]):
                if state := record["states"].get(self.names.get(id(parameter))):
                    optimizer.state[parameter] = value_of(state, parameter)
            for name, state in record["states"].items():
                if name.startswith(f"{number}:"):
                    optimizer.state[name.partition(":")[2]] = value_of(state, None)
        for group, own in zip(self.groups, value_of(record["groups"], None), strict=True):
            group.update(own)
            self.own_keys.update(own)
        self.expected = self.settings()
