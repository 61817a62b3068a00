"""What several CPU workers of one thread each gain and cost: scaling beside DDP, a slow worker, the vote, `exact`."""

import json
import os
import re
import statistics
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from tempfile import mkdtemp
from urllib.request import ProxyHandler, build_opener

import machine
from processes import BenchError, Event, Log, Program
from shapes import Section
from steps import KEEP_MEMORY
from troupe_job import TroupeJob, job_for
from workloads import WORKLOADS

Job = dict[str, Section]


def cpu_job(name: str, batch: int, micro_batches: int, **train: object) -> Job:
    job = job_for(replace(WORKLOADS[name], batch=batch), "cpu", micro_batches)
    return job | {"train": job["train"] | train}


@contextmanager
def on_cores(count: int) -> Iterator[list[int]]:
    """What is started within has only this many cores, or all if there are fewer."""
    allowed = os.sched_getaffinity(0)
    cores = sorted(allowed)[:count]
    os.sched_setaffinity(0, cores)
    try:
        yield cores
    finally:
        os.sched_setaffinity(0, allowed)


def time_steps(run: TroupeJob, warmup: int, steps: int) -> float:
    """The mean seconds of some steps, after a few more from now."""
    first = len(run.log.read("step")) + warmup
    begin = run.wait_for(lambda: run.log.find("step", first))
    end = run.wait_for(lambda: run.log.find("step", first + steps))
    return float(end["time"] - begin["time"]) / steps


def time_job(troupe: Path, job: Job, workers: int, steps: int, scratch: Path) -> float:
    with on_cores(workers), TroupeJob(troupe, job, "cpu", workers, scratch) as run:
        return time_steps(run, 3, steps)


def time_ddp(name: str, workers: int, scratch: Path) -> float:
    folder = Path(mkdtemp(dir=scratch))
    log = Log(folder / "log.jsonl")
    environment = KEEP_MEMORY | {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}
    command = [sys.executable, Path(__file__).with_name("torch_scaling.py"), name, log.path, workers]
    with on_cores(workers), ExitStack() as stack:
        ranks = [
            stack.enter_context(Program([*command, rank], folder / f"{rank}.txt", environment))
            for rank in range(workers)
        ]
        return float(statistics.mean(ranks[0].wait_for(lambda: log.find("round", 1))["windows"]))


def scaling(troupe: Path, counts: list[int], rounds: int, with_ddp: bool, scratch: Path) -> list[Event]:
    """Each worker has a whole batch of tiny GPT, so steps of the same length as a lone worker's would be 100%."""
    name = "tiny-gpt"
    batch, steps = WORKLOADS[name].batch, WORKLOADS[name].timings["cpu"].windows
    times: dict[tuple[str, int], list[float]] = {}
    for count in sorted({1, *counts}) * rounds:
        job = cpu_job(name, batch * count, count)
        times.setdefault(("troupe", count), []).append(time_job(troupe, job, count, steps, scratch))
        if with_ddp:
            times.setdefault(("pytorch ddp", count), []).append(time_ddp(name, count, scratch))
    medians = {key: statistics.median(seconds) for key, seconds in sorted(times.items())}
    return [
        {
            "trainer": trainer,
            "workers": count,
            "ms/step": 1000 * seconds,
            "samples/s": batch * count / seconds,
            "% of linear": 100 * medians[trainer, 1] / seconds,
        }
        for (trainer, count), seconds in medians.items()
    ]


def pin(pid: int, core: int) -> None:
    for thread in Path(f"/proc/{pid}/task").iterdir():
        os.sched_setaffinity(int(thread.name), [core])


def uneven(troupe: Path, scratch: Path) -> list[Event]:
    """One worker has to share its core with two busy loops, which leaves it a third of its speed."""
    workers = min(4, machine.cores())
    results = []
    for balance in (True, False):
        job = cpu_job("cnn", 1024, 32) | {"cluster": {"balance": balance}}
        with on_cores(workers) as cores, TroupeJob(troupe, job, "cpu", workers, scratch) as run, ExitStack() as stack:
            time_steps(run, 1, 1)
            for pid, core in zip(run.worker_pids(), cores, strict=True):
                pin(pid, core)
            healthy = time_steps(run, 3, 20)
            for _ in range(2):
                loop = Program([sys.executable, "-c", "while True: pass"], scratch / "loop.txt", {})
                pin(stack.enter_context(loop).process.pid, cores[-1])
            slowed = time_steps(run, 12, 20)
        results.append(
            {
                "assignment": "by speed" if balance else "even",
                "workers": workers,
                "healthy, ms/step": 1000 * healthy,
                "one slow, ms/step": 1000 * slowed,
                "% of throughput": 100 * healthy / slowed,
                "% of capacity": 100 * (workers - 2 / 3) / workers,
            }
        )
    return results


def share_of_votes(run: TroupeJob, seconds: float) -> float:
    """Of a worker's time: from casting a vote to hearing of the commit."""
    address = json.loads((run.run / "status.json").read_text())["metrics"]
    totals = []
    for pause in (2, seconds):  # Heartbeats bring the figures, once a second.
        time.sleep(pause)
        page = build_opener(ProxyHandler({})).open(address).read().decode()
        series = (re.findall(rf"^troupe_{name}_seconds_total\S+ (\S+)", page, re.M) for name in ("vote", "worker"))
        totals.append([sum(map(float, values)) for values in series])
    votes, everything = (after - before for before, after in zip(*totals, strict=True))
    return float(votes / everything)


def overheads(troupe: Path, counts: list[int], rounds: int, scratch: Path) -> list[Event]:
    results = []
    for name, steps in (("cnn", 40), ("tiny-gpt", 5)):
        for workers in counts:
            plain, exact = (cpu_job(name, WORKLOADS[name].batch, 8, exact=exact) for exact in (False, True))
            times = [time_job(troupe, job, workers, steps, scratch) for job in [plain, exact] * rounds]
            with on_cores(workers), TroupeJob(troupe, plain, "cpu", workers, scratch) as run:
                time_steps(run, 1, 1)
                votes = share_of_votes(run, 4)
            seconds, exact_seconds = statistics.median(times[::2]), statistics.median(times[1::2])
            results.append(
                {
                    "workload": name,
                    "workers": workers,
                    "micro-batches": 8,
                    "ms/step": 1000 * seconds,
                    "vote, %": 100 * votes,
                    "exact, ms/step": 1000 * exact_seconds,
                    "exact, % more": 100 * (exact_seconds / seconds - 1),
                }
            )
    return results


def crowd(troupe: Path, workers: int, scratch: Path) -> list[Event]:
    """So many real processes, on a model so small that a step is nearly all coordination."""
    job = cpu_job("cnn", workers, workers) | {"model": {"kind": "cnn", "channels": [4, 4], "hidden": [16]}}
    with TroupeJob(troupe, job | {"cluster": {"dead_after": "1min"}}, "cpu", workers, scratch) as run:
        run.wait_for(lambda: run.log.find("step", 50))
    steps = run.log.read("step")
    if any(step["workers"] != workers for step in steps):
        raise BenchError("lacked a worker in a step")
    seconds = statistics.median(later["time"] - step["time"] for step, later in pairwise(steps))
    return [{"processes": workers, "first step, s": steps[0]["time"] - run.started, "ms/step": 1000 * seconds}]


def simulate(program: Path, machines: int, scratch: Path) -> Event:
    with Program([program, machines, 180], scratch / f"{machines}.json", {}) as run:
        run.wait_for_success()
    return dict(json.loads(run.output.read_text()))


def simulated(program: Path, scratch: Path) -> list[Event]:
    """`program` is scale_bench. Three simulated minutes hold one failure of each kind."""
    if not program.is_file():
        raise BenchError(f"is missing: build {program}")
    results = []
    for machines in (8, 32, 128):
        report = simulate(program, machines, scratch)
        results.append(
            {
                "simulated workers": report["workers"],
                "failures": report["failures"],
                "messages/step": report["messages"],
                "KiB/step": report["bytes"] / 1024,
                "coordinator's CPU, ms/step": 1000 * report["cpu_seconds"],
                "% of time training": 100 * report["training"],
            }
        )
    return results


def table(results: list[Event]) -> list[list[str]]:
    cells = [[f"{value:.1f}" if isinstance(value, float) else str(value) for value in row.values()] for row in results]
    return [list(results[0]), *cells]
