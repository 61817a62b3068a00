"""The least that a transformer's step could take: its matrix products and its attention, each timed alone."""

import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import machine
from processes import Event, Log, Program
from workloads import WORKLOADS

PARTS = ("blocks", "head", "attention")


def measure(names: list[str], device: str, scratch: Path) -> Iterator[list[Event]]:
    """After each workload, yields all floors so far."""
    log = Log(scratch / "floors.jsonl")
    command = [sys.executable, Path(__file__).with_name("torch_floors.py"), device, log.path, *names]
    with Program(command, scratch / "floors.txt", {}) as program:
        for count in range(1, len(names) + 1):
            program.wait_for(partial(log.find, "floor", count))
            yield log.read()[:count]


def table(floors: list[Event], device: str) -> list[list[str]]:
    rows = [["workload", "floor, ms", *PARTS, "of peak", "attention's kernel"]]
    for floor in floors:
        parts = [sum(floor[part].values()) for part in PARTS]
        times = [f"{seconds * 1000:.1f}" for seconds in (sum(parts), *parts)]
        share = machine.share_of_peak(WORKLOADS[floor["workload"]].flops, sum(parts), device)
        rows.append([floor["workload"], *times, share, floor["kernel"]])
    return rows
