"""`fully_sharded` on two CPU workers beside PyTorch's FSDP2 on Gloo. They take turns, so that drift hits all."""

import json
import statistics
import sys
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from tempfile import mkdtemp

import machine
from disturbances import llama_job, seconds_a_step
from findings import Finding
from processes import Log, Program
from shapes import LLAMA_100M
from steps import KEEP_MEMORY
from troupe_job import TroupeJob

WORKERS = 2
MICRO_BATCHES = (1, 4)  # A worker has one a step. The smaller it is, the more of the step is sharding.


def time_troupe(troupe: Path, micro_batch: int, copies: int, threads: int, scratch: Path) -> float:
    job = llama_job(LLAMA_100M, "cpu", micro_batch, WORKERS, strategy="fully_sharded", copies=copies)
    with TroupeJob(troupe, job, "cpu", WORKERS, scratch, flags=["--threads", threads]) as run:
        return seconds_a_step(run.steps_since(0, 4)[1:])


def compare(troupe: Path, micro_batch: int, modes: list[str], rounds: int, scratch: Path) -> list[Finding]:
    folder, threads = Path(mkdtemp(dir=scratch)), max(1, machine.cores() // WORKERS)
    log = Log(folder / "log.jsonl")
    environment = KEEP_MEMORY | {"OMP_NUM_THREADS": str(threads), "GLOO_SOCKET_IFNAME": "lo"}
    command = [sys.executable, Path(__file__).with_name("torch_fsdp.py"), json.dumps(LLAMA_100M), micro_batch, log.path]
    ours: dict[int, list[float]] = {1: [], 2: []}
    with ExitStack() as stack:
        ranks = [
            stack.enter_context(Program([*command, WORKERS, rank, *modes], folder / f"{rank}.txt", environment))
            for rank in range(WORKERS if modes else 0)
        ]
        for number in range(1, rounds + 1):
            for rank in ranks:
                rank.tell("go")
            if ranks:
                ranks[0].wait_for(partial(log.find, "round", number))
            for copies, times in ours.items():
                times.append(time_troupe(troupe, micro_batch, copies, threads, scratch))

    reports = [report["seconds"] for report in log.read("round")]
    peers = {name: statistics.median(report[name] for report in reports) for name in (reports[0] if reports else [])}
    findings = [Finding("tokens a worker and step", micro_batch * LLAMA_100M["context"])]
    findings += [Finding(f"FSDP2, {name}, s a step", seconds) for name, seconds in peers.items()]
    for copies, times in ours.items():
        name, seconds = "one copy" if copies == 1 else "two copies", statistics.median(times)
        findings.append(Finding(f"fully_sharded, {name}, s a step", seconds))
        if peers:
            findings.append(Finding(f"{name}: speed beside FSDP2's best", min(peers.values()) / seconds, at_least=1.3))
    return findings


def measure(troupe: Path, modes: list[str], rounds: int, scratch: Path) -> list[Finding]:
    return [finding for size in MICRO_BATCHES for finding in compare(troupe, size, modes, rounds, scratch)]
