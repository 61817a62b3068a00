"""The C++ side, from python/native/."""

from collections.abc import Callable

from torch import Tensor

from ._outline import Outline
from ._replica import Replica
from ._simulation import Simulation

version: str

class InputError(ValueError):
    """Something that the user has given is wrong, and the message says what to do."""

class Briefing:
    """What an agent tells its worker."""

    device: str
    place: int
    threads: int

class Pass:
    """One turn of the loop. The worker waits until it has ended or failed."""

    training: bool
    step: int
    epoch: int
    place: int
    indices: list[int]
    buffer: int
    adds: bool
    is_awaited: bool  # Whether each bucket is to be released, in order.
    def release(self, bucket: int, event: int, /) -> None: ...
    def end(self, sums: list[float], nanoseconds_waited: int, /) -> None: ...
    def fail(self, cause: str, /) -> None: ...

class Session:
    """A worker on other threads: an agent's, or that of a command which runs in this process too."""

    exit_code: int
    def __init__(self, briefing_or_command: Briefing | list[str], outline: Outline, replica: Replica, /) -> None: ...
    def next_pass(self) -> Pass | None:
        """Calls the replica until the loop is to take a turn. None once the command has ended."""

class Weights:
    def __init__(self, path: str, /) -> None: ...
    def names(self) -> list[str]: ...
    def read(self, name: str, /) -> tuple[str, list[int], bytearray]: ...

def set_program(name: str, worker_command: list[str], /) -> None: ...
def begin_as_worker() -> Briefing: ...
def exit_worker(last_words: str, is_of_machine: bool, /) -> None: ...
def die_with_parent() -> None: ...
def run_command(words: list[str], outline: Outline | None, /) -> int: ...
def check_job(text: str, /) -> None: ...
def digest(data: Tensor, key: int, /) -> int: ...
def serve_environment(part: Briefing | list[str], make: Callable[[int | None, bool], Simulation], /) -> int: ...
def serve_reward(part: Briefing | list[str], score: Callable[[bytes, int, bool, bytes, bytes], float], /) -> int: ...
def is_running(folder: bytes, /) -> bool: ...
def read_status(folder: bytes, /) -> str: ...
