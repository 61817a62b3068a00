"""Where Troupe's step goes: the time of each kernel, as a worker reports it under TROUPE_PLAN=profile."""

from pathlib import Path

from troupe_job import TroupeJob, job_for, set_flags
from workloads import WORKLOADS

PREFIX = "profile: "
STEPS = 14  # A worker has reported on each of its plans by then.


def profile(troupe: Path, name: str, device: str, settings: list[str], scratch: Path) -> list[str]:
    job = job_for(WORKLOADS[name], device, workers=1)
    with TroupeJob(troupe, job, device, 1, scratch, {"TROUPE_PLAN": "profile"}, set_flags(settings)) as run:
        run.wait_for(lambda: run.log.find("step", STEPS) and PREFIX in run.output.read_text())
    return [line.removeprefix(PREFIX) for line in run.output.read_text().splitlines() if line.startswith(PREFIX)]
