"""Asks programs, in the sandbox, what they would do in states that the seed heuristic met."""

import hashlib
import inspect
import math
import sys
from collections.abc import Callable, Mapping
from copy import deepcopy
from functools import wraps
from numbers import Integral, Real
from typing import Any

import cloudpickle
import msgspec
import numpy as np

from dgs_core.errors import InputError
from dgs_core.keys import digest
from dgs_core.offline.decisions import Answers, Reading
from dgs_core.records import Failure
from dgs_evaluators import calls
from dgs_evaluators.harness import sampling
from dgs_evaluators.loading import Task
from dgs_evaluators.sandboxes.base import Sandbox, Workload
from dgs_evaluators.scoring import TaskEvaluator

STATES = 128
_FEWEST_INSTANCES = 8
_MAX_PARTS = 64
_MAX_TEXT = 200

# The positional and the named arguments of one call.
State = tuple[tuple[Any, ...], dict[str, Any]]


class Prober:
    """Safe to call from several threads.

    Args:
        task: A copy of the evaluator's task. Running the seed may change a task's globals.

    Attributes:
        seed: The seed's own reading on each state.

    Raises:
        InputError: The seed's calls cannot be copied, or sent to the sandbox.
    """

    def __init__(
        self, task: Task, evaluator: TaskEvaluator, sandbox: Sandbox, states: int = STATES
    ) -> None:
        self._sandbox, self._limits = sandbox, evaluator.limits
        with task.file.running("recording the seed heuristic's calls"):
            recorded = _record(task, states)
        if not recorded:
            raise InputError(f"The task {task.brief.name} never calls its heuristic.")
        self.seed = [reading for _, reading in recorded]
        # The sandbox cannot import this module.
        cloudpickle.register_pickle_by_value(sys.modules[__name__])
        payload = task.file.pickle((_answer_all, [[state for state, _ in recorded]]))
        name = task.brief.function_name
        self._workload = Workload(hashlib.sha256(payload).hexdigest(), payload, 1, name)
        sources = [inspect.getsource(module) for module in (sys.modules[__name__], calls, sampling)]
        self.fingerprint = digest(evaluator.fingerprint, sources, states)

    def probe(self, code: str) -> Answers:
        outcome = self._sandbox.run(code, self._workload, self._limits)
        if outcome.failure:
            return Answers(failure=outcome.failure)
        try:
            readings = msgspec.convert(outcome.answers[0], tuple[Reading, ...])
            # What JSON cannot hold, such as NaN, never comes from `read`.
            readings = msgspec.json.decode(msgspec.json.encode(readings), type=tuple[Reading, ...])
        except (msgspec.ValidationError, UnicodeError):
            readings = ()
        if len(readings) != len(self.seed):
            return Answers(failure=Failure("illegal_answer", "Its decisions were unreadable."))
        return Answers(readings=readings)


def _record(task: Task, states: int) -> list[tuple[State, Reading]]:
    """Up to `states` calls, spread over the seed's runs on the smallest train instances."""
    seed, signature = task.parts.seed, inspect.signature(task.parts.seed)

    # A program may rename what is passed by position and reorder what is passed by name, so the
    # manner of each call is kept with its answer.
    @wraps(seed)
    def noting_seed(*args: Any, **kwargs: Any) -> tuple[Any, int, list[str]]:
        return seed(*args, **kwargs), len(args), list(kwargs)

    def frame(recorder: Callable[..., Any], instance: Any) -> Any:
        return task.parts.frame(wraps(seed)(lambda *a, **k: recorder(*a, **k)[0]), instance)

    work = task.work(task.train)
    smallest = sorted(range(len(work)), key=work.__getitem__)[:states]
    each = math.ceil(states / min(len(smallest), _FEWEST_INSTANCES))
    recorded: list[tuple[State, Reading]] = []
    for index in smallest:
        # The recorder may keep as few as half of what it is allowed.
        kept = calls.record_calls(frame, noting_seed, task.train.instances[index], 2 * each)
        count = min(each, len(kept), states - len(recorded))
        for call in (kept[place * len(kept) // count] for place in range(count)):
            answer, positional, names = call.answer
            bound = inspect.BoundArguments(signature, call.arguments)
            named = {name: (call.arguments | bound.kwargs)[name] for name in names}
            recorded.append(((bound.args[:positional], named), read(answer)))
        if len(recorded) == states:
            break
    return recorded


def _answer_all(heuristic: Callable[..., Any], states: list[State]) -> list[Reading]:
    readings: list[Reading] = []
    for state in states:
        args, kwargs = deepcopy(state)
        try:
            readings.append(read(heuristic(*args, **kwargs)))
        except Exception:  # A state that the program's own runs never reach.
            readings.append(["error"])
    return readings


def read(answer: Any) -> Reading:
    """What an answer decides, with the sizes of its ratings left behind. Never empty."""
    if isinstance(answer, np.ndarray | np.generic) and answer.ndim == 0:
        answer = answer.item()
    if isinstance(answer, Integral) and abs(int(answer)) < 2**53:
        return [int(answer)]
    if isinstance(answer, Real):
        number: Any = answer
        return ["nan"] if number != number else [float(max(min(number, 1e308), -1e308))]
    if isinstance(answer, Mapping) and all(isinstance(v, Real) for v in answer.values()):
        return [_text(max(answer, key=answer.__getitem__, default=None))]
    if isinstance(answer, list | np.ndarray) and (best := _best_places(answer)):
        return best
    if isinstance(answer, tuple | list) and answer:
        return [part for item in answer[:_MAX_PARTS] for part in read(item)][:_MAX_PARTS]
    return [_text(sorted(map(repr, answer)) if isinstance(answer, set | frozenset) else answer)]


def _best_places(answer: Any) -> Reading:
    """Where the highest rating is: in a vector, or in each of a matrix's rows."""
    try:
        ratings = np.asarray(answer)
    except ValueError:  # ragged
        return []
    if ratings.dtype.kind not in "biuf" or not ratings.size:
        return []
    rows = ratings.reshape(-1, ratings.shape[-1])
    return [f"at {place}" for place in rows[:: math.ceil(len(rows) / _MAX_PARTS)].argmax(axis=1)]


def _text(value: object) -> str:
    """Equal for equal values, unless their class shows nothing but its address."""
    if isinstance(value, np.generic):
        value = value.item()
    is_opaque = type(value).__repr__ is object.__repr__
    return ascii(getattr(value, "__dict__", type(value)) if is_opaque else value)[:_MAX_TEXT]
