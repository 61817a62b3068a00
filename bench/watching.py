"""What accuracy, perplexity and a scrape a second cost GPT-2, beside the same job with none of them."""

import json
import os
import random
import statistics
import string
import time
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

from processes import BenchError, Event
from troupe_job import TroupeJob, job_for
from workloads import WORKLOADS, Workload

METRICS = ["accuracy", "perplexity"]
HELD_OUT = 10  # An evaluation reads one batch for this many steps before it.
CYCLES = 3  # Of steps and an evaluation, after one that warms up.
STEPS = {"cpu": 10, "cuda": 50}  # In a cycle, which then lasts for several scrapes.


@dataclass
class Cycle:
    seconds: float
    evaluating: float
    coordinator: float  # The share of a core that its process takes, which serves the scrapes.


def gpt2_for(device: str) -> Workload:
    gpt2 = WORKLOADS["gpt2"]
    return gpt2 if device == "cuda" else replace(gpt2, model=gpt2.model | {"context": 128}, batch=1)


def write_text(path: Path, tokens: int) -> str:
    path.write_text("".join(random.Random(1).choices(string.ascii_lowercase, k=tokens + 1)))
    return str(path)


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def scrape(address: str) -> None:
    try:
        with build_opener(ProxyHandler({})).open(address, timeout=10) as reply:
            reply.read()
    except OSError as error:
        raise BenchError(f"could not be scraped: {error}") from error


def time_cycles(troupe: Path, device: str, watched: bool, scratch: Path) -> list[Cycle]:
    workload = gpt2_for(device)
    tokens = STEPS[device] // HELD_OUT * workload.batch * workload.model["context"]
    texts = {"path": write_text(scratch / "train.txt", 2 * tokens), "valid": write_text(scratch / "valid.txt", tokens)}
    job = job_for(workload, device, 1) | {
        "data": {"kind": "text", **texts},
        "eval": {"every": STEPS[device], "metrics": METRICS if watched else []},
    }
    with TroupeJob(troupe, job, device, 1, scratch) as run:
        run.wait_for(lambda: run.log.find("eval", 1))
        status = json.loads((run.run / "status.json").read_text())
        began = due = time.monotonic()
        used = cpu_seconds(status["pid"])

        def scrape_and_look() -> Event | None:
            nonlocal due
            if watched and time.monotonic() >= due:
                due += 1
                scrape(status["metrics"])
            return run.log.find("eval", CYCLES + 1)

        run.wait_for(scrape_and_look)
        share = (cpu_seconds(status["pid"]) - used) / (time.monotonic() - began)
    steps, evaluations = run.log.read("step"), run.log.read("eval")[: CYCLES + 1]
    if any((metric in evaluations[-1]) != watched for metric in METRICS):
        raise BenchError("reported other metrics than it was asked for")
    return [
        Cycle(end["time"] - begin["time"], end["time"] - steps[end["step"] - 1]["time"], share)
        for begin, end in pairwise(evaluations)
    ]


def measure(troupe: Path, device: str, rounds: int, scratch: Path) -> list[Event]:
    """Where cycles vary by more than is lost, the last two columns tell more: they are where the time goes."""
    cycles: dict[bool, list[Cycle]] = {False: [], True: []}
    for number in range(rounds):
        for watched in (number % 2 == 1, number % 2 == 0):  # Neither is always first.
            cycles[watched] += time_cycles(troupe, device, watched, scratch)
    whole = {watched: statistics.median(cycle.seconds for cycle in some) for watched, some in cycles.items()}
    return [
        {
            "job": "watched" if watched else "plain",
            "ms a cycle": 1000 * whole[watched],
            "min": 1000 * min(cycle.seconds for cycle in some),
            "max": 1000 * max(cycle.seconds for cycle in some),
            "throughput lost, %": 100 * (1 - whole[False] / whole[watched]),
            "ms evaluating": 1000 * statistics.median(cycle.evaluating for cycle in some),
            "coordinator, ms of CPU a second": 1000 * statistics.mean(cycle.coordinator for cycle in some),
        }
        for watched, some in cycles.items()
    ]
