"""What accuracy, perplexity and a scrape a second cost a language model, beside the same job with none of them."""

import json
import random
import statistics
import string
import time
from itertools import pairwise
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

from processes import BenchError, Event
from troupe_job import TroupeJob, job_for
from workloads import WORKLOADS

METRICS = ["accuracy", "perplexity"]
HELD_OUT = 10  # An evaluation reads one batch for this many steps before it.
CYCLES = 4  # Of steps and an evaluation, after one that warms up.


def write_text(path: Path, tokens: int) -> str:
    path.write_text("".join(random.Random(1).choices(string.ascii_lowercase, k=tokens + 1)))
    return str(path)


def time_cycles(troupe: Path, name: str, device: str, watched: bool, scratch: Path) -> list[tuple[float, float]]:
    """The seconds of each cycle, and those of its evaluation."""
    workload = WORKLOADS[name]
    batches = -(-workload.timings[device].window // HELD_OUT)
    every, tokens = batches * HELD_OUT, batches * workload.batch * workload.model["context"]
    text = write_text(scratch / f"{name}.txt", tokens)
    job = job_for(workload, device, 1) | {
        "data": {"kind": "text", "path": write_text(scratch / f"{name}-train.txt", 2 * tokens), "valid": text},
        "eval": {"every": every, "metrics": METRICS if watched else []},
    }
    with TroupeJob(troupe, job, device, 1, scratch) as run:
        run.wait_for(lambda: run.log.find("step", 1))
        address = json.loads((run.run / "status.json").read_text())["metrics"]
        due = time.monotonic()

        def scrape_and_look() -> Event | None:
            nonlocal due
            if watched and time.monotonic() >= due:
                due += 1
                try:
                    with build_opener(ProxyHandler({})).open(address, timeout=10) as reply:
                        reply.read()
                except OSError as error:
                    raise BenchError(f"could not be scraped: {error}") from error
            return run.log.find("eval", CYCLES + 1)

        run.wait_for(scrape_and_look)
    steps, evaluations = run.log.read("step"), run.log.read("eval")[: CYCLES + 1]
    if any((metric in evaluations[-1]) != watched for metric in METRICS):
        raise BenchError("reported other metrics than it was asked for")
    return [
        (end["time"] - begin["time"], end["time"] - steps[end["step"] - 1]["time"])
        for begin, end in pairwise(evaluations)
    ]


def measure(troupe: Path, names: list[str], device: str, rounds: int, scratch: Path) -> list[Event]:
    names = [name for name in names if WORKLOADS[name].model["kind"] == "gpt2"]
    if not names:
        raise BenchError("was given no GPT-2 among its workloads")
    results: list[Event] = []
    for name in names:
        cycles: dict[bool, list[tuple[float, float]]] = {False: [], True: []}
        for number in range(rounds):
            for watched in (number % 2 == 1, number % 2 == 0):  # Neither is always first.
                cycles[watched] += time_cycles(troupe, name, device, watched, scratch)
        plain = statistics.median(whole for whole, _ in cycles[False])
        for watched, times in cycles.items():
            wholes, evaluations = zip(*times, strict=True)
            results.append(
                {
                    "workload": name,
                    "job": "watched" if watched else "plain",
                    "ms a cycle": 1000 * statistics.median(wholes),
                    "min": 1000 * min(wholes),
                    "max": 1000 * max(wholes),
                    "ms of it evaluating": 1000 * statistics.median(evaluations),
                    "throughput lost, %": 100 * (1 - plain / statistics.median(wholes)),
                }
            )
    return results
