"""The hardware that a benchmark runs on."""

import os
import subprocess
from pathlib import Path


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


def describe(device: str) -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    name = next(line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    cpu = f"{cores()} cores of {name}"
    return cpu if device == "cpu" else f"{ask_gpu('name')} (driver {ask_gpu('driver_version')}), {cpu}"
