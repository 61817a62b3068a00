"""A training script, which each process of its job runs from the top.

The process that was launched runs it up to the loop, is the coordinator while that lasts, and then goes on with the
final weights. The workers never get beyond the loop.
"""

import argparse
import hashlib
import importlib.metadata
import importlib.util
import io
import linecache
import os
import random
import socket
import sys
import tempfile
import types
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from . import _faults, _native

LIBRARIES = {"torch": "PyTorch", "gymnasium": "Gymnasium"}


@dataclass
class Role:
    """What this process is to its job: a worker if it is briefed, the coordinator if it has a command, else both."""

    briefing: _native.Briefing | None = None
    command: list[str] = field(default_factory=list)
    has_job: bool = False
    give_up: Callable[[BaseException | None], None] | None = None  # Set if a worker's loop has been left.


role = Role()


def flags_in(command: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--out", nargs="?")
    return parser.parse_known_args(command)[0]


def worker_name(briefing: _native.Briefing) -> str:
    return f"the worker with pid {os.getpid()} on {socket.gethostname()} ({briefing.device})"


@dataclass(frozen=True)
class Script:
    path: Path
    source: bytes
    arguments: list[str]
    name: str
    library: str  # All processes need the same version of this one of LIBRARIES. It may be empty.

    @staticmethod
    def open(path: Path, arguments: list[str], source: bytes | None = None, library: str = "torch") -> "Script":
        source = path.read_bytes() if source is None else source
        if library and importlib.util.find_spec(library) is None:
            raise _native.InputError(
                f"{path} needs {LIBRARIES[library]}, and {sys.executable} has none; install it with pip"
            )
        digest = hashlib.sha256(b"\0".join([source, *map(os.fsencode, arguments)])).hexdigest()
        version = f" and {LIBRARIES[library]} {importlib.metadata.version(library)}" if library else ""
        return Script(path.absolute(), source, arguments, f"script {digest[:12]}{version}", library)

    def give_to_workers(self) -> None:
        """They get the script as it is now, whatever is edited meanwhile."""
        copy, name = tempfile.mkstemp()
        Path(name).write_bytes(self.source)
        Path(name).unlink()
        start = ["-c", f"from {__name__} import work; work()", f"/proc/{os.getpid()}/fd/{copy}", str(self.path)]
        _native.set_program(self.name, [sys.executable, *start, self.library, *self.arguments])

    def serve(self, command: list[str]) -> int:
        """Runs one of the native commands for a script with a Job, and returns its exit code."""
        self.give_to_workers()
        if command[0] == "agent":
            return _native.run_command(command, None)
        role.command = command
        try:
            self.execute()
        except Exception as error:
            print(_faults.describe(error, whole=True), file=sys.stderr)
            return 2 if isinstance(error, _native.InputError) else 1
        if not role.has_job:
            print(f"error: {self.path} has ended without a loop over a troupe.Job", file=sys.stderr)
        return 0 if role.has_job else 2

    def execute(self) -> None:
        """As `python SCRIPT` would."""
        if self.library == "torch":
            prepare_torch()
        sys.argv = [str(self.path), *self.arguments]
        sys.path[0] = str(self.path.parent)
        lines = importlib.util.decode_source(self.source).splitlines(keepends=True)
        linecache.cache[str(self.path)] = (len(self.source), None, lines, str(self.path))
        main = sys.modules["__main__"] = types.ModuleType("__main__")
        main.__file__ = str(self.path)
        exec(compile(self.source, self.path, "exec"), vars(main))


def prepare_torch() -> None:
    """Each process gets the same random numbers, and a worker its threads and its device."""
    import torch

    seed_all(0)
    if role.briefing:
        torch.set_num_threads(role.briefing.threads)
        if role.briefing.device != "cpu":
            torch.cuda.set_device(role.briefing.device)


def seed_all(seed: int) -> None:
    """For what is drawn on the CPU."""
    import torch

    torch.default_generator.manual_seed(seed)
    random.seed(seed)
    if numpy := sys.modules.get("numpy"):  # PyTorch has imported it, if it is installed.
        numpy.random.seed(seed % 2**32)


def work() -> None:
    """A worker's process."""
    role.briefing = _native.begin_as_worker()
    copy, path, library, *arguments = sys.argv[1:]
    script = Script.open(Path(path), arguments, Path(copy).read_bytes(), library)
    _native.set_program(script.name, [])
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)  # A worker ends without flushing.
    fault = None
    try:
        script.execute()
    except BaseException as error:
        fault = error
    if role.give_up and not (fault and _faults.is_of_machine(fault)):
        role.give_up(fault)
    awaited = "a loop over a troupe.Job" if library == "torch" else "calling troupe.main"
    cause = _faults.describe(fault) if fault else f"{path} has ended without {awaited}"
    _native.exit_worker(
        f"{worker_name(role.briefing)} has failed:\n{cause}", bool(fault and _faults.is_of_machine(fault))
    )
