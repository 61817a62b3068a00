"""One worker's copy of the model. python/native/loop_replica.cpp calls its methods, as those of troupe::Replica."""

import math
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeAlias

import torch
from torch import Tensor
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from ._buffers import Buffers
from ._faults import ProcessFault
from ._gradients import Gradients
from ._loader import Loader, Order
from ._native import InputError, Pass
from ._optimizers import Optimizers
from ._outline import Outline
from ._script import seed_all
from ._tensors import Incoming, Outgoing, incoming, outgoing

Number: TypeAlias = "Tensor | float"
STEPS_IN_FLIGHT = 4


@dataclass
class Measurement:
    """What buffer 0 says of a step. The report comes to the host without the host waiting for it."""

    rate: float
    scale: Tensor
    skips: Tensor
    report: Tensor  # The norm, whether to skip, the uses and the totals.
    arrived: torch.cuda.Event | None

    def values(self) -> list[float]:
        if self.arrived:
            self.arrived.synchronize()
        return list(self.report.tolist())


class Replica:
    def __init__(
        self,
        outline: Outline,
        optimizers: Sequence[Optimizer],
        schedulers: Sequence[LRScheduler],
        schedules_epochs: bool,
        loader: Loader,
    ) -> None:
        self.outline, self.loader, self.device = outline, loader, loader.device
        self.model = outline.model.to(self.device)
        self.optimizers = Optimizers(optimizers, schedulers, outline.trained)
        self.schedules_epochs = schedules_epochs
        self.buffers = Buffers(self.model)
        self.parameters = dict(self.model.named_parameters())
        self.hooks: list[Any] = []
        self.is_untouched = True
        self.measurements: dict[int, Measurement] = {}
        self.totals: list[Number | None] = []  # Of the open pass: its count, its loss and its metrics.

    def prepare(
        self,
        seed: int,
        batch: int,
        steps_per_epoch: int,
        clip: float | None,
        exact: bool,
        threads: int,
        buffers: int,
        first_weights: str,
    ) -> Gradients:
        if not self.is_untouched:
            raise ProcessFault("the job goes back to its first weights, which only a new process has")
        self.seed, self.batch, self.clip = seed, batch, clip
        self.steps_a_tick = steps_per_epoch if self.schedules_epochs else 1
        self.has_valid_weights = first_weights == self.outline.first_weights
        if self.device.type == "cpu":
            torch.set_num_threads(threads)
        if exact:
            os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
            torch.use_deterministic_algorithms(True)
            torch.utils.deterministic.fill_uninitialized_memory = False
            torch.backends.cudnn.benchmark = False
        for hook in self.hooks:
            hook.remove()
        parameters = list(self.outline.trained.values())
        self.gradients = Gradients(parameters, self.buffers.size, 3 + len(self.outline.metrics), buffers)
        self.gradients.withdraw()
        self.hooks = self.gradients.hooks
        self.events = [torch.cuda.Event() for _ in range(len(self.gradients.buckets) + 1) if self.device.type == "cuda"]
        return self.gradients

    # A pass

    def key(self, step: int, place: int) -> int:
        """docs/pytorch.md gives this formula. A count, unlike a hash, repeats late in a CPU generator's 32 bits."""
        return (self.seed * 2654435769 + 2 * (step * (self.batch + 1) + place)) % 2**64

    def seed_with(self, key: int) -> None:
        seed_all(key)
        if self.device.type == "cuda":
            torch.cuda.manual_seed(key)

    def announce(self, step: int, place: int, indices: Sequence[int]) -> None:
        self.loader.announce(Order(step > 0, self.key(step, place) + 1, tuple(indices)))

    @contextmanager
    def turn(self, work: Pass) -> Iterator[Any]:
        """Lends the loop a micro-batch."""
        began, indices = time.perf_counter_ns(), work.indices
        order = Order(work.training, self.key(work.step, work.place) + 1, tuple(indices))
        self.loader.announce(order)
        for begin in () if work.training else range(work.place, self.outline.valid_samples, len(indices))[1:4]:
            self.announce(0, begin, range(begin, min(begin + len(indices), self.outline.valid_samples)))
        batch = self.loader.load(order)
        waited = time.perf_counter_ns() - began
        self.seed_with(self.key(work.step, work.place))
        if work.training:
            self.seek(work.step)  # A schedule that fails here lets the job save.
        versions = [parameter._version for parameter in self.parameters.values()]
        self.totals = [None] * (2 + len(self.outline.metrics))
        try:
            with self.mode_for(work):
                yield batch
            if self.totals[1] is None:
                raise InputError("each turn of the loop must call job.backward(loss), in evaluation too")
            self.expect_untouched(versions)
            sums = [math.nan if each is None else each for each in self.totals]
            if work.training:
                self.add_totals(work, [len(indices), *sums])
        finally:
            self.buffers.undo()
        if work.is_awaited:
            self.release(work, len(self.gradients.buckets) - 1)
        work.end([] if work.training else [float(each) for each in sums], waited)

    def expect_untouched(self, versions: list[int]) -> None:
        """Each worker has other micro-batches, so what the loop changes would differ between them."""
        self.optimizers.expect_untouched()
        for (name, parameter), version in zip(self.parameters.items(), versions, strict=True):
            if parameter._version != version:
                raise InputError(
                    f"the loop or the forward pass has changed {name}, as max_norm does in an Embedding; "
                    "change parameters in a hook of optimizer.register_step_post_hook"
                )
        if any(parameter.requires_grad for parameter in self.outline.idle):
            raise InputError("the loop has unfrozen a parameter; train it in a second job that loads this one's model")

    @contextmanager
    def mode_for(self, work: Pass) -> Iterator[None]:
        modes = [] if work.training else [(module, module.training) for module in self.model.modules()]
        if not work.training:
            self.model.eval()
        try:
            with torch.set_grad_enabled(work.training):
                yield
        finally:
            for module, training in modes:
                module.training = training

    def backward(self, work: Pass, loss: Tensor, count: Number) -> None:
        if self.totals[1] is not None:
            raise InputError("job.backward was called twice for one micro-batch; add the losses up, and call it once")
        if not work.training and self.model.training:
            raise InputError("the loop has called model.train() during an evaluation; call it once, before the loop")
        # A mean over nothing is NaN, and stays so when it is multiplied by its count.
        total = loss.detach().masked_fill(count == 0, 0) if isinstance(count, Tensor) else loss.detach() if count else 0
        self.totals[:2] = count, total
        if work.training:
            self.gradients.backward(loss, work.buffer, work.adds, lambda bucket: self.release(work, bucket))

    def release(self, work: Pass, bucket: int) -> None:
        if work.is_awaited:
            work.release(bucket, self.fence(bucket))

    def add_totals(self, work: Pass, values: list[Number]) -> None:
        self.buffers.add_change(self.gradients.changes(work.buffer), len(work.indices))
        for total, value in zip(self.gradients.totals(work.buffer), values, strict=True):
            total.add_(value.reshape(()) if isinstance(value, Tensor) else value)

    def fence(self, number: int) -> int:
        if not self.events:
            return 0
        self.events[number].record()
        return int(self.events[number].cuda_event)

    # A step

    def seek(self, step: int) -> float:
        return self.optimizers.seek((step - 1) // self.steps_a_tick)

    def clear(self, buffer: int) -> int:
        self.gradients.flat[buffer].zero_()
        return self.fence(-1)

    def add(self, into: int, other: int) -> None:
        self.gradients.flat[into].add_(self.gradients.flat[other])

    def measure(self, step: int) -> None:
        if not self.has_valid_weights:
            raise InputError(
                "the script has made other first weights in this process than in the coordinator's; "
                "seed whatever draws them with a fixed number"
            )
        gradients = self.gradients
        tail = gradients.flat[0][gradients.trained_size : gradients.end].double()
        counts = tail[gradients.uses_at - gradients.trained_size :]
        count = counts[len(gradients.parameters) + 1]
        scale = count.reciprocal().masked_fill(count <= 0, 0)
        norm = gradients.norm() * scale
        skips = ~(norm + tail[: len(tail) - len(self.outline.metrics)].sum()).isfinite()
        if self.clip:
            scale = scale * (self.clip / (norm + 1e-6)).clamp(max=1)
        report = torch.cat([norm[None], skips[None], counts]).to("cpu", non_blocking=True)
        arrived = torch.cuda.current_stream().record_event() if self.events else None
        self.measurements[step % STEPS_IN_FLIGHT] = Measurement(self.seek(step), scale.float(), skips, report, arrived)

    def result(self, step: int) -> list[float]:
        """The loss, the norm, the rate, whether it is skipped, and the metrics."""
        measurement = self.measurements[step % STEPS_IN_FLIGHT]
        norm, skips, *rest = measurement.values()
        _, count, *sums = rest[len(self.gradients.parameters) :]
        loss, *metrics = (each / count if count else 0 for each in sums)
        return [loss, norm, measurement.rate, skips, *metrics]

    def update(self, step: int) -> None:
        """Where it can, it queues the work without knowing the step's result, so that a GPU never runs dry."""
        measurement, uses = self.measurements[step % STEPS_IN_FLIGHT], None
        is_blind = bool(measurement.arrived and not measurement.arrived.query())
        is_blind &= self.optimizers.skip_on_device and self.gradients.all_were_used
        if not is_blind:
            _, skips, *uses = measurement.values()
            if skips:
                return
        self.is_untouched = False
        self.seed_with(self.key(step, self.batch))  # An optimizer may draw numbers too, and all must draw the same.
        self.buffers.commit(self.gradients.changes(0), self.gradients.totals(0)[0], measurement.skips)
        self.gradients.offer(measurement.scale, uses)
        self.optimizers.step(measurement.skips if is_blind else None)
        self.gradients.withdraw()
        self.buffers.adopt()  # A hook of the optimizer's may have moved them, as for an average of the weights.

    def synchronize(self) -> None:
        torch.cuda.current_stream().synchronize()

    # The state

    def model_state(self) -> Iterator[tuple[str, Outgoing]]:
        return ((name, outgoing(name, tensor)) for name, tensor in self.outline.state().items())

    def optimizer_state(self) -> Iterator[tuple[str, Outgoing]]:
        return self.optimizers.state()

    @torch.no_grad()
    def restore(self, model: Mapping[str, Incoming], optimizer: Mapping[str, Incoming]) -> None:
        tensors = self.outline.state()
        for name in tensors.keys() | model.keys():
            if name not in tensors or name not in model or model[name][1] != list(tensors[name].shape):
                raise InputError(f"the saved state and the model differ in {name}")
        self.optimizers.restore(optimizer, self.device)
        for name, tensor in tensors.items():
            tensor.copy_(incoming(model[name]))
        self.buffers.adopt()
        self.is_untouched, self.has_valid_weights = False, True

    def close(self) -> None:
        self.loader.close()
        for hook in (*self.hooks, *self.optimizers.hooks):
            hook.remove()
