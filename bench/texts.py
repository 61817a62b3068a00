"""examples/banking77 on the CPU: its result, and its steps beside those of transformers' Trainer."""

import json
import statistics
import sys
import time
import tomllib
from collections.abc import Iterator
from pathlib import Path

import machine
from chat import output_of
from disturbances import seconds_a_step
from findings import Finding
from processes import BenchError
from shapes import Section
from steps import KEEP_MEMORY
from troupe_job import TroupeJob

EXAMPLE = Path(__file__).resolve().parent.parent / "examples" / "banking77"
WARMUP, TIMED = 10, 40  # Steps.


def example_job() -> dict[str, Section]:
    job = tomllib.loads((EXAMPLE / "job.toml").read_text())
    del job["seed"]
    job["data"] |= {key: str(EXAMPLE / job["data"][key]) for key in ("path", "valid")}
    if not Path(job["data"]["path"]).is_file():
        raise BenchError(f"lacks {job['data']['path']}, which `./dev data banking77` makes")
    return job


def speeds(troupe: Path, rounds: int, scratch: Path) -> Iterator[Finding]:
    """They take turns, so that drift hits all."""
    job = example_job()
    ours: list[float] = []
    peers: dict[str, list[float]] = {"longest": [], "grouped": []}
    for _ in range(rounds):
        with TroupeJob(troupe, job, "cpu", 1, scratch) as run:
            ours.append(seconds_a_step(run.steps_since(0, WARMUP + TIMED)[WARMUP - 1 :]))
        for padding, seconds in peers.items():
            script = [sys.executable, Path(__file__).with_name("torch_texts.py"), json.dumps(job), padding]
            environment = KEEP_MEMORY | {"OMP_NUM_THREADS": str(machine.cores())}
            (report,) = output_of([*script, WARMUP, TIMED, scratch], scratch / "peer.txt", environment)
            seconds.append(report["seconds"])
    own, longest, grouped = map(statistics.median, (ours, peers["longest"], peers["grouped"]))
    yield Finding("Troupe, ms a step", 1000 * own, digits=0)
    yield Finding("Trainer, padding to each batch's longest, ms a step", 1000 * longest, digits=0)
    yield Finding("Trainer, with batches of like lengths, ms a step", 1000 * grouped, digits=0)
    yield Finding("speed over padding to the longest", longest / own, at_least=1.3)
    yield Finding("speed over batches of like lengths", grouped / own)


def result(troupe: Path, device: str, scratch: Path) -> Iterator[Finding]:
    began = time.monotonic()
    with TroupeJob(troupe, example_job(), device, 1, scratch) as run:
        run.wait_for_success()
    yield Finding("minutes", (time.monotonic() - began) / 60, at_most=10)
    yield Finding("test accuracy at the end, %", 100 * run.log.read("eval")[-1]["accuracy"], at_least=92.5)
