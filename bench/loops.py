"""A PyTorch loop as a troupe.Job, beside the same loop under torchrun. They take turns, so that drift hits all."""

import json
import sys
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from statistics import median
from tempfile import mkdtemp

import machine
from findings import Finding
from processes import Log, Program
from recovery import WORKERS, kill_in_turn
from steps import KEEP_MEMORY
from workloads import WORKLOADS

SCRIPT = Path(__file__).with_name("torch_loop.py")


def as_job(name: str, device: str, workers: int, scratch: Path) -> tuple[Program, Log]:
    run = Path(mkdtemp(dir=scratch), "run")
    flags = ["--out", run, "--workers", workers, "--device", "cpu" if device == "cpu" else "cuda:0"]
    command = [sys.executable, "-m", "troupe", "run", SCRIPT, *flags, "--", name, device, workers]
    return Program(command, run.with_name("output.txt"), KEEP_MEMORY), Log(run / "log.jsonl")


def under_torchrun(name: str, device: str, workers: int, scratch: Path) -> list[float]:
    """Seconds a step, in windows. Its batch is on the device already, and it never waits for a GPU."""
    log = Path(mkdtemp(dir=scratch), "log.jsonl")
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    command = [*torchrun, f"--nproc-per-node={workers}", SCRIPT, name, device, workers, log]
    environment = KEEP_MEMORY | {"OMP_NUM_THREADS": str(max(1, machine.cores() // workers)), "GLOO_SOCKET_IFNAME": "lo"}
    with Program(command, log.with_name("output.txt"), environment) as program:
        return list(program.wait_for(lambda: Log(log).find("windows", 1))["seconds"])


def windows(name: str, device: str, started: tuple[Program, Log]) -> list[float]:
    """A job's seconds a step. The first window begins after twice the usual warm-up."""
    timing, (program, log) = WORKLOADS[name].timings[device], started
    marks = [timing.window * (2 * timing.warmup // timing.window + i) for i in range(2 * timing.windows + 1)]
    with program:
        program.wait_for(lambda: any(step["step"] >= marks[-1] for step in log.read("step")) or None)
    times = {step["step"]: step["time"] for step in log.read("step")}
    return [(times[end] - times[begin]) / timing.window for begin, end in pairwise(marks)]


def speeds(device: str, rounds: int, scratch: Path) -> Iterator[Finding]:
    for name, workers in [("cnn", 2), ("tiny-gpt", 2)] if device == "cpu" else [("gpt2", 1)]:
        ours, theirs = [], []
        for _ in range(rounds):
            theirs += under_torchrun(name, device, workers, scratch)
            ours += windows(name, device, as_job(name, device, workers, scratch))
        yield Finding(f"{name}: under torchrun, ms a step", 1000 * median(theirs))
        yield Finding(f"{name}: as a job, ms a step", 1000 * median(ours))
        yield Finding(f"{name}: the job's time over torchrun's", median(ours) / median(theirs), at_most=1.03, digits=3)


def recovery(device: str, kills: int, scratch: Path) -> Iterator[Finding]:
    program, log = as_job("cnn", device, WORKERS, scratch)

    def pids() -> list[int]:
        return [worker["pid"] for worker in json.loads(log.path.with_name("status.json").read_text())["workers"]]

    with program:
        result = kill_in_turn("troupe", program, log, pids, kills)
    yield Finding("s from a kill to the next step, median", median(result.seconds), at_most=0.5, digits=3)
    yield Finding("the longest", max(result.seconds), digits=3)
    yield Finding("steps repeated", sum(result.steps_repeated), at_most=0, digits=0)
