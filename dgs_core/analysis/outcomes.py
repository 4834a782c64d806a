"""What the analysis needs of each finished run, taken from its journal alone."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean
from typing import NamedTuple

import msgspec

from dgs_core.analysis.optima import known_optima
from dgs_core.operators import BUILT_IN_OPERATORS
from dgs_core.records import BUILT_IN, Reply
from dgs_core.stages import ASK, GENERATE, SCORE_ACTIONS
from dgs_core.store.history import SEED, History

# No test set has an empty name, so none can be taken for the training set.
TRAIN = ""

_INERT = {
    "dgs-plus": "the scores and failed ideas in its prompts, and its repairs",
    "eoh-edits": "its wording of e2",
    "funsearch": "its prompt of versions",
    "eoh": "its wording of e2",
    "reevo": "its reflections and its higher first temperature",
    "mcts-ahd": "its rewritten descriptions, the scores in its prompts and e2's base parent",
}


@dataclass(frozen=True, slots=True)
class Sample:
    """A step. `best`, `calls` and `cost` are the run's so far; `cost` is NaN at an unknown price.

    Attributes:
        is_free: It was a free edit, and so no sample.
        is_dropped: It has no score, and no failure either.
    """

    operator: str
    score: float | None
    best: float | None
    calls: int
    cost: float
    is_free: bool = False
    is_dropped: bool = False

    @property
    def is_valid(self) -> bool:
        return self.score is not None or self.is_dropped


class Forecast(NamedTuple):
    """What the surrogates expected of a child before it was written, and what it scored.

    Attributes:
        parents: Their mean score: the forecast that needs no surrogate.
        is_repeat: The archive already held this code, so it may have been trained on.
    """

    sample: int
    predicted: float
    parents: float
    score: float | None
    is_repeat: bool


@dataclass(frozen=True)
class Outcome:
    """`scores` are the winner's by set, None where it failed. `inert` needs an LLM to act."""

    task: str
    method: str
    seed: int
    scores: dict[str, float | None]
    seed_scores: dict[str, float | None] = field(default_factory=dict)
    optima: dict[str, float] = field(default_factory=dict)
    samples: Sequence[Sample] = ()
    forecasts: Sequence[Forecast] = ()
    inert: str = ""


@dataclass(frozen=True, kw_only=True)
class Grid:
    """Of a study's `cells`, `outcomes` have finished. `methods[0]` is its reference."""

    name: str
    generator: str
    budget: int
    tasks: tuple[str, ...]
    methods: tuple[str, ...]
    cells: int
    outcomes: Sequence[Outcome]

    @property
    def has_llm(self) -> bool:
        return self.generator != BUILT_IN

    @cached_property
    def runs(self) -> dict[tuple[str, str], list[Outcome]]:
        """By task and method, in the study's order. Those without a finished run are left out."""
        found: dict[tuple[str, str], list[Outcome]] = {
            (task, method): [] for task in self.tasks for method in self.methods
        }
        for outcome in self.outcomes:
            found[outcome.task, outcome.method].append(outcome)
        return {key: runs for key, runs in found.items() if runs}

    @cached_property
    def test_sets(self) -> dict[str, list[str]]:
        found: dict[str, dict[str, None]] = {task: {} for task in self.tasks}
        for outcome in self.outcomes:
            found[outcome.task] |= dict.fromkeys((*outcome.seed_scores, *outcome.scores))
        return {task: [name for name in names if name != TRAIN] for task, names in found.items()}

    @cached_property
    def inert(self) -> dict[str, str]:
        """By method, what the built-in generator leaves without effect."""
        firsts = ((method, runs[0]) for (_, method), runs in self.runs.items())
        return {} if self.has_llm else {method: run.inert for method, run in firsts if run.inert}


def outcome_of(history: History, task: str, method: str, seed: int) -> Outcome:
    def scores(program: str) -> dict[str, float | None]:
        tests = {name: test.score for name, test in history.tested[program].items()}
        return {TRAIN: history.candidate(program).score, **tests}

    seed_scores = scores(SEED)
    return Outcome(
        task,
        method,
        seed,
        scores(history.best.id) if history.best else {},
        seed_scores,
        known_optima(history.settings, seed_scores),
        list(_samples(history)),
        list(_forecasts(history)),
        _inert(history),
    )


def _inert(history: History) -> str:
    if ":" in history.settings.method:
        return "any prompts, auxiliary calls and operator instructions of its own"
    if {*history.settings.search.operators} - {*BUILT_IN_OPERATORS}:
        return "the instructions of its added operators"
    return _INERT.get(history.settings.method, "")


def _samples(history: History) -> Iterator[Sample]:
    """A step's auxiliary calls count towards its sample, which they prepare."""
    prices: dict[int, list[float]] = defaultdict(list)
    for (step, stage, _), staged in history.staged.items():
        is_call = stage == ASK.name or (stage == GENERATE.name and history.decided[step].prompt)
        if history.has_used_an_llm and is_call:
            usage = msgspec.json.decode(staged.result, type=Reply).usage
            prices[step].append(math.nan if not usage or usage.cost_usd is None else usage.cost_usd)
    calls, cost, best = 0, 0.0, None
    for step, committed in history.committed.items():
        calls, cost = calls + len(prices[step]), cost + sum(prices[step])
        for child in committed.candidates:
            best = max((s for s in (best, child.score) if s is not None), default=None)
            is_free, is_dropped = child.sample is None, child.dropped is not None
            yield Sample(child.action.operator, child.score, best, calls, cost, is_free, is_dropped)


def _forecasts(history: History) -> Iterator[Forecast]:
    """A step's forecast is on record before its child is asked for."""
    seen: set[str] = set()
    samples = 0
    for step, committed in history.committed.items():
        scored = history.result(SCORE_ACTIONS, step)
        for child in committed.candidates:
            samples += 1
            code = child.program.code if child.program else None
            if scored and not history.start_at(step):
                parents = [history.candidate(name).score for name in child.action.parents]
                known = [score for score in parents if score is not None] or [math.nan]
                predicted = scored.chosen.predicted_score
                yield Forecast(samples, predicted, fmean(known), child.score, code in seen)
            seen |= {code} if code else set()
