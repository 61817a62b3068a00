"""The hardware that a benchmark runs on."""

import os
import subprocess
from dataclasses import dataclass
from functools import cache
from pathlib import Path


@dataclass(frozen=True)
class Datasheet:
    flops: float  # A second, in dense bf16.
    bandwidth: float  # Bytes a second.


DATASHEETS = {
    "NVIDIA A100-SXM4-80GB": Datasheet(312e12, 2.039e12),
    "NVIDIA H100 PCIe": Datasheet(756e12, 2.0e12),
    "NVIDIA H100 80GB HBM3": Datasheet(989.4e12, 3.35e12),
    "NVIDIA H200": Datasheet(989.4e12, 4.8e12),
}


def cores() -> int:
    return len(os.sched_getaffinity(0))


def ask_gpu(field: str) -> str:
    """One of nvidia-smi's fields, of the first visible GPU. Empty where there is none."""
    gpu = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
    command = ["nvidia-smi", f"--id={gpu}", f"--query-gpu={field}", "--format=csv,noheader,nounits"]
    try:
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()
    except (OSError, subprocess.CalledProcessError):
        return ""


def gpu_bytes_in_use() -> int:
    return int(ask_gpu("memory.used")) << 20


@cache
def datasheet(device: str) -> Datasheet | None:
    return DATASHEETS.get(ask_gpu("name")) if device == "cuda" else None


def share_of_peak(flops: float, seconds: float, device: str) -> str:
    """Empty where either the work or the peak is unknown."""
    card = datasheet(device)
    return f"{flops / seconds / card.flops:.1%}" if card and flops else ""


def describe(device: str) -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    name = next(line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    cpu = f"{cores()} cores of {name}"
    return cpu if device == "cpu" else f"{ask_gpu('name')} (driver {ask_gpu('driver_version')}), {cpu}"
