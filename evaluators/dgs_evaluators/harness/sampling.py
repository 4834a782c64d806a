"""Keeps a spread of the calls that a heuristic receives."""

import inspect
from collections.abc import Callable
from copy import deepcopy
from typing import Any

import numpy as np

_MAX_WATCHED = 2500


class SeenEnough(BaseException):
    """Not an Exception, so that it passes through the task's own handlers."""


class Recorder:
    """Stands in for the seed, and keeps every `stride`-th call, doubling the stride when full.

    Attributes:
        kept: Copies of each call's arguments by name, and of its answer.
    """

    def __init__(self, seed: Callable[..., Any], most: int) -> None:
        self._seed, self._most = seed, most
        self._signature = inspect.signature(seed)
        self._seen, self._stride = 0, 1
        self.kept: list[tuple[dict[str, Any], Any]] = []

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self._seen == _MAX_WATCHED:
            raise SeenEnough
        wanted = self._seen % self._stride == 0
        self._seen += 1
        if not wanted:
            return self._seed(*args, **kwargs)
        bound = self._signature.bind(*args, **kwargs)
        bound.apply_defaults()
        arguments = {name: self._copy(name, value) for name, value in bound.arguments.items()}
        answer = self._seed(*args, **kwargs)
        self.kept.append((arguments, deepcopy(answer)))
        if len(self.kept) > self._most:
            self.kept, self._stride = self.kept[::2], self._stride * 2
        return answer

    def _copy(self, name: str, value: Any) -> Any:
        """An array that never changes, such as a large distance matrix, is held once."""
        last: Any = self.kept[-1][0][name] if self.kept else None
        arrays = all(isinstance(x, np.ndarray) and x.dtype == float for x in (value, last))
        if arrays and np.array_equal(value, last):
            return last
        return deepcopy(value)
