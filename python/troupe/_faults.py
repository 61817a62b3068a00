"""What the job says of a Python exception."""

import traceback
from concurrent.futures import BrokenExecutor
from pathlib import Path

from ._native import InputError

LONGEST = 1800  # Characters, which is about what a worker may tell its coordinator.


class ProcessFault(Exception):
    """This process cannot go on, and a new one could."""


def describe(error: BaseException, whole: bool = False) -> str:
    """Its traceback, without Troupe's own frames."""
    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [frame for frame in report.stack if Path(frame.filename).parent != Path(__file__).parent]
    if isinstance(error, InputError) and not report.stack:
        return str(error)
    text = "".join(report.format()).rstrip()
    if whole or len(text) <= LONGEST:
        return text
    # The first frames are the user's own, and the last lines have the cause.
    return text[: LONGEST // 3].rpartition("\n")[0] + "\n  ...\n" + text[-2 * LONGEST // 3 :].partition("\n")[2]


def is_of_machine(error: BaseException) -> bool:
    """Whether another process might not meet it."""
    is_of_gpu = (
        isinstance(error, RuntimeError) and "CUDA error" in str(error) and "device-side assert" not in str(error)
    )
    return is_of_gpu or isinstance(error, ProcessFault | MemoryError | BrokenExecutor)
