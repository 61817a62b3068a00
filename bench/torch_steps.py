"""One process of PyTorch's side of the step benchmark. It warms up, then times a round for each line of its input."""

import argparse
import fcntl
import json
import os
import sys
import time
from collections.abc import Callable
from itertools import cycle, pairwise
from pathlib import Path
from typing import Any

import torch

from processes import peak_resident_bytes
from torch_models import make_network, random_batch, with_padded_vocabulary
from torch_trainer import CapturedStep, Trainer
from workloads import MODES, WORKLOADS, Timing


class GpuTurns:
    """Lets processes compile together but use the GPU one at a time, so that each tunes its kernels in quiet."""

    def __init__(self, lock: Path) -> None:
        self.lock = lock.open("w")
        self.seconds_waited = 0.0
        torch._dynamo.callback_handler.register_start_callback(self.unless_recording(self.give_up))
        torch._dynamo.callback_handler.register_end_callback(self.unless_recording(self.take))

    @staticmethod
    def unless_recording(action: Callable[[], None]) -> Callable[[torch._dynamo.callback.CallbackArgs], None]:
        return lambda args: action() if args.callback_trigger.name in ("DYNAMO", "LAZY_BACKWARD") else None

    def take(self) -> None:
        began = time.monotonic()
        fcntl.flock(self.lock, fcntl.LOCK_EX)
        self.seconds_waited += time.monotonic() - began

    def give_up(self) -> None:
        fcntl.flock(self.lock, fcntl.LOCK_UN)


def time_windows(step: Callable[[], object], timing: Timing, on_gpu: bool) -> list[float]:
    """Seconds a step in each window. On a GPU the windows end at events in its queue, so that it never runs dry."""
    marks: list[Any] = []
    for steps in [timing.warmup, *[timing.window] * timing.windows]:
        for _ in range(steps):
            step()
        if on_gpu:
            marks.append(torch.cuda.current_stream().record_event(torch.cuda.Event(enable_timing=True)))
        else:
            marks.append(time.perf_counter())
    if on_gpu:
        torch.cuda.synchronize()
        marks = [marks[0].elapsed_time(mark) / 1000 for mark in marks]
    return [(end - begin) / timing.window for begin, end in pairwise(marks)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("workload", "mode", "device"):
        parser.add_argument(name)
    parser.add_argument("rank", type=int)
    parser.add_argument("log", type=Path, help="in a folder of its own, beside those of the other peers")
    args = parser.parse_args()
    workload, mode, on_gpu = WORKLOADS[args.workload], MODES[args.mode], args.device == "cuda"

    def report(**event: object) -> None:
        with args.log.open("a") as log:
            log.write(json.dumps(event) + "\n")

    if mode.processes > 1:
        meeting = args.log.with_name("rendezvous").as_uri()
        torch.distributed.init_process_group("gloo", meeting, rank=args.rank, world_size=mode.processes)
    torch.manual_seed(args.rank)
    trainer = Trainer(make_network(with_padded_vocabulary(workload.model)), workload, mode, args.device)
    batches = cycle([trainer.place(random_batch(workload.model, workload.batch // mode.processes)) for _ in range(2)])

    turns = GpuTurns(args.log.parents[1] / "gpu.lock") if on_gpu else None
    if turns:
        turns.take()
    step = CapturedStep(trainer, next(batches)) if mode.graph else trainer.step
    step(next(batches)).item()
    first_step = time.time() - (turns.seconds_waited if turns else 0)
    for _ in range(3):
        step(next(batches)).item()
    if turns:
        torch.cuda.empty_cache()
        turns.give_up()
    report(event="ready", first_step=first_step)

    for _ in sys.stdin:
        if on_gpu and not mode.graph and mode.compile != "reduce-overhead":
            torch.cuda.reset_peak_memory_stats()  # Forgets the tuning. A replayed graph would show no memory at all.
        windows = time_windows(lambda: step(next(batches)), workload.timings[args.device], on_gpu)
        memory = torch.cuda.max_memory_allocated() if on_gpu else peak_resident_bytes(os.getpid())
        loss = step(next(batches)).item()
        torch.cuda.empty_cache()
        report(event="round", windows=windows, memory=memory, loss=loss)


if __name__ == "__main__":
    main()
