"""What sharded state costs and saves on CPU workers: a Llama of 100M parameters, in f32 with AdamW."""

import statistics
from pathlib import Path

from disturbances import expect_no_step_repeated, join, kill, living_workers, llama_job, save, seconds_a_step
from findings import MIB, Finding, memory_finding
from peaks import Peaks
from processes import peak_resident_bytes
from shapes import LLAMA_100M
from troupe_job import TroupeJob

WORKERS = 4


def start(troupe: Path, copies: int, micro_batch: int, parts_each: int, scratch: Path) -> TroupeJob:
    job = llama_job(LLAMA_100M, "cpu", micro_batch, parts_each * WORKERS, strategy="fully_sharded", copies=copies)
    return TroupeJob(troupe, job, "cpu", WORKERS, scratch)


def peak_of_a_worker(run: TroupeJob) -> int:
    """From its start."""
    with run:
        run.steps_since(0, 2)
        return max(map(peak_resident_bytes, living_workers(run, run.workers)))


def measure(troupe: Path, scratch: Path) -> list[Finding]:
    with start(troupe, 2, 1, 3, scratch) as run, Peaks([run.process.pid]) as coordinator:
        step = seconds_a_step(run.steps_since(0, 4)[1:])
        killed = kill(run)
        joined = join(run, killed.replacement)
        saved = save(run)
    expect_no_step_repeated(run)

    sharded = peak_of_a_worker(start(troupe, 1, 1, 1, scratch))
    lone = peak_of_a_worker(TroupeJob(troupe, llama_job(LLAMA_100M, "cpu", 1, WORKERS), "cpu", 1, scratch))
    return [
        Finding("the state, MiB", saved.state / MIB),
        memory_finding("a save adds to a worker's peak", saved.added, saved.state / WORKERS),
        memory_finding("a join adds to a worker's peak", joined.added, saved.state / WORKERS),
        Finding("the coordinator's peak, MiB", coordinator.bytes[run.process.pid] / MIB, at_most=300),
        Finding("a lone worker's peak, MiB", lone / MIB),
        Finding("that of one of 4 with one copy, MiB", sharded / MIB, at_most=lone / MIB / 2),
        Finding("a step of 3 micro-batches a worker, s", step),
        Finding("a kill costs, steps", killed.seconds / step, at_most=3),
        Finding("a join costs, steps", joined.seconds / step),
    ]


def second_copy(troupe: Path, rounds: int, scratch: Path) -> list[Finding]:
    """Each worker has 8 micro-batches of 512 tokens."""
    times: dict[int, list[float]] = {1: [], 2: []}
    for copies in [1, 2] * rounds:
        with start(troupe, copies, 2, 8, scratch) as run:
            times[copies].append(seconds_a_step(run.steps_since(0, 3)))
    one, two = (statistics.median(times[copies]) for copies in (1, 2))
    return [
        Finding("a step with one copy, s", one),
        Finding("a step with two, s", two),
        Finding("the second costs, %", 100 * (two / one - 1), at_most=5),
    ]
