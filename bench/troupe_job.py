"""Runs a workload through the real `troupe train`."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import mkdtemp

from processes import Event, Log, Program
from shapes import Section
from workloads import PRECISION, Workload

ENDLESS = 10**9  # Steps. A benchmark kills the job when it has seen enough, and so waits for no evaluation or save.


def changed(job: dict[str, Section], changes: dict[str, Section]) -> dict[str, Section]:
    return {section: job.get(section, {}) | changes.get(section, {}) for section in job | changes}


def job_for(workload: Workload, device: str, workers: int) -> dict[str, Section]:
    train = {
        "steps": ENDLESS,
        "batch": workload.batch,
        "micro_batch": -(-workload.batch // workers),
        "precision": "fp8" if workload.fp8 else PRECISION[device],
    }
    job: dict[str, Section] = {
        "model": workload.model,
        "lora": {"rank": workload.lora_rank} if workload.lora_rank else {},
        "data": {"kind": "random"},
        "train": train | ({"clip": workload.clip} if workload.clip else {}),
        "optimizer": workload.optimizer,
        "eval": {"every": ENDLESS},
    }
    return changed(job, workload.troupe_keys)


def set_flags(settings: Sequence[str]) -> list[str]:
    return [word for setting in settings for word in ("--set", setting)]


class TroupeJob(Program):
    def __init__(
        self,
        troupe: Path,
        job: dict[str, Section],
        device: str,
        workers: int,
        scratch: Path,
        environment: Mapping[str, str] = {},
        flags: Sequence[object] = (),
        resume: "TroupeJob | None" = None,
    ) -> None:
        """Jobs that are given the same scratch folder share their caches, which the first finds empty."""
        folder = Path(mkdtemp(dir=scratch))
        keys = [
            f"{name}.{key} = {json.dumps(value)}" for name, section in job.items() for key, value in section.items()
        ]
        self.troupe, self.workers, self.file = troupe, workers, folder / "job.toml"
        self.file.write_text("\n".join(["seed = 1", *keys, ""]))
        self.run: Path = resume.run if resume else folder / "run"
        self.log = Log(self.run / "log.jsonl")
        flags = ["--out", self.run, "--device", "cpu" if device == "cpu" else "cuda:0", "--workers", workers, *flags]
        caches = {"XDG_CACHE_HOME": str(scratch / "cache"), "CUDA_CACHE_PATH": str(scratch / "cuda-cache")}
        super().__init__([troupe, "train", self.file, *flags], folder / "output.txt", {**caches, **environment})

    def worker_pids(self) -> list[int]:
        workers = json.loads((self.run / "status.json").read_text())["workers"]
        return [worker["pid"] for worker in sorted(workers, key=lambda worker: worker["slot"])]

    def steps_since(self, since: float, count: int, workers: int | None = None) -> list[Event]:
        """Waits for the first so many steps that end after this time, with all workers or with so many."""

        def look() -> list[Event] | None:
            steps = self.log.read("step")
            steps = [step for step in steps if step["time"] > since and step["workers"] == (workers or self.workers)]
            return steps[:count] if len(steps) >= count else None

        return self.wait_for(look)

    def change_since(self, since: float, change: str) -> float:
        """Waits for a worker to have `joined` or be `lost` after this time, and returns when."""

        def look() -> float | None:
            events = self.log.read("members")
            return next((each["time"] for each in events if each["change"] == change and each["time"] > since), None)

        return self.wait_for(look)

    def stop(self) -> None:
        with Program([self.troupe, "stop", self.run], self.file.with_name("stop.txt"), {}) as command:
            command.wait_for_success()

    def checkpoint_bytes(self) -> int:
        newest = max(self.run.glob("checkpoints/step-*"), key=lambda folder: int(folder.name.removeprefix("step-")))
        return sum(file.stat().st_size for file in newest.glob("*.safetensors"))

    def digest(self) -> str:
        """Waits for the job to finish, and returns the start of its weights' SHA-256."""
        self.wait_for_success()
        return hashlib.sha256((self.run / "model.safetensors").read_bytes()).hexdigest()[:16]
