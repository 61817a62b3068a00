"""Under `exact`, neither the strategy, nor the number of workers, nor their deaths change the weights."""

import os
import signal
import statistics
import time
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from disturbances import expect_no_step_repeated, living_workers
from processes import BenchError, Event
from troupe_job import ENDLESS, TroupeJob, job_for
from workloads import WORKLOADS

STRATEGIES = ("allreduce", "sharded", "central", "fully_sharded")


def start(
    troupe: Path, device: str, strategy: str, workers: int, steps: int, scratch: Path, resume: TroupeJob | None = None
) -> TroupeJob:
    """Tiny GPT with eight micro-batches a step. `exact` needs the same threads in all, and some run side by side."""
    job = job_for(replace(WORKLOADS["tiny-gpt"], batch=8), device, 8)
    job["train"] |= {"exact": True, "strategy": strategy, "steps": steps}
    job["data"]["valid"] = 0.0002  # A dozen samples, so that the final evaluation is short.
    job["cluster"] = {"dead_after": "1min"}
    return TroupeJob(troupe, job, device, workers, scratch, {"TROUPE_PIN": "off"}, ["--threads", 1], resume)


def strategies(troupe: Path, device: str, counts: list[int], scratch: Path) -> list[Event]:
    results: list[Event] = []
    for workers in counts:
        with ExitStack() as stack:
            runs = {name: stack.enter_context(start(troupe, device, name, workers, 5, scratch)) for name in STRATEGIES}
            results.append({"workers": workers} | {name: run.digest() for name, run in runs.items()})
        if any(step["workers"] != workers for run in runs.values() for step in run.log.read("step")):
            raise BenchError(f"made a step with fewer than its {workers} workers")
    if len({result[name] for result in results for name in STRATEGIES}) > 1:
        raise BenchError(f"gave other bytes under one of the strategies: {results}")
    return results


def kill_and_recover(run: TroupeJob, slot: int) -> float:
    """Returns the seconds to the next step, once the replacement has taken part in one."""
    victim = living_workers(run, run.workers)[slot]
    killed_at = time.time()
    os.kill(victim, signal.SIGKILL)
    lost_at = run.change_since(killed_at, "lost")
    run.steps_since(run.change_since(lost_at, "joined"), 1)
    return float(next(step["time"] for step in run.log.read("step") if step["time"] > lost_at) - killed_at)


def kills(troupe: Path, device: str, count: int, scratch: Path) -> list[Event]:
    workers = 4
    with start(troupe, device, "fully_sharded", workers, ENDLESS, scratch) as run:
        run.steps_since(0, 2)
        seconds = [kill_and_recover(run, kill % workers) for kill in range(count)]
        run.stop()
    expect_no_step_repeated(run)

    steps = run.log.read("step")[-1]["step"] + 1  # The job had no end, and now gets one.
    with start(troupe, device, "fully_sharded", workers, steps, scratch, resume=run) as rest:
        digest = rest.digest()
    with start(troupe, device, "allreduce", workers if device == "cpu" else 1, steps, scratch) as calm:
        calm_digest = calm.digest()
    if digest != calm_digest:
        raise BenchError(f"ended with the weights {digest} after {count} kills, and with {calm_digest} after none")
    return [
        {
            "kills": count,
            "steps": steps,
            "median ms to the next step": 1000 * statistics.median(seconds),
            "weights' SHA-256": digest,
            "under allreduce, with no kill": calm_digest,
        }
    ]
