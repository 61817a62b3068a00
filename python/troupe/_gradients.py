"""The gradient buffers, which the workers add up.

    | gradients | changes of the model's buffers | uses | samples, count, loss, metrics |

Gradients lie in the reverse order of their parameters, which is about how a backward pass finishes them. `uses`
counts, for each parameter, the micro-batches that gave it a gradient.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

import torch
from torch import Tensor

from ._native import InputError

BLOCK = 1024  # Buckets end at multiples of so many floats.


def round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple


@dataclass
class Backward:
    """One micro-batch's."""

    buffer: int
    adds: bool
    release: Callable[[int], None]
    awaited: list[int]  # How many parameters, by bucket.
    used: set[int] = field(default_factory=set)
    stored: int = 0  # How many buckets.


class Gradients:
    def __init__(self, parameters: Sequence[Tensor], changes: int, totals: int, buffers: int) -> None:
        self.parameters = list(reversed(parameters))
        offsets = self.lay_out()
        self.uses_at = self.trained_size + changes
        self.totals_at = self.uses_at + len(parameters)
        self.end = self.totals_at + totals
        self.bucket_ends[-1] = round_up(self.end, BLOCK)
        self.flat = [parameters[0].new_zeros(self.bucket_ends[-1], dtype=torch.float32) for _ in range(buffers)]
        strides = [torch.empty_like(each, device="meta").stride() for each in self.parameters]  # Perhaps channels last.
        self.views = [
            [flat.as_strided(each.shape, *rest) for each, *rest in zip(self.parameters, strides, offsets, strict=True)]
            for flat in self.flat
        ]
        self.open: Backward | None = None
        self.all_were_used = False  # In the last micro-batch.
        self.hooks = [
            self.parameters[number].register_post_accumulate_grad_hook(partial(self.arrive, number, bucket))
            for bucket, members in enumerate(self.buckets)
            for number in members
        ]

    def lay_out(self) -> list[int]:
        """A small first bucket sets the links to work early; large later ones spend less on latency."""
        self.buckets: list[list[int]] = [[]]
        self.bucket_ends: list[int] = []
        offsets, begin, end, wanted = [], 0, 0, 1 << 18
        for number, parameter in enumerate(self.parameters):
            if end - begin >= wanted:
                begin = end = round_up(end, BLOCK)
                wanted = min(4 * wanted, 8 << 20)
                self.buckets.append([])
                self.bucket_ends.append(end)
            self.buckets[-1].append(number)
            offsets.append(end)
            end = round_up(end + parameter.numel(), 128)
        self.trained_size = round_up(end, BLOCK)
        self.bucket_ends.append(self.trained_size)
        return offsets

    def backward(self, loss: Tensor, buffer: int, adds: bool, release: Callable[[int], None]) -> None:
        """`release` is told of each bucket but the last, in order. One with an unused parameter waits for the end."""
        self.open = backward = Backward(buffer, adds, release, [len(members) for members in self.buckets])
        try:
            if loss.requires_grad:
                loss.backward()
            backward.awaited = [0] * len(self.buckets)
            self.store_buckets(backward)
        finally:
            self.open = None
        if not adds:
            self.flat[buffer][self.trained_size :].zero_()
        uses = self.flat[buffer][self.uses_at : self.totals_at]
        self.all_were_used = len(backward.used) == len(self.parameters)
        uses += 1 if self.all_were_used else uses.new_tensor([i in backward.used for i in range(len(uses))])

    def arrive(self, number: int, bucket: int, parameter: Tensor) -> None:
        # Refused on one worker too, where it would do no harm, so that a job does not depend on its cluster.
        if self.open is None:
            raise InputError("call job.backward(loss) in place of loss.backward(); torch.autograd.grad is fine")
        if number in self.open.used:
            raise InputError(
                "a parameter has got two gradients in one backward pass; checkpoint with use_reentrant=False"
            )
        if parameter.grad is None:
            return
        if parameter.grad.is_sparse:
            raise InputError("a gradient is sparse; make the embedding with sparse=False")
        self.open.used.add(number)
        self.open.awaited[bucket] -= 1
        self.store_buckets(self.open)

    def store_buckets(self, backward: Backward) -> None:
        views = self.views[backward.buffer]
        while backward.stored < len(self.buckets) and backward.awaited[backward.stored] == 0:
            members = self.buckets[backward.stored]
            if used := [number for number in members if number in backward.used]:
                store = torch._foreach_add_ if backward.adds else torch._foreach_copy_
                store([views[number] for number in used], [self.parameters[number].grad for number in used])
            for number in members:
                self.parameters[number].grad = None
                if number not in backward.used and not backward.adds:
                    views[number].zero_()
            backward.stored += 1
            if backward.stored < len(self.buckets):
                backward.release(backward.stored - 1)

    def changes(self, buffer: int) -> Tensor:
        return self.flat[buffer][self.trained_size : self.uses_at]

    def totals(self, buffer: int) -> Tensor:
        return self.flat[buffer][self.totals_at : self.end]

    def norm(self) -> Tensor:
        """Of buffer 0's gradient. By blocks, since a CPU adds a whole array's squares in f32, one after another."""
        norms = torch.linalg.vector_norm(self.flat[0][: self.trained_size].view(-1, BLOCK), dim=1)
        return torch.linalg.vector_norm(norms.double())

    def offer(self, scale: Tensor, uses: Sequence[float] | None) -> None:
        """Makes buffer 0 the parameters' gradient. An unused one gets none, so an optimizer passes over it."""
        self.flat[0][: self.trained_size].mul_(scale)
        for number, (parameter, view) in enumerate(zip(self.parameters, self.views[0], strict=True)):
            if uses is None or uses[number] > 0:
                parameter.grad = view if parameter.dtype == view.dtype else view.to(parameter.dtype)

    def withdraw(self) -> None:
        for parameter in self.parameters:
            parameter.grad = None
