"""A Llama of 1.2B parameters on one GPU: its plan, and its 15 GB of state on their way to the disk and to a joiner."""

import json
import os
import shutil
import statistics
import sys
import time
from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path
from tempfile import mkdtemp

import machine
from disturbances import join, kill, llama_job, most_added, new_worker, save, seconds_a_step, steady_peaks
from findings import MIB, Finding, memory_finding
from peaks import Peaks
from processes import Log, Program
from shapes import LLAMA_1B
from troupe_job import TroupeJob

JOB = llama_job(LLAMA_1B, "cuda", micro_batch=1, parts=2)
SAVE_EVERY = 100  # Steps.
BLOCK = 64 * MIB


def drop_from_page_cache(file: Path) -> None:
    with file.open("rb") as opened:
        os.posix_fadvise(opened.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def time_plain_disk(file: Path, size: int) -> tuple[float, float]:
    """The seconds to write and sync so many bytes, and those to read them."""
    block = bytearray(os.urandom(BLOCK))
    began = time.perf_counter()
    with file.open("wb") as sink:
        for offset in range(0, size, BLOCK):
            sink.write(memoryview(block)[: size - offset])
        sink.flush()
        os.fsync(sink.fileno())
    writing = time.perf_counter() - began

    drop_from_page_cache(file)
    began = time.perf_counter()
    with file.open("rb", buffering=0) as source:
        while source.readinto(block):
            pass
    reading = time.perf_counter() - began
    file.unlink()
    return writing, reading


def time_plain_broadcast(size: int, scratch: Path) -> float:
    folder = Path(mkdtemp(dir=scratch))
    log = Log(folder / "log.jsonl")
    command = [sys.executable, Path(__file__).with_name("torch_broadcast.py"), size, log.path]
    with ExitStack() as stack:
        ranks = [
            stack.enter_context(Program([*command, rank], folder / f"{rank}.txt", {"NCCL_SOCKET_IFNAME": "lo"}))
            for rank in range(2)
        ]
        return float(ranks[1].wait_for(lambda: log.find("broadcast", 1))["seconds"])


def planned_bytes(run: TroupeJob) -> int:
    flags = ["--workers", 1, "--memory", machine.ask_gpu("memory.total") + "MiB", "--json"]
    with Program([run.troupe, "plan", run.file, *flags], run.file.with_name("plan.json"), {}) as plan:
        plan.wait_for_success()
    return int(json.loads(plan.output.read_text())["bytes"]["total"])


def plan_and_pause(troupe: Path, scratch: Path) -> list[Finding]:
    idle = machine.gpu_bytes_in_use()
    with TroupeJob(troupe, JOB | {"checkpoint": {"every": SAVE_EVERY}}, "cuda", 1, scratch) as run:
        run.steps_since(0, 5)
        shown = machine.gpu_bytes_in_use() - idle
        steps = run.steps_since(0, 2 * SAVE_EVERY - 1)  # Up to the second save.
    shutil.rmtree(run.run)
    gaps = [later["time"] - step["time"] for step, later in pairwise(steps)]
    usual, saving = statistics.median(gaps[: SAVE_EVERY - 2]), gaps[SAVE_EVERY - 2 :]
    planned = planned_bytes(run)
    return [
        Finding("nvidia-smi shows, MiB", shown / MIB),
        Finding("troupe plan says, MiB", planned / MIB),
        Finding("they differ by, %", 100 * abs(planned / shown - 1), at_most=5),
        Finding("a periodic save pauses training for, s", max(saving) - usual, at_most=2),
        Finding(f"the {len(saving)} steps from there lose in all, s", sum(saving) - usual * len(saving)),
    ]


def save_and_resume(troupe: Path, scratch: Path) -> tuple[list[Finding], int]:
    """Also returns the bytes of the state."""
    with TroupeJob(troupe, JOB, "cuda", 1, scratch) as first:
        first.steps_since(0, 3)
        saved = save(first)
    writing, reading = time_plain_disk(first.run / "plain", saved.state)

    for file in first.run.glob("checkpoints/step-*/*"):
        drop_from_page_cache(file)
    with TroupeJob(troupe, JOB, "cuda", 1, scratch, resume=first) as run:
        with Peaks([new_worker(run, [])]) as peaks:
            steps = run.steps_since(run.started, 5)
        added = most_added(peaks.bytes, steady_peaks(run, 1))
        resuming = steps[0]["time"] - run.change_since(run.started, "joined") - seconds_a_step(steps[1:])
    shutil.rmtree(run.run)
    return [
        Finding("the state, MiB", saved.state / MIB),
        memory_finding("a save adds to the host's peak", saved.added, saved.state),
        memory_finding("a resume adds", added, saved.state),
        Finding("plainly writing and syncing it, s", writing),
        Finding("a save, s", saved.seconds, at_most=1.5 * writing),
        Finding("plainly reading it, s", reading),
        Finding("a resume, s", resuming, at_most=1.5 * reading),
    ], saved.state


def measure(troupe: Path, with_peer: bool, scratch: Path) -> list[Finding]:
    findings = plan_and_pause(troupe, scratch)
    on_disk, state = save_and_resume(troupe, scratch)
    # Under allreduce the joiner gets the whole state, as in the broadcast. Short steps blur its time less.
    job = JOB | {"train": JOB["train"] | {"strategy": "allreduce", "reduce_precision": "bf16"}}
    with TroupeJob(troupe, job, "cuda", 2, scratch) as run:
        run.steps_since(0, 1)
        joined = join(run, kill(run).replacement)
    findings += [*on_disk, memory_finding("a join adds to a worker's peak on the host", joined.added, state / 2)]
    if not with_peer:
        return [*findings, Finding("a join, s", joined.seconds)]
    broadcast = time_plain_broadcast(state, scratch)
    return [
        *findings,
        Finding("a plain broadcast, s", broadcast),
        Finding("a join, s", joined.seconds, 1.5 * broadcast),
    ]
