"""A Gymnasium environment as python/native/reinforcement.cpp calls it.

Gymnasium has no way to save an environment. But an episode follows from its seed and its actions, so those are its
state, and to load it is to play them again.
"""

import struct
import sys
import zlib
from collections.abc import Callable
from functools import cache
from typing import Any

import gymnasium
import numpy as np

from ._native import InputError
from ._spaces import actions_in, observations_in

USUAL_MAX_STEPS = 10_000
MOST_STATE_BYTES = 1 << 20  # Each turn copies all the room, however little of it is used.
HEAD = struct.Struct("<QII")  # The seed, the bytes of the actions that follow, and a checksum of the last observation.


class Simulation:
    def __init__(self, make: Callable[[], gymnasium.Env[Any, Any]], max_steps: int | None, replays: bool) -> None:
        self._environment = environment = make()
        if not isinstance(environment, gymnasium.Env):
            raise InputError(f"the function for environments has made {environment!r:.100}, expected one gymnasium.Env")
        if vars(environment.unwrapped).setdefault("_troupe_mark", mark := object()) is not mark:
            raise InputError("the function for environments has returned the same one twice; it must make a new one")
        self._observations = observations_in(environment.observation_space)
        self._actions = actions_in(environment.action_space)
        self.shape, self.actions = self._observations.shape, self._actions.bounds
        limit = environment.spec.max_episode_steps if environment.spec else None
        if limit and max_steps and max_steps > limit:
            raise InputError(
                f"data.max_steps is {max_steps}, but the environment ends an episode after {limit} steps; "
                "give gymnasium.make a higher max_episode_steps"
            )
        self.max_steps = limit or USUAL_MAX_STEPS
        room = HEAD.size + max(max_steps or self.max_steps, 0) * self._actions.size
        self.state_bytes = room if replays and room <= MOST_STATE_BYTES else 0
        self._seed, self._taken, self._seen = 0, bytearray(), b""

    def reset(self, seed: int) -> bytes:
        given = self._environment.reset(seed=seed)
        if not isinstance(given, tuple) or len(given) != 2:
            raise InputError(f"it has returned {given!r:.100}, expected (observation, info)")
        self._seed, self._taken, self._seen = seed, bytearray(), self._observations.encode(given[0])
        return self._seen

    def step(self, action: int | bytes) -> tuple[bytes, float, bool, bool]:
        if isinstance(action, int):
            action = action.to_bytes(self._actions.size, "little")
        given = self._environment.step(self._actions.decode(action))
        if not isinstance(given, tuple | list) or len(given) != 5:
            raise InputError(
                f"it has returned {given!r:.100}, expected (observation, reward, terminated, truncated, info)"
            )
        observation, reward, terminated, truncated, _ = given
        if self.state_bytes:
            self._taken += action
        self._seen = self._observations.encode(observation)
        return (
            self._seen,
            float(reward.item() if hasattr(reward, "item") else reward),
            bool(terminated),
            bool(truncated),
        )

    def save(self) -> bytes:
        return HEAD.pack(self._seed, len(self._taken), zlib.crc32(self._seen)) + self._taken

    def load(self, state: bytes) -> bytes:
        seed, length, checksum = HEAD.unpack_from(state)
        self.reset(seed)
        size = self._actions.size
        for place in range(HEAD.size, HEAD.size + length, size):
            _, _, terminated, truncated = self.step(state[place : place + size])
            if terminated or truncated:
                warn_of_chance()
                return self.reset(seed)
        if zlib.crc32(self._seen) != checksum:
            warn_of_chance()
        return self._seen

    def render(self) -> tuple[tuple[int, ...], bytes] | None:
        environment = self._environment
        if environment.render_mode is None and "rgb_array" in environment.metadata.get("render_modes", ()):
            environment.unwrapped.render_mode = "rgb_array"
        if environment.render_mode != "rgb_array":
            if len(self.shape) == 3:
                return None  # The observation is shown.
            raise InputError('--episode needs an environment with the render mode "rgb_array"')
        picture = np.asarray(environment.render())
        if picture.ndim != 3 or picture.dtype != np.uint8:
            raise InputError(f"its picture is {picture.dtype}{picture.shape}, expected uint8(height, width, 3)")
        planes = np.moveaxis(picture[..., :3], -1, 0)
        return planes.shape, planes.tobytes()

    def close(self) -> None:
        self._environment.close()


@cache
def warn_of_chance() -> None:
    print(
        "warning: an episode went another way when its seed and actions were replayed, and goes on from there; "
        "for the same result after a failure, the environment must draw only from its np_random",
        file=sys.stderr,
    )
