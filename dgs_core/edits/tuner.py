"""Searches the constants of one form of program, with CMA-ES on their logarithms."""

import math

import numpy as np
from cmaes import CMA

from dgs_core.edits.constants import constants_of, rescaled

# About a half up or a third down. A generation is small, since the form may soon be overtaken.
_FIRST_SPREAD = 0.4
_WIDEST_SPREAD = 1.2
_GENERATION = 6
# CMA-ES takes cubic time in this. Of more constants, each start takes a random choice.
_MOST_AT_ONCE = 40
_LARGEST_LOGARITHM = 10


class Tuner:
    """Attributes:
    best: The highest score of its starting point and of all that it has been told of.
    """

    def __init__(self, code: str, score: float, seed: int) -> None:
        self.best, self._best_code = score, code
        self._random = np.random.default_rng(seed)
        self._asked: dict[str, np.ndarray] = {}
        self._told: list[tuple[np.ndarray, float]] = []
        self._start(_FIRST_SPREAD)

    def ask(self) -> str:
        point = self._optimiser.ask()
        logarithms = np.zeros(len(constants_of(self._origin)))
        logarithms[self._chosen] = point[: len(self._chosen)]
        factors = np.exp(logarithms.clip(-_LARGEST_LOGARITHM, _LARGEST_LOGARITHM))
        code = rescaled(self._origin, factors.tolist())
        self._asked[code] = point
        return code

    def tell(self, code: str, score: float | None, *, is_exact: bool) -> None:
        """`score` is None for a program that failed, and may be an estimate."""
        if score is not None and is_exact and score > self.best:
            self.best, self._best_code = score, code
        if (point := self._asked.pop(code, None)) is None:
            return
        self._told.append((point, math.inf if score is None else -score))
        if len(self._told) < _GENERATION:
            return
        told, self._told = self._told, []
        if len({loss for _, loss in told}) == 1 and told[0][1] < math.inf:
            # No decision changed, so there is nothing to learn at this distance.
            self._start(min(2 * self._spread, _WIDEST_SPREAD))
            return
        self._optimiser.tell([(point, min(loss, 1e30)) for point, loss in told])
        if self._optimiser.should_stop():
            self._start(_FIRST_SPREAD)

    def _start(self, spread: float) -> None:
        self._origin, self._spread = self._best_code, spread
        self._chosen = self._random.permutation(len(constants_of(self._origin)))[:_MOST_AT_ONCE]
        # The library's learning rates need two dimensions.
        centre, seed = np.zeros(max(len(self._chosen), 2)), int(self._random.integers(2**31))
        self._optimiser = CMA(centre, spread, population_size=_GENERATION, seed=seed)
        self._asked, self._told = {}, []
