"""Scores programs on a task: the sandbox decides, and the answers are checked out here."""

import re
import reprlib
from collections.abc import Mapping, Sequence
from copy import deepcopy
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace

from dgs_core.errors import InputError
from dgs_core.extraction import MAX_PROGRAM_CHARS
from dgs_core.keys import digest
from dgs_core.records import Evaluation, Failure, weighted_mean
from dgs_evaluators.blame import NO_FILES, NO_MODULE, OwnCode
from dgs_evaluators.harness.slips import find_slip
from dgs_evaluators.instance_sets import InstanceSet
from dgs_evaluators.loading import NATIVE, Task
from dgs_evaluators.pictures import draw_picture
from dgs_evaluators.sandboxes.base import Limits, Outcome, Sandbox
from dgs_evaluators.tasks import replay

_MAX_CPU_SECONDS = 7 * 86_400.0
_MAX_SCORE = 1e300  # so that means and differences stay finite
_PROGRAM_LINE = re.compile(r" \(line (\d+)\)$")


class TaskEvaluator:
    """Scores programs on one set of a task's instances. Safe to call from several threads.

    Args:
        timeout: CPU seconds for the train set, in place of the task's. A set that holds more work
            gets more time in proportion.
        memory_mb: In place of the task's limit.
    """

    def __init__(
        self,
        task: Task,
        instances: InstanceSet,
        sandbox: Sandbox,
        *,
        timeout: float | None = None,
        memory_mb: int | None = None,
    ) -> None:
        self._task, self._instances, self._sandbox = task, instances, sandbox
        seconds = float(timeout or task.parts.timeout)
        if instances is not task.train:
            growth = sum(task.work(instances)) / sum(task.work(task.train))
            seconds *= max(1, growth, len(instances) / len(task.train))
        self.limits = Limits(min(seconds, _MAX_CPU_SECONDS), memory_mb or task.parts.memory_mb)
        self.cpu_limit = self.limits.cpu_seconds
        self.weights = instances.weights
        self._workload = task.workload(instances.instances)
        self.fingerprint = digest(
            task.sources,
            task.contents,
            [task.file.held_data(part) for part in (task.parts.frame, task.parts.score)],
            repr(task.parts.options),
            instances.digest,
            self.weights,
            self.limits,
            sandbox.identity,
        )

    def evaluate(self, code: str, subset: Sequence[int] | None = None) -> Evaluation:
        """On a subset, the score is the weighted mean over those instances alone.

        Raises:
            InputError: The program led the task into an error that is surely the task's own.
        """
        evaluation, outcome = self._evaluate(code, subset)
        if evaluation.failure and outcome.slip and self._place_in_task(evaluation, outcome):
            self._refuse_own_slip(code, subset, outcome, evaluation.failure)
        return self._with_place(evaluation, outcome)

    def check_seed(self) -> Evaluation:
        """The seed's evaluation. If the seed fails, the task is at fault: `InputError`.

        Only another tool's task may have a seed with no score, as its template may be a mere shape.
        """
        task = self._task
        place = task.file.definition(task.parts.seed)
        return self._check(
            "the task's seed heuristic", task.brief.template, place, task.template_lines
        )

    def check_starts(self) -> list[Evaluation]:
        """The evaluation of each of the task's STARTS. One that fails is an `InputError`."""
        return [
            self._check(
                f"{start.name}, one of STARTS,", start.program.code, start.place, start.lines
            )
            for start in self._task.starts
        ]

    def keeps_instances_apart(self, seed: Evaluation) -> bool:
        """Whether the seed's scores are the same when half of the instances are left out."""
        count = len(self._instances)
        if self._task.file.built_in or count == 1:
            return True
        halves = (self.evaluate(self._task.brief.template, range(i, count, 2)) for i in (0, 1))
        return all(
            half.instance_scores == seed.instance_scores[i::2] for i, half in enumerate(halves)
        )

    def picture(self, code: str) -> bytes | None:
        """A PNG of the program's solution of the first instance.

        None where the task has no `draw` or the program fails. An error in `draw` is an
        `InputError`.
        """
        if not self._task.parts.draw:
            return None
        evaluation, outcome = self._evaluate(code, [0], keep_answers=True)
        if evaluation.failure:
            return None
        return draw_picture(self._task, self._instances.instances[0], outcome.answers[0])

    def _check(self, what: str, code: str, place: str, lines: Mapping[int, str]) -> Evaluation:
        """Evaluate a program of the user's own, whose `lines` came from those places."""
        evaluation, outcome = self._evaluate(code, None)
        failure = evaluation.failure
        if not failure or (advice := self._task.advice(failure, outcome)) is None:
            return self._with_place(evaluation, outcome)
        message, location = failure.message, outcome.location
        if inside := _PROGRAM_LINE.search(message):
            message, location = message[: inside.start()], lines.get(int(inside[1]))
        elif location and place != self._task.file.definition(self._task.parts.seed):
            message, location = f"{message.rstrip('.')} (at {location})", None
        raise InputError(
            f"{location or place}: {what} fails on the {self._instances.name} set "
            f"({failure.kind}): {message.rstrip('.')}. {advice}".rstrip()
        )

    @cached_property
    def _own_code(self) -> OwnCode:
        return OwnCode(self._task.file)

    def _place_in_task(self, evaluation: Evaluation, outcome: Outcome) -> str | None:
        """Where a failure arose, if that was in a user's task and not in the program."""
        failure = evaluation.failure
        if not failure or self._task.file.built_in or _PROGRAM_LINE.search(failure.message):
            return None
        return self._own_code.short(outcome.location)

    def _with_place(self, evaluation: Evaluation, outcome: Outcome) -> Evaluation:
        if (failure := evaluation.failure) and (place := self._place_in_task(evaluation, outcome)):
            failure = Failure(failure.kind, f"{failure.message} (at {place})")
        return replace(evaluation, failure=failure)

    def _refuse_own_slip(
        self, code: str, subset: Sequence[int] | None, outcome: Outcome, failure: Failure
    ) -> None:
        """A program can forge any report from its process, so only other evidence counts."""
        assert outcome.slip and outcome.location
        (kind, name), own = outcome.slip, self._own_code
        if not own.may_be_at_fault(kind, name):
            return
        if kind == "name" and own.lacks_global(name, outcome.location):
            failure = Failure("exception", f"NameError: name {name!r} is not defined")
        elif self._task.format != NATIVE:
            return  # Its answers cannot be had apart from the program.
        elif outcome.failure:  # else it arose in `score`, where no program runs
            again = self._without_program(code, subset)
            if not again.failure or (again.slip, again.location) != (
                outcome.slip,
                outcome.location,
            ):
                return
            failure = again.failure
        fix = {"import": NO_MODULE, "file": NO_FILES}.get(kind) if outcome.failure else None
        raise InputError(
            f"{outcome.location}: {failure.message.rstrip('.')}. This is an error in the task, at "
            f"a line that a candidate led to. {fix or 'Correct the task there.'}"
        )

    def _without_program(self, code: str, subset: Sequence[int] | None) -> Outcome:
        """What the task does when it is given the program's answers, as plain data."""
        task, instances = self._task, self._instances.instances
        workload = task.workload(instances, replay.noting(task.parts.frame))
        noted = self._sandbox.run(code, workload, self.limits, subset).answers
        for index, answers in zip(
            range(len(instances)) if subset is None else subset, noted, strict=False
        ):
            if isinstance(answers, list):
                frame = replay.repeating(task.parts.frame, answers)
                workload = task.workload([instances[index]], frame)
                return self._sandbox.run(task.brief.template, workload, self.limits)
        return Outcome()

    def _evaluate(
        self, code: str, subset: Sequence[int] | None, *, keep_answers: bool = False
    ) -> tuple[Evaluation, Outcome]:
        """The outcome says where in the task a failure showed, even one of `score`."""
        everything = range(len(self._instances))
        chosen = everything if subset is None else subset
        if len(chosen) == 0 or not all(index in everything for index in chosen):
            raise ValueError(f"A subset needs indices in {everything}, not {subset}.")
        share = len(set(chosen)) / len(everything)
        if len(code) > MAX_PROGRAM_CHARS:
            message = f"The program is longer than {MAX_PROGRAM_CHARS:,} characters."
            return Evaluation(failure=Failure("too_large", message), share=share), Outcome()

        outcome = self._sandbox.run(code, self._workload, self.limits, subset)
        if outcome.failure and outcome.in_setup:
            raise self._task.setup_error(outcome.failure, outcome)
        spent: dict[str, Any] = {
            "share": share,
            "cpu_seconds": outcome.cpu_seconds,
            "output": outcome.output,
        }
        if outcome.failure:
            return Evaluation(failure=outcome.failure, **spent), outcome
        answers = deepcopy(outcome.answers) if keep_answers else outcome.answers
        try:
            with self._task.file.quiet(), np.errstate(all="ignore"):
                scores = [self._score(*pair) for pair in zip(chosen, answers, strict=True)]
        except (Exception, SystemExit) as error:
            failure = Failure("illegal_answer", f"{type(error).__name__}: {error}"[:1000])
            file, checker = self._task.file, self._task.parts.score or self._task.parts.frame
            slip = find_slip(error, lambda frame: file.holds(Path(frame.f_code.co_filename)))
            blame = Outcome(location=file.location(error, checker), slip=slip)
            return Evaluation(failure=failure, **spent), blame
        mean = weighted_mean([self.weights[index] for index in chosen], scores)
        return Evaluation(score=mean, instance_scores=tuple(scores), **spent), outcome

    def _score(self, index: int, answer: Any) -> float:
        if checker := self._task.parts.score:
            # A copy, in case the checker uses its instance up.
            answer = checker(deepcopy(self._instances.instances[index]), answer)
        value = np.asarray(answer)
        if value.ndim or value.dtype.kind not in "biuf" or not abs(float(value)) <= _MAX_SCORE:
            raise ValueError(
                f"The score of instance {index} is {reprlib.repr(answer)}, not a finite number."
            )
        return 0.0 - float(value) if self._task.brief.minimise else float(value)
