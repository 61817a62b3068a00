"""A model's buffers, such as BatchNorm's statistics, which only a committed step may change."""

from collections import defaultdict

import torch
from torch import Tensor, nn

from ._native import InputError


class Group:
    """Buffers of one dtype are handled as one array, since a model may have hundreds."""

    def __init__(self, places: list[tuple[nn.Module, str]], begin: int) -> None:
        self.places = places
        self.committed = self.flat()
        parts = self.committed.split([each.numel() for each in self.live()])
        self.parts = [part.view(each.shape) for part, each in zip(parts, self.live(), strict=True)]
        self.range = slice(begin, begin + len(self.committed))

    def live(self) -> list[Tensor]:
        """Looked up anew, since a module may replace a buffer and not write into it."""
        return [module._buffers[name] for module, name in self.places]

    def flat(self) -> Tensor:
        return torch.cat([each.detach().reshape(-1) for each in self.live()])


class Buffers:
    """What a forward pass changes is noted and undone. A step makes the mean of its micro-batches' changes."""

    def __init__(self, model: nn.Module) -> None:
        places = defaultdict(list)
        for module in model.modules():
            for name, buffer in module.named_buffers(recurse=False):
                if name not in module._non_persistent_buffers_set and buffer.numel() > 0:
                    if buffer.is_floating_point() and buffer.isinf().all():
                        raise InputError(
                            f"the buffer {name} begins at infinity, so its changes have no mean; give it values"
                        )
                    places[buffer.dtype].append((module, name))
        self.groups: list[Group] = []
        self.size = 0
        for alike in places.values():
            self.groups.append(Group(alike, self.size))
            self.size = self.groups[-1].range.stop

    def adopt(self) -> None:
        """Takes the model's values as the committed ones."""
        for group in self.groups:
            group.committed.copy_(group.flat())

    def add_change(self, sums: Tensor, weight: int) -> None:
        for group in self.groups:
            now = group.flat()
            # The infinities of an attention mask have not changed, though their difference is not a number.
            change = (now.double() - group.committed.double()).masked_fill(now == group.committed, 0)
            sums[group.range].add_(change.float(), alpha=weight)

    @torch.no_grad()
    def undo(self) -> None:
        for group in self.groups:
            torch._foreach_copy_(group.live(), group.parts)

    def commit(self, sums: Tensor, weight: Tensor, skips: Tensor) -> None:
        for group in self.groups:
            moved = group.committed + (sums[group.range].double() / weight).masked_fill(skips, 0)
            group.committed.copy_(moved if group.committed.is_floating_point() else moved.round())
        self.undo()
