"""What the sample calls show: the kind of answer, and each feature's shape and magnitude."""

import ast
import contextlib
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dgs_core.generators.builtin.derive_features import derive_features, pair_features
from dgs_core.generators.builtin.derive_options import derive_options
from dgs_core.generators.builtin.features import (
    MODULES,
    OPTIONS,
    Feature,
    UnsupportedTaskError,
    bad_feature,
    declared_features,
)
from dgs_core.generators.builtin.frames import (
    DECLARE_OPTIONS,
    Frame,
    choice_frame,
    may_be_a_choice,
    no_pick_in,
    number_frame,
    refuse_removal,
    score_frame,
)
from dgs_core.generators.builtin.values import (
    Part,
    is_collection,
    is_integer,
    is_numeric,
    is_sequence,
    parts_of,
    position_of,
)
from dgs_core.records import HeuristicCall, TaskBrief

Table = NDArray[np.floating]

MAX_CALLS = 128
OPTIONS_PER_CALL = 32
# Keeps an argument that is itself named `options` within reach.
GIVEN_OPTIONS = "_options"
_DECLARE = "say how to read the arguments in a task file's FEATURES"


def spread(table: Table) -> float:
    """How far values typically lie apart within one call. `table` is `calls x options`."""
    deviations = np.abs(table - table.mean(axis=1, keepdims=True)).mean(axis=1)
    deviations = np.sort(deviations[deviations > 1e-9 * np.abs(table[:, 0])])
    return float(deviations[len(deviations) // 2]) if len(deviations) else 0.0


@dataclass(frozen=True)
class Survey:
    """All that the operators know of a task.

    Attributes:
        features: Every line that a program may hold, in order of definition.
        tables: Feature values, `calls x options`; column 0 is the seed's favourite. Calls that
            each score one option form a single row.
        varying: The features that tell options apart. The other tables describe whole calls.
        arguments: How to pass each argument on to an inherited rule, which may overwrite it.
        preference: The seed's answers, laid out like the tables, higher being better.
        agreement: For a choice, how often a feature's highest and lowest value is the seed's pick.
    """

    frame: Frame
    features: dict[str, Feature]
    tables: dict[str, Table]
    varying: tuple[str, ...]
    arguments: dict[str, str]
    preference: Table
    agreement: dict[str, tuple[float, float]]


def take_survey(
    brief: TaskBrief, function: ast.FunctionDef, calls: Sequence[HeuristicCall]
) -> Survey:
    """Raises `InputError` for a bad declared feature, else `UnsupportedTaskError`."""
    signature = function.args
    names = [a.arg for a in [*signature.posonlyargs, *signature.args, *signature.kwonlyargs]]
    declared = declared_features(brief.name, brief.features, names)
    if not calls:
        raise UnsupportedTaskError("no call of its seed heuristic could be recorded")
    try:
        return _Surveyor(brief.name, function, calls, names).survey(declared)
    except (TypeError, ValueError, LookupError, AttributeError) as error:
        # Arguments can be of any class, with any behaviour.
        reason = f"it cannot make sense of the arguments ({error})"
        raise UnsupportedTaskError(reason, _DECLARE) from error


class _Surveyor:
    def __init__(
        self, task: str, function: ast.FunctionDef, calls: Sequence[HeuristicCall], names: list[str]
    ) -> None:
        kept = np.linspace(0, len(calls) - 1, min(len(calls), MAX_CALLS)).astype(int)
        calls = [calls[index] for index in kept]
        answers = [call.answer for call in calls]
        self.no_pick = no_pick_in(function, answers)
        if self.no_pick == "-1" and not may_be_a_choice(function, answers):
            self.no_pick = None
        passes = [self.no_pick == str(a) if is_integer(a) else a is None for a in answers]
        self.passes = [{**MODULES, **call.arguments} for call in compress(calls, passes)]
        pairs = zip(calls, passes, strict=True)
        calls = [call for call, passed in pairs if not passed and _is_an_answer(call.answer)]
        if not calls:
            raise UnsupportedTaskError("its seed heuristic returns nothing")
        self.task, self.function = task, function
        self.answers = [call.answer for call in calls]
        self.scopes = [{**MODULES, **call.arguments} for call in calls]
        self.features: dict[str, Feature] = {}
        self.given = {name: name for name in names}
        if OPTIONS in names:
            self._define(Feature(GIVEN_OPTIONS, OPTIONS, 0))
            self.given[OPTIONS] = GIVEN_OPTIONS
        self.parts = [
            part
            for name, text in self.given.items()
            for part in parts_of(Part(name, text, self._values(name)))
        ]
        self.tables: dict[str, Table] = {}
        self.varying: list[str] = []
        self.agreement: dict[str, tuple[float, float]] = {}

    def survey(self, declared: Sequence[Feature]) -> Survey:
        for feature in declared:
            try:
                self._define(feature)
            except Exception as error:
                problem = (
                    f"{feature.expression!r} fails on a call of the seed heuristic "
                    f"({type(error).__name__}: {error}). Make it hold for every call."
                )
                raise bad_feature(self.task, feature.name, problem) from None
        self.frame = self._find_frame()
        if self.frame.kind == "choice":
            refuse_removal(self.function)
        if self.passes or (self.no_pick and self.frame.kind == "choice"):
            self._allow_passes()
        preference = self._lay_out()
        for feature in declared:
            if feature.prominence and feature.name != OPTIONS:
                try:
                    self._measure(feature.name)
                except ValueError as error:
                    problem = f"{error}. Correct it, or start its name with _ if it is only a step."
                    raise bad_feature(self.task, feature.name, problem) from None
        if not self.varying:
            self._derive()
        if not self.varying:
            raise UnsupportedTaskError(
                "nothing in its heuristic's arguments tells one option from another", _DECLARE
            )
        arguments = {name: self._passed_on(text) for name, text in self.given.items()}
        return Survey(
            self.frame,
            self.features,
            self.tables,
            tuple(self.varying),
            arguments,
            preference,
            self.agreement,
        )

    def _passed_on(self, name: str) -> str:
        value = self.scopes[0][name]
        # Only a feature that is scored whole can be the very array that was passed in.
        shared = isinstance(value, np.ndarray) and self.frame.kind == "array"
        return f"{name}.copy()" if shared or isinstance(value, set | list | deque) else name

    def _allow_passes(self) -> None:
        if self.frame.kind == "choice":
            for feature in self.features.values():
                values = feature.evaluate(self.passes)
                if feature.name == OPTIONS:
                    break
            if not any(map(len, values)):
                self.frame = replace(self.frame, no_pick=self.no_pick)
                return
        raise UnsupportedTaskError(
            f"its heuristic sometimes returns {self.no_pick}, by a rule of its own", DECLARE_OPTIONS
        )

    def _define(self, feature: Feature) -> None:
        feature.evaluate(self.scopes)
        self.features[feature.name] = feature

    def _values(self, name: str) -> list[Any]:
        return [scope[name] for scope in self.scopes]

    def _find_frame(self) -> Frame:
        if OPTIONS in self.features:
            return self._declared_frame(self._values(OPTIONS))
        if may_be_a_choice(self.function, self.answers):
            lines = derive_options(
                self.parts, self.answers, self.function, self.scopes, may_pass=bool(self.no_pick)
            )
            for line in lines:
                self._define(line)
            if lines and (frame := choice_frame(self._values(OPTIONS), self.answers)):
                return frame
        if numbers := number_frame(self.function, self.answers):
            frame, self.answers = numbers
            return frame
        return score_frame(self.parts, self.answers, None)

    def _declared_frame(self, options: Sequence[Any]) -> Frame:
        if all(is_sequence(offered) and len(offered) for offered in options):
            if frame := choice_frame(options, self.answers):
                return frame
            if all(is_sequence(answer) and np.ndim(answer) == 1 for answer in self.answers):
                lengths = list(map(len, self.answers))
                whole = next((part for part in self.parts if part.has_lengths(lengths)), None)
                pairs = zip(options, lengths, strict=True)
                if whole and all(is_integer(i) and 0 <= i < n for some, n in pairs for i in some):
                    return score_frame(self.parts, self.answers, f"len({whole.text})")
        problem = (
            "expected a list or array that holds the seed heuristic's answer in every call, or, "
            "where the answer is an array of scores, the positions worth scoring. Correct it."
        )
        raise bad_feature(self.task, OPTIONS, problem)

    def _lay_out(self) -> Table:
        """Choose the options that stand for each call, and return the seed's view of them."""
        rows = []
        for scope, answer in zip(self.scopes, self.answers, strict=True):
            if self.frame.kind == "choice":
                offered = scope[OPTIONS]
                rows.append(np.arange(len(offered)) == position_of(answer, offered))
            elif self.frame.kind == "order":
                rows.append(-np.array([position_of(one, answer) for one in scope[OPTIONS]]))
            else:
                scores = np.asarray(answer)
                rows.append(scores[scope[OPTIONS]] if OPTIONS in self.features else scores)
        self.shapes = [row.shape for row in rows]
        random = np.random.default_rng(0)
        self.columns = []
        for row in rows:
            places = np.resize(random.permutation(row.size), OPTIONS_PER_CALL)
            if self.frame.kind == "array":
                # Thousands of equal options must not hide the few that differ.
                distinct = random.permutation(np.unique(row, return_index=True)[1])
                places[::2] = np.resize(distinct, OPTIONS_PER_CALL // 2)
            self.columns.append(np.append(np.argmax(row), places))
        return self._table(rows)

    def _table(self, values: Sequence[Any]) -> Table:
        if self.frame.kind == "number":
            return np.array([values], float)
        rows = zip(values, self.shapes, self.columns, strict=True)
        return np.array(
            [np.broadcast_to(v, shape).flat[columns] for v, shape, columns in rows], float
        )

    def _measure(self, name: str, *, unless_repeated: bool = False) -> None:
        values = self._values(name)
        for value, shape in zip(values, self.shapes, strict=True):
            if isinstance(value, list | tuple | range | deque) or not is_numeric(value):
                raise ValueError(
                    f"expected a number or a NumPy array of them, got {type(value).__name__}"
                )
            if np.shape(value) not in (shape, (), (*shape[:1], 1), (1, *shape[1:])):
                raise ValueError(
                    f"expected a number or an array of shape {shape}, got {np.shape(value)}"
                )
            if not np.isfinite(value).all():
                raise ValueError("it is infinite or NaN on a call of the seed heuristic")
        table = self._table(values)
        if np.ptp(table) == 0:
            return
        if unless_repeated and any(np.array_equal(table, seen) for seen in self.tables.values()):
            return
        self.tables[name] = table
        if list(map(np.shape, values)) == self.shapes and spread(table):
            self.varying.append(name)
            if self.frame.kind == "choice":
                picks = [
                    (np.asarray(v, float), c[0]) for v, c in zip(values, self.columns, strict=True)
                ]
                high = np.mean([np.argmax(value) == pick for value, pick in picks])
                low = np.mean([np.argmin(value) == pick for value, pick in picks])
                self.agreement[name] = float(high), float(low)

    def _derive(self) -> None:
        options = None
        if OPTIONS in self.features:
            options = Part(OPTIONS, OPTIONS, self._values(OPTIONS))
        self._try(derive_features(self.parts, options, self.answers))
        self._try(pair_features(self.tables, self.varying))

    def _try(self, features: Sequence[Feature]) -> None:
        for feature in features:
            hides = feature.name in self.given and feature.name != feature.expression
            if feature.name not in self.features and not hides:
                # A guess from shapes may be wrong in any way.
                with contextlib.suppress(Exception):
                    self._define(feature)
                    self._measure(feature.name, unless_repeated=True)


def _is_an_answer(answer: Any) -> bool:
    return len(answer) > 0 if is_collection(answer) else answer is not None
