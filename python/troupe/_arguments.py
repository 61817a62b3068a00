"""The arguments of a Job: their checks, and the job file that they make."""

import json
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from torch.optim import LBFGS, Optimizer
from torch.optim.lr_scheduler import LRScheduler, ReduceLROnPlateau
from torch.utils.data import DataLoader, IterableDataset

from ._loader import Dataset
from ._native import InputError
from ._outline import Outline

TAKEN_NAMES = {
    "event",
    "step",
    "epoch",
    "time",
    "loss",
    "lr",
    "grad_norm",
    "samples",
    "workers",
    "skipped",
    "micro_batch",
    "worker",
}
MOST_METRICS = 12


def check_arguments(
    optimizers: Sequence[Optimizer],
    schedulers: Sequence[LRScheduler],
    scheduler_every: str,
    dataset: Dataset,
    valid: Dataset | None,
    metrics: Mapping[str, str],
) -> None:
    if any(isinstance(each, LBFGS) for each in optimizers):
        raise InputError(
            "LBFGS computes the loss many times in a step, which Troupe cannot do; choose another optimizer"
        )
    if any(isinstance(each, ReduceLROnPlateau) for each in schedulers):
        raise InputError("a schedule must follow from the step alone, and ReduceLROnPlateau does not; choose another")
    if not schedulers and any("initial_lr" in group for each in optimizers for group in each.param_groups):
        raise InputError("a scheduler has been made for the optimizer; give it to troupe.Job, which steps it")
    if scheduler_every not in ("step", "epoch"):
        raise InputError(f'scheduler_every is {scheduler_every!r}, expected "step" or "epoch"')
    for each in (dataset,) if valid is None else (dataset, valid):
        if isinstance(each, DataLoader):
            raise InputError("give troupe.Job the DataLoader's dataset, and its collate_fn as collate")
        if isinstance(each, IterableDataset) or not hasattr(each, "__len__") or not hasattr(each, "__getitem__"):
            raise InputError(f"the data set is a {type(each).__name__}, expected one with __len__ and __getitem__")
        if len(each) == 0:
            raise InputError("a data set has no samples")
    if not isinstance(metrics, Mapping) or len(metrics) > MOST_METRICS or set(metrics.values()) - {"max", "min"}:
        raise InputError(
            f'metrics is {metrics!r}, expected up to {MOST_METRICS} names as in {{"accuracy": "max"}}, or with "min"'
        )
    for name in metrics:
        if not re.fullmatch("[a-z0-9_]+", name) or name in TAKEN_NAMES:
            raise InputError(
                f"the metric {name!r} needs a name of small letters, digits and _ that the log does not have yet"
            )


def plain(value: Any) -> Any:
    """Of NumPy's or PyTorch's number."""
    if not hasattr(value, "item"):
        raise InputError(f"a job's setting is a {type(value).__name__}, expected a number, a text or a list")
    return value.item()


def as_toml(keys: Mapping[str, Any]) -> str:
    """TOML and JSON spell numbers, words and lists of them alike."""
    return "".join(
        f"{key} = {json.dumps(value, ensure_ascii=False, default=plain)}\n"
        for key, value in keys.items()
        if value is not None
    )


def describe_group(settings: Mapping[str, Any]) -> str:
    """Its numbers. A scheduler has moved "lr" already, and may be another when a run is extended."""
    numbers = {key: value for key, value in settings.items() if type(value) in (int, float, tuple)}
    numbers["lr"] = numbers.pop("initial_lr", numbers.get("lr"))
    return ", ".join(f"{key}={value}" for key, value in sorted(numbers.items()))


def script_name() -> str:
    return Path(getattr(sys.modules["__main__"], "__file__", "job")).stem.encode(errors="replace").decode()


@contextmanager
def job_file(keys: Mapping[str, Any], outline: Outline, optimizers: Sequence[Optimizer]) -> Iterator[str]:
    described = {
        "script.name": script_name(),
        "script.first_weights": outline.first_weights,
        "optimizer.kind": ", ".join(type(optimizer).__name__ for optimizer in optimizers),
        "optimizer.settings": "; ".join(describe_group(group) for each in optimizers for group in each.param_groups),
    }
    with TemporaryDirectory() as folder:
        file = Path(folder, "troupe.Job")
        file.write_text(as_toml({**keys, **described}), encoding="utf-8")
        sys.stdout.flush()
        yield str(file)
