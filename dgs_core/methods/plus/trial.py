"""How much of an evaluation a candidate gets: none, a part, or all."""

import math
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from dgs_core.keys import digest
from dgs_core.methods.plus.race import Race
from dgs_core.methods.plus.utility import Utility
from dgs_core.protocols import Encoder, Evaluator
from dgs_core.records import Evaluation

# The bonus, in utility, of a behaviour as far from all known ones as they are from their centre.
_CURIOSITY = 1.2
_BELOW_ANY_UTILITY = 10


@dataclass(frozen=True)
class Screen:
    """Attributes:
    version: The blob of `utility`.
    known: The vectors that it was fitted to.
    least: The forecast that a program needs in order to be run; None lets all through.
    """

    version: str
    utility: Utility
    known: NDArray[np.float32]
    least: float | None

    def forecast(self, vector: NDArray[np.float32]) -> float:
        """The predicted utility, and more the less the program behaves like a known one."""
        predicted = float(self.utility.predict(vector[None])[0])
        nearest = float(np.square(self.known - vector).sum(axis=1).min())
        if not nearest:
            # Known behaviour proves no known score, so it ranks last instead of being a repeat.
            return predicted - _BELOW_ANY_UTILITY
        usual = max(float(self.known.var(axis=0, dtype=np.float64).sum()), 1)
        return round(predicted + _CURIOSITY * math.sqrt(nearest / usual), 5)


@dataclass(frozen=True)
class ThriftyTrial:
    screen: Screen | None
    race: Race | None

    @property
    def inputs(self) -> object:
        screen = self.screen
        return screen and (screen.version, digest(screen.known.tobytes()), screen.least), self.race

    def run(self, code: str, evaluator: Evaluator, encoder: Encoder) -> Evaluation:
        forecast = None
        if screen := self.screen:
            forecast = screen.forecast(encoder.encode([code])[0])
            if screen.least is not None and forecast < screen.least:
                return Evaluation(share=0.0, dropped="screened", forecast=forecast)
        evaluation = self.race.run(code, evaluator) if self.race else evaluator.evaluate(code)
        return replace(evaluation, forecast=forecast)
