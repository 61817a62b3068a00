"""Between Gymnasium's spaces and Troupe's, whose observations are floats or images with their channels first."""

from typing import Any

import numpy as np
from gymnasium import spaces

from ._native import InputError

FLOAT_BYTES = 4


class Values:
    """Observations as `gymnasium.spaces.flatten` gives them."""

    def __init__(self, space: spaces.Space[Any]) -> None:
        try:
            self.shape: tuple[int, ...] = (int(spaces.flatdim(space)),)
        except (ValueError, NotImplementedError):
            raise InputError(
                f"the observation space is {space}, expected one that gymnasium.spaces.flatten makes an array of"
            ) from None
        self._space = space
        self._is_flat = isinstance(space, spaces.Box)

    def encode(self, observation: Any) -> bytes:
        values = np.asarray(observation if self._is_flat else spaces.flatten(self._space, observation), np.float32)
        if values.size != self.shape[0]:
            raise InputError(f"its observation has {values.size} values, and its space has {self.shape[0]}")
        return bytes(values.tobytes())


class Images:
    """Observations that are grey, in colour, or a stack of either."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self._given = shape
        # Gymnasium has colours last, and stacks frames first.
        self._has_colours = len(shape) == 4 or (len(shape) == 3 and shape[2] <= shape[0])
        height, width = shape[-3:-1] if self._has_colours else shape[-2:]
        self.shape: tuple[int, ...] = (int(np.prod(shape)) // (height * width), height, width)

    def encode(self, observation: Any) -> bytes:
        pixels = np.asarray(observation)
        if pixels.shape != self._given or pixels.dtype != np.uint8:
            raise InputError(f"its observation is {pixels.dtype}{pixels.shape}, and its space has uint8{self._given}")
        return bytes((np.moveaxis(pixels, -1, -3) if self._has_colours else pixels).tobytes())


def observations_in(space: spaces.Space[Any]) -> Values | Images:
    if isinstance(space, spaces.Box) and space.dtype == np.uint8 and 2 <= len(space.shape) <= 4:
        spans_bytes = (space.low == 0).all() and (space.high == 255).all()
        if spans_bytes and 0 not in space.shape:
            return Images(space.shape)
    return Values(space)


class DiscreteActions:
    """Each is recorded in `size` bytes."""

    def __init__(self, space: spaces.Discrete) -> None:
        self.bounds: tuple[int, list[float], list[float]] = int(space.n), [], []
        self.size = (int(space.n).bit_length() + 7) // 8
        self._start = space.start

    def decode(self, action: bytes) -> Any:
        return self._start + int.from_bytes(action, "little")


class ContinuousActions:
    """Each is recorded in `size` bytes."""

    def __init__(self, space: spaces.Box) -> None:
        self.bounds = 0, space.low.ravel().tolist(), space.high.ravel().tolist()
        self.size = FLOAT_BYTES * space.low.size
        self._space = space

    def decode(self, action: bytes) -> Any:
        space = self._space
        values = np.frombuffer(action, np.float32).reshape(space.shape).astype(space.dtype)
        return values if space.dtype == np.float32 else values.clip(space.low, space.high)  # A bound was rounded.


def actions_in(space: spaces.Space[Any]) -> DiscreteActions | ContinuousActions:
    if isinstance(space, spaces.Discrete):
        return DiscreteActions(space)
    if isinstance(space, spaces.Box) and space.low.dtype.kind == "f" and space.is_bounded():
        return ContinuousActions(space)
    raise InputError(
        f"the action space is {space}, expected a Discrete, or a Box of floats with finite bounds; "
        "gymnasium.wrappers.TransformAction can change it"
    )
