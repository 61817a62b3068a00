"""Starting programs so that none outlives the benchmark, and following what they write."""

import json
import os
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self, TypeVar

Event = dict[str, Any]
T = TypeVar("T")

DEADLINE = 600  # Seconds, for any one wait.


class BenchError(Exception):
    pass


def status(pid: int) -> dict[str, str]:
    """The first word of each field of a process's status. Empty once it has gone."""
    with suppress(OSError):
        lines = [line.split() for line in Path(f"/proc/{pid}/status").read_text().splitlines()]
        return {words[0].rstrip(":"): words[1] for words in lines if len(words) > 1}
    return {}


def family(ancestor: int) -> list[int]:
    """A process and its descendants, also those in process groups of their own."""
    parents = {pid: status(pid).get("PPid") for pid in (int(path.name) for path in Path("/proc").glob("[0-9]*"))}
    members = [ancestor]
    for member in members:
        members += [pid for pid, parent in parents.items() if parent == str(member)]
    return members


def is_running(pid: int) -> bool:
    fields = status(pid)
    return fields.get("State", "Z") != "Z" or int(fields.get("Threads", 1)) > 1


def peak_resident_bytes(pid: int) -> int:
    fields = status(pid)
    return int(fields.get("VmHWM") or fields["VmRSS"]) * 1024


class Program:
    """A running program whose output goes to a file. Leaving the `with` block kills it and all that it started."""

    def __init__(self, command: Sequence[object], output: Path, environment: Mapping[str, str]) -> None:
        self.output = output
        self.started = time.time()
        with output.open("w") as sink:
            self.process = subprocess.Popen(
                [str(word) for word in command],
                stdin=subprocess.PIPE,
                stdout=sink,
                stderr=sink,
                env={**os.environ, **environment},
                bufsize=0,
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        members = family(self.process.pid) if self.process.poll() is None else []
        for pid in members:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        self.process.communicate()
        give_up = time.monotonic() + 30
        while any(map(is_running, members)) and time.monotonic() < give_up:  # Until their memory is free.
            time.sleep(0.02)

    def tell(self, line: str) -> None:
        assert self.process.stdin
        with suppress(BrokenPipeError):  # The next wait reports why it has ended.
            self.process.stdin.write(f"{line}\n".encode())

    def wait_for(self, look: Callable[[], T | None]) -> T:
        """Returns the first thing that `look` finds. It looks seldom, so as not to disturb what is being timed."""
        give_up = time.monotonic() + DEADLINE
        while True:
            has_ended = self.process.poll() is not None
            if found := look():
                return found
            if has_ended or time.monotonic() > give_up:
                what = f"ended with status {self.process.returncode}" if has_ended else f"stood still for {DEADLINE} s"
                raise BenchError("\n".join([what, *self.output.read_text().splitlines()[-12:]]))
            time.sleep(0.1)

    def wait_for_success(self) -> None:
        self.wait_for(lambda: self.process.poll() == 0)


class Log:
    """A file of JSON lines that another process appends to."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.events: list[Event] = []
        self.offset = 0

    def read(self, kind: str | None = None) -> list[Event]:
        """All events so far, or those of one kind."""
        with suppress(FileNotFoundError), self.path.open("rb") as file:
            file.seek(self.offset)
            whole_lines, newline, _ = file.read().rpartition(b"\n")
            self.offset += len(whole_lines + newline)
            self.events += [json.loads(line) for line in whole_lines.splitlines()]
        return [event for event in self.events if kind in (None, event["event"])]

    def find(self, kind: str, number: int) -> Event | None:
        """The event of this kind with this number, counted from 1, if it has been written."""
        events = self.read(kind)
        return events[number - 1] if len(events) >= number else None
