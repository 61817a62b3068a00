"""A script that has all of Troupe's commands, for an environment or a reward of its own."""

import io
import json
import signal
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, SupportsFloat

from . import _native
from ._native import InputError
from ._script import Script, role

if TYPE_CHECKING:
    from gymnasium import Env


@dataclass(frozen=True)
class Answer:
    """What a language model has said to a prompt."""

    text: str
    tokens: int
    """With the one that ends it."""
    finished: bool
    """It has ended by itself, and was not cut off at `rl.answer_tokens`."""
    expected: str
    """The prompt's own answer; empty if it has none."""
    record: dict[str, Any]
    """The prompt's fields."""


Reward = Callable[[Answer], SupportsFloat]


def main(*, environment: "Callable[[], Env[Any, Any]] | None" = None, reward: Reward | None = None) -> NoReturn:
    """Runs the command in `sys.argv` as `troupe` would, and exits with its code.

    `environment` makes a new Gymnasium environment at each call, for PPO, DQN or SAC.
    `reward` scores an answer, for GRPO.
    """
    if (environment is None) == (reward is None):
        raise InputError("troupe.main takes either an environment or a reward")
    if environment is not None and not callable(environment):
        raise InputError('environment must be a function that makes one, such as lambda: gymnasium.make("Acrobot-v1")')
    if reward is not None and not callable(reward):
        raise InputError(f"reward is {reward!r}, expected a function that scores a troupe.Answer")
    part = role.briefing or lead(library="" if environment is None else "gymnasium")
    if reward is not None:
        sys.exit(_native.serve_reward(part, partial(score, reward)))
    from ._simulation import Simulation

    assert environment is not None
    sys.exit(_native.serve_environment(part, partial(Simulation, environment)))


def lead(library: str) -> list[str]:
    """Readies the process that was launched, and returns its command."""
    script = sys.modules["__main__"]
    path = Path(getattr(script, "__file__", ""))
    if role.command or script.__package__ or not path.is_file():
        raise InputError(
            "troupe.main needs a script that is run as `python FILE COMMAND`, or by troupe.start(script=FILE)"
        )
    Script.open(path, [], library=library).give_to_workers()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)  # The command writes to the same file.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # As in `troupe`: a job then takes it over, and saves.
    return sys.argv[1:]


def score(reward: Reward, text: bytes, tokens: int, finished: bool, expected: bytes, record: bytes) -> float:
    # A model may stop in the middle of a character.
    answer = Answer(
        text.decode(errors="replace"), tokens, finished, expected.decode(errors="replace"), json.loads(record)
    )
    value = reward(answer)
    if not hasattr(value, "__float__"):
        raise InputError(f"it has returned {value!r:.100}, expected a number")
    return float(value)
