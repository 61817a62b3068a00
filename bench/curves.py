"""Checks that both sides do the same work: from the same weights and batches, their losses must agree.

The data is one batch, so every step sees the same samples, and the order in which Troupe draws them does not matter.
"""

import math
import random
import struct
import sys
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import mkdtemp

from processes import BenchError, Log, Program
from shapes import Section
from troupe_job import TroupeJob, job_for
from workloads import PRECISION, WORKLOADS, Workload, image_side

# Relative to the first loss. Rounding differs between the two, and training amplifies it from step to step.
TOLERANCE = {"f32": 1e-3, "bf16": 2e-2}


@dataclass
class Result:
    workload: str
    troupe: list[float] = field(default_factory=list)
    pytorch: list[float] = field(default_factory=list)
    error: str | None = None

    @property
    def difference(self) -> float:
        return max(abs(ours - theirs) for ours, theirs in zip(self.troupe, self.pytorch, strict=True)) / self.pytorch[0]


def write_batch(workload: Workload, folder: Path) -> Section:
    """Returns the job's data section."""
    noise = random.Random(1).randbytes
    if "vocab" in workload.model:
        length = workload.batch + workload.model["context"]  # A sample at each offset.
        (folder / "text").write_bytes(bytes(32 + byte % 95 for byte in noise(length)))
        return {"kind": "text", "path": str(folder / "text"), "stride": 1}
    count, side = workload.batch, image_side(workload.model)
    labels = struct.pack(">2i", 0x801, count) + bytes(sample % 10 for sample in range(count))
    for split in ("train", "t10k"):
        images = struct.pack(">4i", 0x803, count, side, side) + noise(count * side * side)
        (folder / f"{split}-images-idx3-ubyte").write_bytes(images)
        (folder / f"{split}-labels-idx1-ubyte").write_bytes(labels)
    return {"kind": "idx", "path": str(folder)}


def compare(result: Result, troupe: Path, device: str, folder: Path) -> None:
    workload = WORKLOADS[result.workload].for_curve()
    job = job_for(workload, device, workers=1) | {"data": write_batch(workload, folder)}
    with TroupeJob(troupe, job, device, 1, folder) as run:
        run.wait_for(lambda: run.log.find("step", workload.curve_steps))
        result.troupe = [step["loss"] for step in run.log.read("step")[: workload.curve_steps]]

    # One step that is too small to change a weight leaves Troupe's first weights in a file.
    job |= {"train": job["train"] | {"steps": 1}, "optimizer": job["optimizer"] | {"lr": 1e-30}}
    with TroupeJob(troupe, job, device, 1, folder) as run:
        weights = run.run / "model.safetensors"
        run.wait_for(weights.exists)

    log = Log(folder / "pytorch.jsonl")
    script = Path(__file__).with_name("torch_curves.py")
    command = [sys.executable, script, result.workload, device, weights, folder, log.path]
    with Program(command, folder / "pytorch.txt", {}) as peer:
        result.pytorch = peer.wait_for(lambda: log.find("losses", 1))["losses"]
    if not all(map(math.isfinite, result.pytorch)) or None in result.troupe:
        raise BenchError("a loss is not finite")
    if result.difference > TOLERANCE[PRECISION[device]]:
        raise BenchError(f"the losses differ:\n{result.troupe}\n{result.pytorch}")


def measure(troupe: Path, name: str, device: str, scratch: Path) -> Result:
    result = Result(name)
    try:
        compare(result, troupe, device, Path(mkdtemp(dir=scratch)))
    except BenchError as error:
        result.error = str(error)
        print(f"{name}: {error}", file=sys.stderr)
    return result


def table(results: list[Result]) -> list[list[str]]:
    rows = [["workload", "troupe's loss", "pytorch's loss", "largest difference"]]
    for result in results:
        if result.error:
            rows.append([result.workload, "failed"])
        else:
            curves = [f"{losses[0]:.4f} to {losses[-1]:.4f}" for losses in (result.troupe, result.pytorch)]
            rows.append([result.workload, *curves, f"{result.difference:.1e} of the first"])
    return rows
