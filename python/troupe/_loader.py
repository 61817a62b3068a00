"""Micro-batches of a map-style data set. Each follows from its indices and its seed, whichever process makes it."""

import random
import signal
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import torch
from torch import Tensor

from . import _native
from ._script import seed_all

MOST_AHEAD = 8  # Micro-batches.


class Dataset(Protocol):
    def __len__(self) -> int: ...
    def __getitem__(self, index: int, /) -> Any: ...


@dataclass(frozen=True)
class Order:
    training: bool
    seed: int
    indices: tuple[int, ...]


@contextmanager
def own_random_numbers() -> Iterator[None]:
    numpy = sys.modules.get("numpy")
    states = torch.get_rng_state(), random.getstate(), numpy and numpy.random.get_state()
    try:
        yield
    finally:
        torch.set_rng_state(states[0])
        random.setstate(states[1])
        if numpy:
            numpy.random.set_state(states[2])


@dataclass
class Samples:
    train: Dataset
    valid: Dataset | None
    collate: Callable[[list[Any]], Any]
    seconds_each: float = 0

    def make(self, order: Order) -> Any:
        dataset: Any = self.train if order.training else self.valid
        seed_all(order.seed)
        if fetch_all := getattr(dataset, "__getitems__", None):
            return self.collate(fetch_all(list(order.indices)))
        return self.collate([dataset[index] for index in order.indices])

    def examples(self) -> list[Any]:
        """A few from all over. It also notes how long one takes."""
        found = []
        began = time.perf_counter()
        with own_random_numbers():
            seed_all(0)
            for dataset in (each for each in (self.train, self.valid) if each is not None):
                count = min(len(dataset), 16)
                found += [dataset[i * len(dataset) // count] for i in range(count)]
        self.seconds_each = (time.perf_counter() - began) / len(found)
        return found


class Loader:
    """Loads in processes of its own, ahead as far as it is told; or on the spot.

    They fork at once, so they share neither the worker's links nor a file that the data set opens for its first sample.
    """

    samples_of_process: ClassVar[Samples]

    def __init__(self, samples: Samples, processes: int, device: torch.device) -> None:
        self.samples, self.device = samples, device
        self.ahead: dict[Order, Future[Any]] = {}
        self.pool = None
        if processes > 0:
            context = torch.multiprocessing.get_context("fork")
            self.pool = ProcessPoolExecutor(processes, context, Loader.begin_process, (samples,))
            self.pool.submit(int).result()

    @staticmethod
    def begin_process(samples: Samples) -> None:
        _native.die_with_parent()
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGHUP):
            signal.signal(number, signal.SIG_IGN)
        torch.set_num_threads(1)
        Loader.samples_of_process = samples

    @staticmethod
    def make_in_process(order: Order) -> Any:
        return Loader.samples_of_process.make(order)

    def announce(self, order: Order) -> None:
        if self.pool is None or order in self.ahead:
            return
        if len(self.ahead) == MOST_AHEAD:
            self.ahead.pop(next(iter(self.ahead))).cancel()
        self.ahead[order] = self.pool.submit(Loader.make_in_process, order)

    def load(self, order: Order) -> Any:
        """On the device."""
        self.announce(order)
        return self.place(self.ahead.pop(order).result() if self.pool else self.samples.make(order))

    def place(self, part: Any) -> Any:
        if self.device.type == "cpu":
            return part
        if isinstance(part, Tensor):
            return (part.pin_memory() if part.is_cpu else part).to(self.device, non_blocking=True)
        if type(part) is dict:
            return {name: self.place(each) for name, each in part.items()}
        if isinstance(part, list | tuple):
            return getattr(part, "_make", type(part))(map(self.place, part))
        if hasattr(part, "to"):
            return part.to(self.device)
        return self.place(dict(part)) if isinstance(part, Mapping) else part

    def close(self) -> None:
        """It then loads on the spot."""
        if self.pool:
            self.pool.shutdown(cancel_futures=True)
        self.pool = None
