"""The time of a training step: Troupe and each of PyTorch's modes take turns, so that the machine's drift hits all."""

import math
import statistics
import sys
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from pathlib import Path
from tempfile import mkdtemp

import machine
from processes import BenchError, Log, Program, peak_resident_bytes
from troupe_job import TroupeJob, job_for
from workloads import MODES, WORKLOADS

# Keeps glibc from handing large blocks back to the kernel after each step, which costs PyTorch page faults.
KEEP_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(1 << 30), "MALLOC_TRIM_THRESHOLD_": str(4 << 30)}


@dataclass
class Result:
    workload: str
    trainer: str  # "troupe" or "pytorch"
    mode: str
    windows: list[float] = field(default_factory=list)  # Seconds a step.
    memory: int = 0  # Bytes, over all processes.
    first_steps: list[float] = field(default_factory=list)  # Seconds from each launch.
    error: str | None = None

    @property
    def seconds(self) -> float:
        return statistics.median(self.windows)


class Troupe:
    def __init__(self, troupe: Path, name: str, device: str, workers: int, scratch: Path) -> None:
        self.result = Result(name, "troupe", "1 worker" if workers == 1 else f"{workers} workers")
        self.troupe, self.device, self.workers = troupe, device, workers
        self.scratch = Path(mkdtemp(dir=scratch))

    def time_round(self) -> None:
        workload = WORKLOADS[self.result.workload]
        timing = workload.timings[self.device]
        job = job_for(workload, self.device, self.workers)
        in_use_before = machine.gpu_bytes_in_use() if self.device == "cuda" else 0
        with TroupeJob(self.troupe, job, self.device, self.workers, self.scratch) as run:
            run.wait_for(lambda: run.log.find("step", timing.steps))
            if self.device == "cuda":
                memory = machine.gpu_bytes_in_use() - in_use_before
            else:
                memory = sum(map(peak_resident_bytes, run.wait_for(run.worker_pids)))
        steps = run.log.read("step")[: timing.steps]
        if any(step.get("skipped") or step["workers"] != self.workers for step in steps):
            raise BenchError("a step was skipped, or lacked a worker")
        marks = [step["time"] for step in steps[timing.warmup - 1 :: timing.window]]
        self.result.windows += [(end - begin) / timing.window for begin, end in pairwise(marks)]
        self.result.memory = max(self.result.memory, memory)
        self.result.first_steps.append(steps[0]["time"] - run.started)


class Peer:
    """PyTorch in one mode. It starts compiling at once, and stays alive and idle between its rounds."""

    def __init__(self, name: str, mode: str, device: str, scratch: Path, stack: ExitStack) -> None:
        self.result = Result(name, "pytorch", mode)
        self.rounds = 0
        self.ranks: list[tuple[Program, Log]] = []
        folder, processes = Path(mkdtemp(dir=scratch)), MODES[mode].processes
        environment = KEEP_MEMORY | {
            "OMP_NUM_THREADS": str(max(1, machine.cores() // processes)),
            "GLOO_SOCKET_IFNAME": "lo",
        }
        for rank in range(processes):
            log = Log(folder / f"{rank}.jsonl")
            command = [sys.executable, Path(__file__).with_name("torch_steps.py"), name, mode, device, rank, log.path]
            self.ranks.append((stack.enter_context(Program(command, folder / f"{rank}.txt", environment)), log))

    def wait_until_ready(self) -> None:
        program, log = self.ranks[0]
        self.result.first_steps = [program.wait_for(lambda: log.find("ready", 1))["first_step"] - program.started]

    def time_round(self) -> None:
        self.rounds += 1
        for program, _ in self.ranks:
            program.tell("go")
        reports = [program.wait_for(partial(log.find, "round", self.rounds)) for program, log in self.ranks]
        if not math.isfinite(reports[0]["loss"]):
            raise BenchError("the loss is not finite")
        self.result.windows += reports[0]["windows"]
        self.result.memory = max(self.result.memory, sum(report["memory"] for report in reports))


def attempt(result: Result, action: Callable[[], None]) -> None:
    """One contestant's failure costs only its own row."""
    try:
        if not result.error:
            action()
    except BenchError as error:
        result.error = str(error)
        print(f"{result.workload}, {result.trainer}, {result.mode}: {error}", file=sys.stderr)


def measure(
    troupe: Path, peer_modes: dict[str, list[str]], device: str, workers: list[int], rounds: int, scratch: Path
) -> list[Result]:
    """Times each workload that `peer_modes` names."""
    contestants: list[Troupe | Peer] = []
    with ExitStack() as stack:
        for name, modes in peer_modes.items():
            contestants += [Troupe(troupe, name, device, count, scratch) for count in workers]
            contestants += [Peer(name, mode, device, scratch, stack) for mode in modes]
        for peer in contestants:
            if isinstance(peer, Peer):
                attempt(peer.result, peer.wait_until_ready)
        for _ in range(rounds):
            for contestant in contestants:
                attempt(contestant.result, contestant.time_round)
    return [contestant.result for contestant in contestants]


def table(results: list[Result]) -> list[list[str]]:
    """Speed and memory are relative to PyTorch's fastest mode on the same workload."""
    rows = [["workload", "trainer", "mode", "ms/step", "min-max", "speed", "GiB", "memory", "first step, s"]]
    for result in results:
        row = [result.workload, result.trainer, result.mode]
        rows.append(row)
        if result.error:
            row.append("failed")
            continue
        peers = [r for r in results if (r.workload, r.trainer, r.error) == (result.workload, "pytorch", None)]
        best = min(peers, key=lambda peer: peer.seconds, default=None)
        row += [
            f"{result.seconds * 1000:.4g}",
            f"{min(result.windows) * 1000:.3g}-{max(result.windows) * 1000:.3g}",
            f"{best.seconds / result.seconds:.2f}x" if best else "",
            f"{result.memory / (1 << 30):.2f}",
            f"{result.memory / best.memory:.2f}x" if best else "",
            ", then ".join(f"{seconds:.2f}" for seconds in result.first_steps[:2]),
        ]
    return rows
