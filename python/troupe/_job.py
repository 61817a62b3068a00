"""The iterator that a training loop runs over."""

import atexit
import itertools
import os
import signal
import sys
import threading
import weakref
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler
from torch.utils.data import default_collate

from . import _faults, _native
from ._arguments import as_toml, check_arguments, job_file, script_name
from ._cuda import check_cuda
from ._loader import Dataset, Loader, Samples
from ._native import InputError, Pass, Session
from ._optimizers import Optimizers
from ._outline import Outline
from ._replica import Number, Replica
from ._script import flags_in, role, worker_name

EXIT_BAD_INPUT, EXIT_STOPPED = 2, 75


class Job:
    """Trains a model on as many workers as it is launched with, and goes on when one dies.

        job = troupe.Job(model, optimizer, dataset, batch=256, micro_batch=32, steps=1000)
        for inputs, targets in job:
            loss = F.cross_entropy(model(inputs), targets, reduction="sum")
            job.backward(loss, count=len(targets))

    Updates, saves and recoveries happen between two turns of the loop, and a micro-batch may run twice. With `valid`,
    the loop also gets that data set's micro-batches, with the model in evaluation mode and without gradients.

    `metrics` names the values for `log`, each with "max" or "min" for what is better. `settings` holds further keys of
    a job file, such as "checkpoint.every". `loaders` is the number of processes that load ahead for a worker. `out` and
    `device` hold only under plain `python`; `troupe run` has flags for them.
    """

    def __init__(
        self,
        model: nn.Module,
        optimizer: Optimizer | Sequence[Optimizer],
        dataset: Dataset,
        *,
        batch: int,
        micro_batch: int | None = None,
        steps: int | None = None,
        epochs: int | None = None,
        drop_last: bool = False,
        scheduler: LRScheduler | Sequence[LRScheduler] | None = None,
        scheduler_every: Literal["step", "epoch"] = "step",
        clip: float | None = None,
        collate: Callable[[list[Any]], Any] = default_collate,
        valid: Dataset | None = None,
        metrics: Mapping[str, Literal["max", "min"]] | None = None,
        exact: bool = False,
        seed: int = 0,
        settings: Mapping[str, Any] | None = None,
        loaders: int | None = None,
        out: str | os.PathLike[str] | None = None,
        device: str | torch.device | None = None,
    ) -> None:
        self._optimizers = list(optimizer) if isinstance(optimizer, Sequence) else [optimizer]
        self._schedulers = list(scheduler) if isinstance(scheduler, Sequence) else [scheduler] if scheduler else []
        self._schedules_epochs = scheduler_every == "epoch"
        self._metrics = metrics or {}
        check_arguments(self._optimizers, self._schedulers, scheduler_every, dataset, valid, self._metrics)
        keys = {
            "steps": steps,
            "epochs": epochs,
            "batch": batch,
            "micro_batch": micro_batch,
            "drop_last": drop_last,
            "clip": clip,
            "exact": exact,
        }
        self._keys = {"seed": seed, **{f"train.{key}": value for key, value in keys.items()}, **(settings or {})}
        _native.check_job(as_toml(self._keys))
        self._model, self._samples, self._loaders, self._out = model, Samples(dataset, valid, collate), loaders, out
        self._open: tuple[Replica, Pass] | None = None
        self._has_run = False

        if role.briefing or role.command:
            device = role.briefing.device if role.briefing else "cpu"
        self.device = torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
        """Where the loop's model and micro-batches are."""
        if self.device.type == "cuda":
            check_cuda(torch.version.cuda)
        if self.device == torch.device("cuda"):
            self.device = torch.device("cuda", torch.cuda.current_device())

    # Within the loop

    def backward(self, loss: Tensor, count: "Number | None" = None) -> None:
        """Takes the micro-batch's loss, as a sum over `count` things, or else as a mean over the samples."""
        replica, work = self._turn()
        if not isinstance(loss, Tensor) or loss.numel() != 1:
            raise InputError("job.backward needs the loss as a tensor with one element")
        if count is None:
            loss, count = loss * len(work.indices), len(work.indices)
        replica.backward(work, loss, count)

    def log(self, **sums: Number) -> None:
        """Reports values beside the loss. Each is a sum over the same `count` things, and the log has their mean."""
        replica, _ = self._turn()
        for name, value in sums.items():
            if name not in self._metrics:
                advice = f'give troupe.Job metrics={{"{name}": "max"}}, or "min"'
                raise InputError(f"{name} is not among the job's metrics; {advice}")
            if isinstance(value, Tensor) and value.numel() != 1:
                raise InputError(f"{name} has the shape {list(value.shape)}; log its sum")
            replica.totals[2 + list(self._metrics).index(name)] = value.detach() if isinstance(value, Tensor) else value

    @property
    def training(self) -> bool:
        """False for a micro-batch of `valid`."""
        return self._turn()[1].training

    @property
    def step(self) -> int:
        """The step that the micro-batch belongs to, from 1; 0 in evaluation."""
        return self._turn()[1].step

    @property
    def epoch(self) -> int:
        """From 0; 0 in evaluation."""
        return self._turn()[1].epoch

    @property
    def indices(self) -> list[int]:
        """Of the micro-batch's samples in their data set."""
        return self._turn()[1].indices

    def _turn(self) -> tuple[Replica, Pass]:
        if self._open is None:
            raise InputError("this is known only within `for batch in job:`")
        return self._open

    # The three roles

    def __iter__(self) -> Iterator[Any]:
        if self._has_run or role.has_job:
            raise InputError("a script has one loop over one job, which runs all epochs; give troupe.Job epochs=N")
        self._has_run, role.has_job = True, bool(role.briefing or role.command)
        if role.briefing:
            return self._work(role.briefing)
        if role.command:
            return self._lead()
        turns = self._work_alone()
        # If a script still holds the iterator when it ends, the job must save before Python is taken apart.
        atexit.register(close_if_alive, weakref.ref(turns))
        return turns

    def _outline(self) -> Outline:
        return Outline(self._model, self._optimizers, self._samples, self._metrics)

    def _lead(self) -> Iterator[Any]:
        outline = self._outline()
        home = next(iter(outline.trained.values())).device
        if home.type == "cuda":  # The workers need the room.
            self._model.cpu()
            torch.cuda.empty_cache()
        with job_file(self._keys, outline, self._optimizers) as file, own_signal_handlers():
            code = _native.run_command([role.command[0], file, *role.command[1:]], outline)
        is_slurms_other_node = role.command[0] == "train" and os.environ.get("SLURM_PROCID", "0") != "0"
        if code != 0 or (is_slurms_other_node and os.environ.get("TROUPE_SLURM") != "off"):
            sys.exit(code)
        out = Path(flags_in(role.command).out)
        outline.load(str(out))
        self._model.to(home)
        if steps := [int(folder.name[5:]) for folder in out.glob("checkpoints/step-*") if folder.name[5:].isdigit()]:
            self._take_optimizers_to(out, max(steps), outline, home)
        return iter(())

    def _take_optimizers_to(self, out: Path, step: int, outline: Outline, device: torch.device) -> None:
        """As a loop of this process's own would have left them."""
        optimizers = Optimizers(self._optimizers, self._schedulers, outline.trained)
        saved = _native.Weights(str(out / f"checkpoints/step-{step}/optimizer.safetensors"))
        optimizers.restore({name: saved.read(name) for name in saved.names()}, device)
        full_steps, rest = divmod(outline.train_samples, self._keys["train.batch"])
        steps_per_epoch = full_steps + (rest > 0 and not self._keys["train.drop_last"])
        steps_a_tick = steps_per_epoch if self._schedules_epochs else 1
        optimizers.seek((step - 1) // steps_a_tick)
        for hook in optimizers.hooks:
            hook.remove()

    def _work(self, briefing: _native.Briefing) -> Iterator[Any]:
        replica = self._replica(briefing.threads)
        session = Session(briefing, replica.outline, replica)

        left: list[Pass] = []
        turns = self._turns(session, replica, left.append)

        def give_up(error: BaseException | None) -> None:
            turns.close()
            cause = (
                f"\n{_faults.describe(error)}\n" if error else " the loop was left; end a job by steps or eval.stop_on"
            )
            for work in left:
                serve_without_loop(session, work, f"{worker_name(briefing)}, {place_of(work)}:{cause}")

        role.give_up = give_up  # A generator never sees the exception that ends its loop, but the script's runner does.
        return turns

    def _work_alone(self) -> Generator[Any, None, None]:
        out = os.fspath(
            self._out
            or next(path for i in itertools.count(1) if not (path := Path(f"runs/{script_name()}-{i}")).exists())
        )
        if self.device.type == "cuda":
            torch.cuda.set_device(self.device)
        threads = torch.get_num_threads()
        replica = self._replica(threads)
        outline, resumes = replica.outline, Path(out, "checkpoints").exists()
        flags = ["--out", out, "--device", str(self.device), "--workers", "1", "--threads", str(threads)]
        patient = {"cluster.dead_after": "365d", "cluster.stuck_after": "365d"}  # With a debugger.
        try:
            with job_file(patient | self._keys, outline, self._optimizers) as file, own_signal_handlers():
                session = Session(["train", file, *flags], outline, replica)
                yield from self._turns(
                    session,
                    replica,
                    lambda work: serve_without_loop(session, work, f"the loop was left {place_of(work)}"),
                )
        finally:
            replica.close()
        if session.exit_code == EXIT_STOPPED and not self._out:
            print(f'to resume, give troupe.Job out="{out}"')
        if session.exit_code == EXIT_BAD_INPUT and resumes:
            print("if the script is unchanged, it may draw its data or weights at random; seed it", file=sys.stderr)
        if session.exit_code != 0:
            sys.exit(session.exit_code)
        outline.load(out)

    def _turns(
        self, session: Session, replica: Replica, on_leaving: Callable[[Pass], None]
    ) -> Generator[Any, None, None]:
        while work := session.next_pass():
            try:
                self._open = replica, work
                with replica.turn(work) as batch:
                    yield batch
            except BaseException:
                on_leaving(work)
                raise
            finally:
                self._open = None

    def _replica(self, threads: int) -> Replica:
        usual = min(threads, 2 if self.device.type == "cpu" else 5)
        loader = Loader(self._samples, usual if self._loaders is None else self._loaders, self.device)
        outline = self._outline()
        # Handing a micro-batch from one process to another takes about a millisecond.
        if self._loaders is None and self._samples.seconds_each * (self._keys["train.micro_batch"] or 32) < 0.002:
            loader.close()
        return Replica(outline, self._optimizers, self._schedulers, self._schedules_epochs, loader)


def close_if_alive(held: Callable[[], Generator[Any, None, None] | None]) -> None:
    if turns := held():
        turns.close()


def place_of(work: Pass) -> str:
    return f"in step {work.step}" if work.training else "in evaluation"


def serve_without_loop(session: Session, work: Pass | None, cause: str) -> None:
    """The state is intact, so the job saves it and ends."""
    while work:
        work.fail(cause)
        work = session.next_pass()


@contextmanager
def own_signal_handlers() -> Iterator[None]:
    """Gives Python back the signals that a job takes over."""
    numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGHUP, signal.SIGCHLD)
    handlers = {number: signal.getsignal(number) for number in numbers}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            if handler is not None and threading.current_thread() is threading.main_thread():
                signal.signal(number, handler)
