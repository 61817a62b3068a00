"""Times a vision op of Troupe's, and how that time grows with the pixels. opencv_vision.py has the comparison.

A time is the least CPU time of several turns on one thread; on a GPU, it is the least time that passed.
"""

import subprocess
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from safetensors.numpy import save_file

from findings import Finding
from processes import DEADLINE, BenchError

Array: TypeAlias = np.ndarray[Any, Any]


def spiral(height: int, width: int) -> Array:
    """Nested frames, each opened near a corner and joined to the next: one line through half of the pixels."""
    y, x = np.indices((height, width))
    mask = np.minimum(np.minimum(y, height - 1 - y), np.minimum(x, width - 1 - x)) % 2 == 0
    for depth in range(0, min(height, width) // 2 - 2, 2):
        mask[depth + 1, depth], mask[depth + 2, depth + 1] = False, True
    return np.asarray(mask, np.uint8)


def time_troupe(program: Path, device: str, op: str, size: int, x: Array, other: Array, file: Path) -> float:
    """It leaves the result in the file."""
    save_file({"x": x, "other": other}, file)
    command = [str(word) for word in (program, op, size, device, file)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=DEADLINE, check=False)
    if done.returncode != 0:
        raise BenchError(f"ended with status {done.returncode}\n{done.stderr}")
    return float(done.stdout)


def growth(program: Path, device: str, scratch: Path) -> list[Finding]:
    """A pass over the image for each of the spiral's turns would make this 4."""
    findings = []
    for op, size in (
        ("connected_components", 4),
        ("connected_components", 8),
        ("component_statistics", 1),
        ("median_blur", 7),
    ):
        masks = [spiral(side, side) for side in (1024, 4096)]
        small, large = (
            time_troupe(program, device, op, size, x, np.zeros(1, np.float32), scratch / "mask") for x in masks
        )
        what = f"{op} ({size}) of a spiral: time a pixel at 4096 x 4096 over that at 1024 x 1024"
        findings.append(Finding(what, large / small / 16, at_most=2))
    return findings
