"""What the step benchmark has measured, and its table."""

import statistics
from dataclasses import dataclass, field

import machine
from findings import GIB
from workloads import WORKLOADS


@dataclass
class Result:
    workload: str
    trainer: str  # "troupe" or "pytorch"
    mode: str
    windows: list[float] = field(default_factory=list)  # Seconds a step.
    memory: int = 0  # Bytes, over all processes: resident, or as nvidia-smi shows them.
    tensors: int = 0  # Of those, the most that PyTorch's tensors took on a GPU.
    first_steps: list[float] = field(default_factory=list)  # Seconds from each launch.
    too_large: bool = False  # It ran out of memory, which is no fault in one of several modes.
    error: str | None = None

    @property
    def is_timed(self) -> bool:
        return bool(self.windows) and not self.error

    @property
    def seconds(self) -> float:
        return statistics.median(self.windows)


def fastest(results: list[Result], workload: str, trainer: str) -> Result | None:
    timed = [each for each in results if (each.workload, each.trainer) == (workload, trainer) and each.is_timed]
    return min(timed, key=lambda each: each.seconds, default=None)


def gib(size: int) -> str:
    return f"{size / GIB:.2f}" if size else ""


def first_steps(result: Result) -> str:
    return ", then ".join(f"{seconds:.2f}" for seconds in result.first_steps[:2])


def summary(result: Result) -> str:
    who = f"{result.workload}, {result.trainer}, {result.mode}"
    if not result.is_timed:
        return f"{who}: {result.error or 'out of memory'}"
    figures = {
        "{} ms": f"{result.seconds * 1000:.4g}",
        "{} GiB": gib(result.memory),
        "{} GiB of tensors": gib(result.tensors),
        "first step {} s": first_steps(result),
    }
    return f"{who}: " + "; ".join(words.format(figure) for words, figure in figures.items() if figure)


def table(results: list[Result], device: str) -> list[list[str]]:
    """Speed and memory are relative to PyTorch's fastest mode on the same workload."""
    speeds = ["ms/step", "min-max", "tokens/s", "of peak", "speed"]
    rows = [["workload", "trainer", "mode", *speeds, "GiB", "tensors", "memory", "first step, s"]]
    for result in results:
        row = [result.workload, result.trainer, result.mode]
        rows.append(row)
        if not result.is_timed:
            row.append("failed" if result.error else "too large")
            continue
        workload, best = WORKLOADS[result.workload], fastest(results, result.workload, "pytorch")
        row += [
            f"{result.seconds * 1000:.4g}",
            f"{min(result.windows) * 1000:.3g}-{max(result.windows) * 1000:.3g}",
            f"{workload.tokens / result.seconds:,.0f}" if workload.tokens else "",
            machine.share_of_peak(workload.flops, result.seconds, device),
            f"{best.seconds / result.seconds:.2f}x" if best else "",
            gib(result.memory),
            gib(result.tensors),
            f"{result.memory / best.memory:.2f}x" if best and best.memory and result.memory else "",
            first_steps(result),
        ]
    return rows
