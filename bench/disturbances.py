"""Does to a running job what users and failures do, and measures what each costs."""

import os
import signal
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from peaks import Peaks, peaks_during
from processes import BenchError, Event, family, is_running
from shapes import Section
from troupe_job import ENDLESS, TroupeJob, job_for
from workloads import ADAMW, Workload


def llama_job(model: Section, device: str, micro_batch: int, parts: int, **train: object) -> dict[str, Section]:
    """AdamW, with so many micro-batches a step. It saves only when it is stopped, and drops nobody for silence."""
    job = job_for(Workload(model, micro_batch * parts, ADAMW, clip=None, timings={}), device, parts)
    return job | {"train": job["train"] | train, "checkpoint": {"every": ENDLESS}, "cluster": {"dead_after": "10min"}}


def seconds_a_step(steps: list[Event]) -> float:
    return float(steps[-1]["time"] - steps[0]["time"]) / (len(steps) - 1)


def living_workers(run: TroupeJob, count: int) -> list[int]:
    return run.wait_for(lambda: pids if len(pids := list(filter(is_running, run.worker_pids()))) == count else None)


def steady_peaks(run: TroupeJob, workers: int) -> dict[int, int]:
    """Of each worker, over at least one whole step."""
    return peaks_during(living_workers(run, workers), lambda: run.steps_since(time.time(), 2, workers))


def most_added(peaks: dict[int, int], steady: dict[int, int]) -> int:
    return max(peaks[pid] - steady[pid] for pid in steady)


def new_worker(run: TroupeJob, known: list[int]) -> int:
    """Waits for the job to start another worker's process, and finds it before that can have loaded anything."""
    while run.process.poll() is None:
        for pid in set(family(run.process.pid)) - set(known):
            with suppress(OSError):
                if b"worker" in Path(f"/proc/{pid}/cmdline").read_bytes().split(b"\0"):
                    return pid
        time.sleep(0.005)
    raise BenchError(f"ended without starting a worker:\n{run.output.read_text()}")


@dataclass
class Kill:
    seconds: float  # That the job has lost.
    replacement: int  # It is held back, so that its join can be measured apart.


def kill(run: TroupeJob) -> Kill:
    """Kills a worker in the middle of a step. The loss is taken over two steps, since copies are made again in them."""
    pids = living_workers(run, run.workers)
    time.sleep(seconds_a_step(run.steps_since(time.time(), 2)) / 2)
    killed_at = time.time()
    os.kill(pids[-1], signal.SIGKILL)
    replacement = new_worker(run, pids)
    os.kill(replacement, signal.SIGSTOP)
    after = run.steps_since(killed_at, 4, run.workers - 1)
    before = next(step for step in run.log.read("step") if step["step"] == after[0]["step"] - 1)
    return Kill(after[1]["time"] - before["time"] - 2 * seconds_a_step(after[1:]), replacement)


@dataclass
class Join:
    seconds: float  # For which the job stood still.
    added: int  # Bytes, to the peak of the worker to which it added most, be that the newcomer.


def join(run: TroupeJob, replacement: int) -> Join:
    steady = steady_peaks(run, run.workers - 1)
    with Peaks([*steady, replacement]) as peaks:
        os.kill(replacement, signal.SIGCONT)
        after = run.steps_since(time.time(), 3)
    steady[replacement] = steady_peaks(run, run.workers)[replacement]
    before = next(step for step in run.log.read("step") if step["step"] == after[0]["step"] - 1)
    return Join(after[0]["time"] - before["time"] - seconds_a_step(after), most_added(peaks.bytes, steady))


@dataclass
class Save:
    seconds: float  # From starting `troupe stop` to its end.
    added: int
    state: int  # The checkpoint's bytes.


def save(run: TroupeJob) -> Save:
    steady = steady_peaks(run, run.workers)
    began = time.time()
    peaks = peaks_during(steady, run.stop)
    return Save(time.time() - began, most_added(peaks, steady), run.checkpoint_bytes())


def expect_no_step_repeated(run: TroupeJob) -> None:
    if repeats := [line for line in run.output.read_text().splitlines() if "going back" in line]:
        raise BenchError(f"repeated committed steps: {repeats[0]}")
