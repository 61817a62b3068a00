"""Trains on one device or many, and goes on when any process dies. See docs/pytorch.md and docs/python.md."""

from typing import TYPE_CHECKING, Any

from ._native import InputError
from ._native import version as __version__
from ._program import Answer, main
from ._runs import JobError, Run, Status, start

if TYPE_CHECKING:
    from ._job import Job

__all__ = ["Answer", "InputError", "Job", "JobError", "Run", "Status", "__version__", "main", "start"]


def __getattr__(name: str) -> Any:
    """Only a Job needs PyTorch, which takes seconds to import."""
    if name != "Job":
        raise AttributeError(f"module 'troupe' has no attribute {name!r}")
    from ._job import Job

    return Job
