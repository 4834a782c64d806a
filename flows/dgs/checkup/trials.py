"""Evaluates trial programs on the task, and sees what the built-in generator makes of it."""

import time
from statistics import median
from typing import NamedTuple

from dgs.checkup.findings import Checkup, checking
from dgs.equipment import Bench
from dgs_core.config import Settings
from dgs_core.errors import InputError
from dgs_core.extraction import extract
from dgs_core.generators.builtin import BuiltInGenerator
from dgs_core.records import Evaluation, Failure, Request

_MOST_TRIALS, _FEWEST_TRIALS = 8, 2
_TRIAL_SECONDS = 10.0
_FEATURES_SHOWN = 8


class Trial(NamedTuple):
    evaluation: Evaluation
    seconds: float


class Subject:
    """A task whose seed has been evaluated twice: the second time, the sandbox was warm.

    Attributes:
        generated: Trials of the built-in generator's programs, once it has been checked.

    Raises:
        InputError: The seed fails, and is more than another tool's placeholder.
    """

    def __init__(self, settings: Settings, bench: Bench) -> None:
        self.settings, self.bench, self.task = settings, bench, bench.task
        self.evaluator = bench.evaluator(settings)
        self.seed = self.evaluator.check_seed()
        self.seed_again = self.try_out(self.task.brief.template)
        self.generated: list[Trial] = []

    def try_out(self, code: str) -> Trial:
        start = time.perf_counter()
        evaluation = self.evaluator.evaluate(code)
        return Trial(evaluation, time.perf_counter() - start)

    def usual_seconds(self) -> tuple[float, float] | None:
        """A valid program's wall-clock and CPU time. A formula often takes longer than the seed."""
        trials = [t for t in self.generated if not t.evaluation.failure]
        if not trials and self.seed.failure:
            return None
        trials = trials or [self.seed_again]
        return median(t.seconds for t in trials), median(t.evaluation.cpu_seconds for t in trials)

    def place(self, function: object) -> str:
        return self.task.file.definition(function)


def check_built_in_generator(checkup: Checkup, subject: Subject) -> None:
    brief = subject.task.brief
    with checking(checkup, "generator") as note:
        generator = BuiltInGenerator(brief, subject.task.sample_calls())
        try:
            generator.check()
        except InputError as reason:  # nothing is wrong with such a task
            note.warn(str(reason))
            return
        affordable = int(_TRIAL_SECONDS / max(subject.seed.cpu_seconds, 1e-3))
        for seed in range(min(max(affordable, _FEWEST_TRIALS), _MOST_TRIALS)):
            program = extract(generator.generate(Request("", "i1", (), seed, 1.0)), brief)
            subject.generated.append(
                Trial(Evaluation(failure=program), 0.0)
                if isinstance(program, Failure)
                else subject.try_out(program.code)
            )
        failures = [t.evaluation.failure for t in subject.generated if t.evaluation.failure]
        tried = len(subject.generated)
        valid = f"{tried - len(failures)} of {tried} trial programs were valid"
        if 2 * len(failures) < tried:
            origin = "FEATURES" if brief.features else "the arguments"
            features = ", ".join(generator.features[:_FEATURES_SHOWN])
            if more := generator.features[_FEATURES_SHOWN:]:
                features += f" and {len(more)} more"
            note.ok(f"The built-in generator writes formulas from {origin}: {features}. {valid}.")
            return
        note.warn(
            f"The built-in generator writes for this task, but only {valid}. The first failure "
            f"({failures[0].kind}): {failures[0].message.rstrip('.')}. If an answer must meet a "
            "condition, list the legal ones as `options` in FEATURES. Or pass --llm MODEL."
        )
