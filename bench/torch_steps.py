"""One process of PyTorch's side of the step benchmark. It compiles, then times a round of each mode that it is told."""

import argparse
import fcntl
import gc
import json
import os
import sys
import time
import traceback
from collections.abc import Callable
from dataclasses import replace
from itertools import cycle, pairwise
from pathlib import Path
from typing import Any

import torch
import torch._functorch.config

import machine
from processes import Event, peak_resident_bytes
from torch_blocks import add_lora, use_fp8
from torch_models import make_network, random_batch, with_padded_vocabulary
from torch_trainer import CapturedStep, Trainer
from workloads import MODES, WORKLOADS, Mode, Timing, Workload

Step = Callable[[], torch.Tensor]


class GpuTurns:
    """Lets processes compile together but use the GPU one at a time, so that each tunes its kernels in quiet."""

    def __init__(self, lock: Path) -> None:
        self.lock = lock.open("w")
        self.seconds_waited = 0.0
        # Or else each process would hold its activations while it compiles the backward pass.
        torch._functorch.config.force_non_lazy_backward_lowering = True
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
        torch.cuda.synchronize()
        torch.cuda.empty_cache()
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


def make_step(workload: Workload, mode: Mode, device: str) -> Step:
    with torch.device(device):
        network = make_network(with_padded_vocabulary(workload.model))
        if workload.lora_rank:
            add_lora(network, workload.lora_rank)
    if workload.fp8:
        use_fp8(network, device)
    trainer = Trainer(network, workload, mode, device)
    batches = cycle([trainer.place(random_batch(workload.model, workload.batch // mode.processes)) for _ in range(2)])
    step = CapturedStep(trainer, next(batches)) if mode.graph else trainer.step
    return lambda: step(next(batches))


def free_memory() -> None:
    gc.collect()
    torch.cuda.empty_cache()


class Contestant:
    """One mode. If it compiles by block, it has a model only during a round, so that large ones can share a GPU."""

    def __init__(self, workload: Workload, mode: Mode, device: str) -> None:
        self.workload, self.mode, self.device = workload, mode, device
        self.kept: Step | None = None

    def compile(self) -> float | None:
        """Returns when the first step of the whole model ended, if it has made one."""
        if self.mode.by_block:
            one_block = replace(self.workload, model=self.workload.model | {"layers": 1})
            try:
                make_step(one_block, self.mode, self.device)().item()
            except Exception:  # Its round tries again, and reports the fault without ending the other modes.
                traceback.print_exc()
            return None
        self.kept = make_step(self.workload, self.mode, self.device)
        self.kept().item()
        first_step = time.time()
        for _ in range(3):
            self.kept().item()
        return first_step

    def time_round(self) -> Event:
        on_gpu = self.device == "cuda"
        step = self.kept or make_step(self.workload, self.mode, self.device)
        free_memory()
        if on_gpu and not self.mode.graph and self.mode.compile != "reduce-overhead":
            torch.cuda.reset_peak_memory_stats()  # Forgets the tuning. A replayed graph would show no memory at all.
        windows = time_windows(step, self.workload.timings[self.device], on_gpu)
        return {
            "windows": windows,
            "tensors": torch.cuda.max_memory_allocated() if on_gpu else 0,
            "memory": machine.gpu_bytes_in_use() if on_gpu else peak_resident_bytes(os.getpid()),
            "loss": step().item(),
        }


def outcome_of_round(contestant: Contestant) -> Event:
    try:
        return contestant.time_round()
    except torch.OutOfMemoryError:
        return {"too_large": True}
    except Exception:
        return {"error": traceback.format_exc(limit=-6)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("workload", "device"):
        parser.add_argument(name)
    parser.add_argument("rank", type=int)
    parser.add_argument("log", type=Path, help="in a folder of its own, beside those of the other peers")
    parser.add_argument("modes", nargs="+")
    args = parser.parse_args()
    contestants = {mode: Contestant(WORKLOADS[args.workload], MODES[mode], args.device) for mode in args.modes}

    def report(**event: object) -> None:
        with args.log.open("a") as log:
            log.write(json.dumps(event) + "\n")

    if (processes := MODES[args.modes[0]].processes) > 1:
        meeting = args.log.with_name("rendezvous").as_uri()
        torch.distributed.init_process_group("gloo", meeting, rank=args.rank, world_size=processes)
    torch.manual_seed(args.rank)

    turns = GpuTurns(args.log.parents[1] / "gpu.lock") if args.device == "cuda" else None
    if turns:
        turns.take()
    for contestant in contestants.values():
        first_step = contestant.compile()
        free_memory()
    if turns:
        turns.give_up()
    report(
        event="ready", time=time.time(), first_step=first_step and first_step - (turns.seconds_waited if turns else 0)
    )

    for line in sys.stdin:
        outcome = outcome_of_round(contestants[line.strip()])
        free_memory()
        report(event="round", **outcome)


if __name__ == "__main__":
    main()
