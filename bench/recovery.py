"""The time from SIGKILL of a worker to the next finished step, under Troupe and under `torchrun --max-restarts`."""

import os
import signal
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from itertools import dropwhile
from pathlib import Path
from tempfile import mkdtemp

import machine
from processes import Event, Log, Program
from troupe_job import TroupeJob, job_for
from workloads import WORKLOADS

WORKERS = 3  # So that the survivors still need a communicator.
STEADY_STEPS = 30  # With all workers, before each kill.


@dataclass
class Result:
    trainer: str
    seconds: list[float] = field(default_factory=list)
    steps_repeated: list[int] = field(default_factory=list)  # Steps that had finished, and had to be done again.


def is_steady(log: Log, since: float) -> bool:
    full_steps = [step for step in log.read("step") if step["workers"] == WORKERS and step["time"] > since]
    return len(full_steps) >= STEADY_STEPS


def first_step_of_new_members(log: Log, killed_at: float) -> Event | None:
    """A step that was under way at the kill may still finish, so only one after the change of members counts."""
    later = dropwhile(lambda event: event["event"] != "members" or event["time"] < killed_at, log.read())
    return next((event for event in later if event["event"] == "step" and event["time"] > killed_at), None)


def kill_in_turn(trainer: str, program: Program, log: Log, pids: Callable[[], list[int]], kills: int) -> Result:
    result, recovered_at = Result(trainer), 0.0
    for kill in range(kills):
        program.wait_for(partial(is_steady, log, recovered_at))
        victim = program.wait_for(lambda: all_pids if len(all_pids := pids()) == WORKERS else None)[kill % WORKERS]
        killed_at = time.time()
        os.kill(victim, signal.SIGKILL)
        step = program.wait_for(partial(first_step_of_new_members, log, killed_at))
        recovered_at = step["time"]
        finished = [earlier["step"] for earlier in log.read("step") if earlier["time"] < killed_at][-1]
        result.seconds.append(recovered_at - killed_at)
        result.steps_repeated.append(max(0, finished + 1 - step["step"]))
    return result


def measure_troupe(troupe: Path, device: str, kills: int, scratch: Path) -> Result:
    with TroupeJob(troupe, job_for(WORKLOADS["cnn"], device, WORKERS), device, WORKERS, scratch) as job:
        return kill_in_turn("troupe", job, job.log, job.worker_pids, kills)


def measure_torchrun(device: str, kills: int, scratch: Path) -> Result:
    folder = Path(mkdtemp(dir=scratch))
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    flags = [f"--nproc-per-node={WORKERS}", f"--max-restarts={kills + 3}"]
    environment = {
        "TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1",  # Without it, a restart often never comes back.
        "OMP_NUM_THREADS": str(max(1, machine.cores() // WORKERS)),
        "GLOO_SOCKET_IFNAME": "lo",
        "NCCL_SOCKET_IFNAME": "lo",
    }
    command = [*torchrun, *flags, Path(__file__).with_name("torch_recovery.py"), device, folder]

    def pids() -> list[int]:
        return [int(file.read_text()) for file in sorted(folder.glob("*.pid"))]

    with Program(command, folder / "output.txt", environment) as program:
        return kill_in_turn("torchrun", program, Log(folder / "log.jsonl"), pids, kills)


def table(results: list[Result]) -> list[list[str]]:
    rows = [["trainer", "kills", "median, s", "min-max", "steps repeated"]]
    for result in results:
        seconds = result.seconds
        spread = f"{min(seconds):.3f}-{max(seconds):.3f}"
        median = f"{statistics.median(seconds):.3f}"
        rows.append([result.trainer, str(len(seconds)), median, spread, str(sum(result.steps_repeated))])
    return rows
