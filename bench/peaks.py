"""The peak resident memory of processes during a stretch of time."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from threading import Event, Thread
from typing import Self

from processes import status


class Peaks:
    """Bytes by pid, from entering the `with` block to leaving it. It keeps looking, since a process may end meanwhile.

    Linux keeps the peak in VmHWM, and resets it on request. A sandbox may not, and then only the looks count.
    """

    def __init__(self, pids: Iterable[int]) -> None:
        self.bytes = dict.fromkeys(pids, 0)
        self.fields = dict.fromkeys(self.bytes, "VmRSS")
        self.ended = Event()
        self.thread = Thread(target=self.watch)

    def __enter__(self) -> Self:
        for pid in self.bytes:
            with suppress(OSError):
                Path(f"/proc/{pid}/clear_refs").write_text("5")
                self.fields[pid] = "VmHWM" if "VmHWM" in status(pid) else "VmRSS"
        self.thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.ended.set()
        self.thread.join()
        self.look()

    def look(self) -> None:
        for pid, field in self.fields.items():
            self.bytes[pid] = max(self.bytes[pid], 1024 * int(status(pid).get(field, 0)))

    def watch(self) -> None:
        self.look()
        while not self.ended.wait(0.01):
            self.look()


def peaks_during(pids: Iterable[int], action: Callable[[], object]) -> dict[int, int]:
    with Peaks(pids) as peaks:
        action()
    return peaks.bytes
