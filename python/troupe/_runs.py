"""Starts job files, and reads run folders. A job is a process of its own, so it outlives its notebook."""

import json
import math
import os
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Literal, get_args

from . import _native
from ._command import PROGRAM
from ._native import InputError

AnyPath = str | os.PathLike[str]
Event = Literal["step", "eval", "members"]

EXIT_BAD_INPUT, EXIT_STOPPED = 2, 75
LOOK_EVERY = 0.05  # Seconds.


class JobError(RuntimeError):
    """A job has failed, and this is its message."""


@dataclass(frozen=True)
class Status:
    """Where a run stands, as `troupe status` tells it."""

    state: Literal[
        "starting", "training", "recovering", "waiting", "stopping", "finished", "stopped", "failed", "interrupted"
    ]
    step: int
    last_step: int
    pid: int
    workers: list[dict[str, Any]]
    metrics: str
    """The address of the job's figures for Prometheus."""
    message: str = ""


class Run:
    """Any run folder, whoever has started its job, and whether or not that still runs."""

    def __init__(self, folder: AnyPath) -> None:
        self.folder = Path(folder).expanduser().absolute()

    def __repr__(self) -> str:
        return f"troupe.Run({str(self.folder)!r})"

    def status(self) -> Status:
        told = json.loads(_native.read_status(bytes(self.folder)))
        return Status(**{field.name: told[field.name] for field in fields(Status) if field.name in told})

    def log(self, event: Event = "step") -> list[dict[str, Any]]:
        """The log's events of one kind so far, in order."""
        if event not in get_args(Event):
            raise InputError(f"the log has no event {event!r}, expected one of {get_args(Event)}")
        file = self.folder / "log.jsonl"
        if not file.exists():
            self.status()  # It refuses a folder that is no run.
            return []
        return [entry for entry in entries_of(file) if entry["event"] == event]

    def wait(self, timeout: float | None = None) -> Status:
        """Returns once the job has finished or was stopped, and raises a JobError if it has failed or was killed.

        The job goes on after an interrupt, and after the TimeoutError that comes after so many seconds.
        """
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        while _native.is_running(bytes(self.folder)):
            if time.monotonic() >= deadline:
                raise TimeoutError(f"the job in {self.folder} still runs")
            time.sleep(LOOK_EVERY)
        status = self.status()
        if status.state in ("failed", "interrupted"):
            raise JobError(status.message)
        return status

    def stop(self) -> Status:
        """Has the job save and end, and returns once it has. Raises a JobError if it ends without saving."""
        ended = subprocess.run([PROGRAM, "stop", self.folder], capture_output=True, check=False)
        if ended.returncode != 0:
            raise error_of(ended.returncode, ended.stderr)
        return self.status()


def start(
    job: AnyPath,
    *,
    out: AnyPath,
    settings: Mapping[str, Any] | None = None,
    workers: int | None = None,
    threads: int | None = None,
    device: str | None = None,
    script: AnyPath | None = None,
) -> Run:
    """Starts or resumes a job as `troupe train` would, and returns once it has loaded its data.

    `settings` overrides keys of the job file, as in {"optimizer.lr": 1e-3}. `script` is one that calls `troupe.main`.
    What the job prints is added to output.log in the run folder.
    """
    run = Run(out)
    program = [str(PROGRAM)] if script is None else [sys.executable, file_at(script)]
    command = [*program, "train", file_at(job), f"--out={run.folder}"]
    flags = {"workers": workers, "threads": threads, "device": device}
    command += [f"--{flag}={value}" for flag, value in flags.items() if value is not None]
    command += [f"--set={override}" for override in overrides_of(settings or {})]

    run.folder.mkdir(parents=True, exist_ok=True)
    with (run.folder / "output.log").open("a+b") as output:
        begin = output.tell()
        # A notebook interrupts its whole process group.
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=output, stderr=subprocess.STDOUT, start_new_session=True
        )
        threading.Thread(target=process.wait, daemon=True).start()
        while process.returncode is None:
            with suppress(InputError):  # The folder is no run yet.
                if (status := run.status()).pid == process.pid and status.state != "failed":
                    return run
            time.sleep(LOOK_EVERY)
        if process.returncode not in (0, EXIT_STOPPED):
            output.seek(begin)
            raise error_of(process.returncode, output.read())
    return run


def file_at(path: AnyPath) -> str:
    file = Path(path).expanduser().absolute()
    if not file.is_file():
        raise InputError(f"there is no file {file}")
    return str(file)


def overrides_of(settings: Mapping[str, Any], section: str = "") -> Iterator[str]:
    """TOML and JSON spell numbers, words and lists of them alike."""
    for name, value in settings.items():
        key = f"{section}{name}"
        if isinstance(value, Mapping):
            yield from overrides_of(value, f"{key}.")
            continue
        if isinstance(value, os.PathLike):
            value = os.fspath(value)
        elif hasattr(value, "tolist"):  # Of NumPy or PyTorch.
            value = value.tolist()
        if not isinstance(value, str | int | float | list | tuple):
            raise InputError(f"the setting {key} is {value!r}, expected a number, a bool, a string, a path or a list")
        yield f"{key}={json.dumps(value, ensure_ascii=False, default=lambda number: number.tolist())}"


def error_of(code: int, printed: bytes) -> Exception:
    """A command ends with its message. A script that fails before it gets there ends with a traceback."""
    text = "\n" + printed.decode(errors="replace")
    message = text.split("\nerror: ", 1)[-1].strip() or f"the job has ended with the code {code}"
    return InputError(message) if code == EXIT_BAD_INPUT else JobError(message)


def entries_of(log: Path) -> Iterator[dict[str, Any]]:
    for number, line in enumerate(log.read_bytes().splitlines(keepends=True), 1):
        try:
            entry = json.loads(line)
        except (ValueError, RecursionError):
            entry = None
        if isinstance(entry, dict) and "event" in entry:
            yield entry
        elif line.strip() and line.endswith((b"\n", b"\r")):  # The last one may be half written.
            raise InputError(f"{log}:{number}: holds {line[:40]!r}, expected an event as a JSON object")
