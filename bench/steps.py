"""The time of a training step: Troupe and each of PyTorch's modes take turns, so that the machine's drift hits all."""

import math
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from itertools import pairwise
from pathlib import Path
from tempfile import mkdtemp

import machine
from processes import BenchError, Log, Program, peak_resident_bytes
from step_results import Result, summary
from troupe_job import TroupeJob, job_for, set_flags
from workloads import MODES, WORKLOADS

# Keeps glibc from handing large blocks back to the kernel after each step, which costs PyTorch page faults.
KEEP_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(1 << 30), "MALLOC_TRIM_THRESHOLD_": str(4 << 30)}


def attempt(results: list[Result], action: Callable[[], None]) -> None:
    """One contestant's failure costs only its own rows."""
    try:
        if any(not result.error and not result.too_large for result in results):
            action()
    except BenchError as error:
        for result in results:
            result.error = str(error)


class Troupe:
    def __init__(self, troupe: Path, name: str, device: str, workers: int, settings: list[str], scratch: Path) -> None:
        self.result = Result(name, "troupe", "1 worker" if workers == 1 else f"{workers} workers")
        self.device, self.workers = device, workers
        job, caches = job_for(WORKLOADS[name], device, workers), Path(mkdtemp(dir=scratch))
        self.start = partial(TroupeJob, troupe, job, device, workers, caches, flags=set_flags(settings))

    def take_turn(self, is_last: bool) -> Iterator[Result]:
        attempt([self.result], self.time_round)
        if is_last and len(self.result.first_steps) == 1:
            attempt([self.result], self.time_warm_start)
        yield self.result

    def time_round(self) -> None:
        timing = WORKLOADS[self.result.workload].timings[self.device]
        in_use_before = machine.gpu_bytes_in_use() if self.device == "cuda" else 0
        with self.start() as run:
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

    def time_warm_start(self) -> None:
        with self.start() as run:
            self.result.first_steps.append(run.wait_for(lambda: run.log.find("step", 1))["time"] - run.started)


class Peer:
    """PyTorch in one mode, or in several that share what they compile. It starts compiling at once."""

    def __init__(self, name: str, modes: list[str], device: str, scratch: Path, stack: ExitStack) -> None:
        self.results = [Result(name, "pytorch", mode) for mode in modes]
        self.on_gpu, self.rounds = device == "cuda", 0
        self.memory: dict[str, int] = {}  # By mode, in the last round.
        self.alive = stack.enter_context(ExitStack())
        self.ranks: list[tuple[Program, Log]] = []
        folder, processes = Path(mkdtemp(dir=scratch)), MODES[modes[0]].processes
        environment = KEEP_MEMORY | {
            "OMP_NUM_THREADS": str(max(1, machine.cores() // processes)),
            "GLOO_SOCKET_IFNAME": "lo",
        }
        for rank in range(processes):
            log = Log(folder / f"{rank}.jsonl")
            command = [sys.executable, Path(__file__).with_name("torch_steps.py"), name, device, rank, log.path, *modes]
            self.ranks.append((self.alive.enter_context(Program(command, folder / f"{rank}.txt", environment)), log))

    def wait_until_ready(self) -> None:
        (program, log), first = self.ranks[0], self.results[0]
        ready = program.wait_for(lambda: log.find("ready", 1))
        first.first_steps = [ready["first_step"] - program.started] if ready["first_step"] else []
        print(f"{first.workload}, pytorch, {first.mode}: ready in {ready['time'] - program.started:.0f} s", flush=True)

    def take_turn(self, is_last: bool) -> Iterator[Result]:
        for result in self.results:
            attempt([result], partial(self.time_round, result))
        if is_last:
            self.end()
        yield from self.results

    def time_round(self, result: Result) -> None:
        self.rounds += 1
        for program, _ in self.ranks:
            program.tell(result.mode)
        reports = [program.wait_for(partial(log.find, "round", self.rounds)) for program, log in self.ranks]
        for report in reports:
            if "error" in report or not math.isfinite(report.get("loss", 0)):
                raise BenchError(report.get("error", "the loss is not finite"))
        result.too_large = any("too_large" in report for report in reports)
        if not result.too_large:
            result.windows += reports[0]["windows"]
            result.tensors = max(result.tensors, reports[0]["tensors"])
            self.memory[result.mode] = sum(report["memory"] for report in reports)

    def end(self) -> None:
        """On a GPU its memory is all that was in use in its round, less what still is without it."""
        self.alive.close()
        of_others = machine.gpu_bytes_in_use() if self.on_gpu else 0
        for result in self.results:
            result.memory = self.memory.get(result.mode, of_others) - of_others


def by_process(modes: list[str]) -> list[list[str]]:
    shared = [mode for mode in modes if MODES[mode].by_block]
    return [[mode] for mode in modes if mode not in shared] + ([shared] if shared else [])


def measure(
    troupe: Path,
    peer_modes: dict[str, list[str]],
    device: str,
    workers: list[int],
    rounds: int,
    settings: list[str],
    scratch: Path,
) -> Iterator[list[Result]]:
    """Times each workload that `peer_modes` names. After each turn it prints a line, and yields all results so far."""
    contestants: list[Troupe | Peer] = []
    results: list[Result] = []
    with ExitStack() as stack:
        for name, modes in peer_modes.items():
            contestants += [Troupe(troupe, name, device, count, settings, scratch) for count in workers]
            contestants += [Peer(name, group, device, scratch, stack) for group in by_process(modes)]
        for peer in contestants:
            if isinstance(peer, Peer):
                attempt(peer.results, peer.wait_until_ready)
        for number in range(1, rounds + 1):
            for contestant in contestants:
                for result in contestant.take_turn(is_last=number == rounds):
                    results += [result] if number == 1 else []
                    print(summary(result), flush=True)
                    yield results
