"""The plain data that passes between the parts of a search. Higher scores are better."""

import math
from collections.abc import Sequence
from typing import Any, Literal

from msgspec import Struct

# The name of the generator that is no LLM.
BUILT_IN = "built-in"

FailureKind = Literal[
    # The reply held no usable program.
    "empty",
    "refusal",
    "truncated",
    "no_code",
    "syntax",
    "ambiguous",
    "unmatched_edit",
    "too_large",
    "context_overflow",
    # The program ran and failed.
    "exception",
    "exit",
    "crash",
    "timeout",
    "memory",
    "forbidden",
    "illegal_answer",
    "oversized_result",
]


class Failure(Struct, frozen=True):
    """Why a candidate has no score."""

    kind: FailureKind
    message: str


class Evaluation(Struct, frozen=True, omit_defaults=True):
    """One program on one set of instances: finite scores, a failure, or an early stop.

    Attributes:
        score: The mean over instances, weighted so that no file dominates through its units.
        instance_scores: In each instance's own units.
        share: What it cost, in evaluations of the whole set. Less than 1 gives no program a score.
        output: The start of what the program printed.
        dropped: Why a program with no failure has no score either: the archive held its code, the
            utility surrogate expected too little of it, or it fell behind on some instances.
        estimate: Of its score, from those instances.
        forecast: The utility that was expected of it before it ran.
    """

    score: float | None = None
    instance_scores: tuple[float, ...] = ()
    failure: Failure | None = None
    share: float = 1.0
    cpu_seconds: float = 0.0
    output: str = ""
    dropped: Literal["repeat", "screened", "raced"] | None = None
    estimate: float | None = None
    forecast: float | None = None


def weighted_mean(weights: Sequence[float], scores: Sequence[float]) -> float:
    total = math.fsum(weight * score for weight, score in zip(weights, scores, strict=True))
    return min(max(total / math.fsum(weights), min(scores)), max(scores))  # despite rounding


class Action(Struct, frozen=True):
    """An operator and the ids of its parents, best first."""

    operator: str
    parents: tuple[str, ...] = ()


class Program(Struct, frozen=True):
    """A stand-alone Python module that defines the task's function, and its idea in a sentence."""

    code: str
    idea: str = ""


class TaskBrief(Struct, frozen=True):
    """What a generator is told about a task.

    Attributes:
        template: The seed heuristic as a stand-alone module: imports, helpers and the function.
        features: The task's `FEATURES`, for the built-in generator; empty if it declares none.
        packages: Importable names allowed beyond NumPy, SciPy and the standard library.
        starts: The user's existing heuristics, which take the place of the first samples.
        minimise: The task measures a cost, and a score is that cost negated.
        form: What a generator writes. A `file` is the template with new text in its evolve blocks;
            its `function_name` is empty unless they hold just one function.
        asks_for_edits: For a file, prompts ask for SEARCH/REPLACE edits.
        max_characters: For a file, the most that it may have.
    """

    name: str
    description: str
    function_name: str
    template: str
    features: dict[str, Any] = {}
    packages: tuple[str, ...] = ()
    starts: tuple[Program, ...] = ()
    minimise: bool = False
    form: Literal["function", "class", "file"] = "function"
    asks_for_edits: bool = False
    max_characters: int | None = None


class HeuristicCall(Struct, frozen=True):
    """One observed call of the seed heuristic: copies of its arguments by name, and its answer."""

    arguments: dict[str, Any]
    answer: Any


class Request(Struct, frozen=True):
    """One sample to generate. An LLM reads the prompt; the built-in generator reads the rest."""

    prompt: str
    operator: str
    parents: tuple[Program, ...]
    seed: int
    temperature: float
    # Below the setting of the same name, when what is left under a cap allows no more.
    max_output_tokens: int | None = None


class Usage(Struct, frozen=True):
    """What a call consumed, or the most that it may. `cost_usd` is None at an unknown price."""

    input_tokens: int
    output_tokens: int
    cost_usd: float | None

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens


class Reply(Struct, frozen=True, omit_defaults=True):
    """A generator's answer, as it arrived.

    Attributes:
        usage: None where the endpoint reported none.
        truncated: The reply stopped at the token limit.
        failure: Set where the answer as a whole rules out a program, as a refusal does.
    """

    text: str
    model: str
    usage: Usage | None = None
    truncated: bool = False
    failure: Failure | None = None


class Candidate(Struct, frozen=True):
    """An entry of the archive: a scored program, or the reason why there is none.

    A step's samples, candidates and evaluations are counted apart. A candidate names the sample
    that it came from, if it is no free edit. It has an evaluation only if there was a program.
    """

    id: str
    step: int
    action: Action
    sample: int | None
    program: Program | None
    evaluation: Evaluation | None
    failure: Failure | None

    @property
    def score(self) -> float | None:
        whole = self.evaluation is not None and self.evaluation.share >= 1
        return self.evaluation.score if self.evaluation and whole else None

    @property
    def best_guess(self) -> float | None:
        """Its score, or else an estimate. This may steer a search, and is never reported."""
        return self.evaluation.estimate if self.evaluation and self.score is None else self.score

    @property
    def dropped(self) -> str | None:
        return self.evaluation.dropped if self.evaluation else None
