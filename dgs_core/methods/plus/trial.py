"""How much of an evaluation a candidate gets: none, a part, or all."""

from dataclasses import dataclass

from msgspec.structs import replace

from dgs_core.keys import digest
from dgs_core.methods.plus.race import Race
from dgs_core.methods.plus.utility import Utility
from dgs_core.protocols import Encoder, Evaluator
from dgs_core.records import Evaluation

_BELOW_ANY_UTILITY = 10


@dataclass(frozen=True)
class Screen:
    """`least` is the forecast that a program needs in order to be run; None lets all through."""

    version: str
    utility: Utility
    least: float | None
    familiar: frozenset[str]


@dataclass(frozen=True)
class ThriftyTrial:
    screen: Screen | None
    race: Race | None

    @property
    def inputs(self) -> object:
        return self.screen and (
            self.screen.version,
            self.screen.least,
            sorted(self.screen.familiar),
        ), self.race

    def run(self, code: str, evaluator: Evaluator, encoder: Encoder) -> Evaluation:
        forecast = None
        if screen := self.screen:
            vector = encoder.encode([code])
            forecast = float(screen.utility.predict(vector)[0])
            # Known behaviour proves no known score, so it only goes to the back of the queue.
            forecast -= _BELOW_ANY_UTILITY * (digest(vector.tobytes()) in screen.familiar)
            if screen.least is not None and forecast < screen.least:
                return Evaluation(share=0.0, dropped="screened", forecast=forecast)
        evaluation = self.race.run(code, evaluator) if self.race else evaluator.evaluate(code)
        return replace(evaluation, forecast=forecast)
