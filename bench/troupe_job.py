"""Runs a workload through the real `troupe train`."""

import json
from collections.abc import Mapping
from pathlib import Path
from tempfile import mkdtemp

from processes import Log, Program
from workloads import PRECISION, Section, Workload

ENDLESS = 10**9  # Steps. A benchmark kills the job when it has seen enough, and so waits for no evaluation or save.


def job_for(workload: Workload, device: str, workers: int) -> dict[str, Section]:
    train = {
        "steps": ENDLESS,
        "batch": workload.batch,
        "micro_batch": -(-workload.batch // workers),
        "precision": PRECISION[device],
    }
    return {
        "model": workload.model,
        "data": {"kind": "random"},
        "train": train | ({"clip": workload.clip} if workload.clip else {}),
        "optimizer": workload.optimizer,
        "eval": {"every": ENDLESS},
    }


class TroupeJob(Program):
    def __init__(
        self,
        troupe: Path,
        job: dict[str, Section],
        device: str,
        workers: int,
        scratch: Path,
        environment: Mapping[str, str] = {},
    ) -> None:
        """Jobs that are given the same scratch folder share their caches, which the first finds empty."""
        folder = Path(mkdtemp(dir=scratch))
        keys = [
            f"{name}.{key} = {json.dumps(value)}" for name, section in job.items() for key, value in section.items()
        ]
        (folder / "job.toml").write_text("\n".join(["seed = 1", *keys, ""]))
        self.run = folder / "run"
        self.log = Log(self.run / "log.jsonl")
        flags = ["--out", self.run, "--device", "cpu" if device == "cpu" else "cuda:0", "--workers", workers]
        caches = {"XDG_CACHE_HOME": str(scratch / "cache"), "CUDA_CACHE_PATH": str(scratch / "cuda-cache")}
        super().__init__(
            [troupe, "train", folder / "job.toml", *flags], folder / "output.txt", {**caches, **environment}
        )

    def worker_pids(self) -> list[int]:
        workers = json.loads((self.run / "status.json").read_text())["workers"]
        return [worker["pid"] for worker in sorted(workers, key=lambda worker: worker["slot"])]
