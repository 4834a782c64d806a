"""The kinds of answer that a heuristic can give, and how a score becomes each."""

import ast
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from dgs_core.generators.builtin.features import UnsupportedTaskError
from dgs_core.generators.builtin.values import (
    Part,
    is_integer,
    is_number,
    is_numeric,
    is_pandas,
    is_sequence,
    orders,
    picks,
)

Kind = Literal["choice", "order", "array", "number"]


_RATING = re.compile("priority|score")
_SORT_KEY = re.compile("priority|score|key|rank")
_ROUNDING = {"ceil", "floor", "round"}
_SEARCHING = {"argmax", "argmin", "argsort", "index", "enumerate", "range", "flatnonzero", "where"}
_REMOVING = {"pop", "popleft", "remove", "heappop"}
DECLARE_OPTIONS = "list what may be picked as `options` in a task file's FEATURES"


def _callee(call: ast.Call) -> str:
    return ast.unparse(call.func).rpartition(".")[2]


def may_be_a_choice(function: ast.FunctionDef, answers: Sequence[Any]) -> bool:
    """A whole number can be an index, a count or a priority; the source has to tell."""
    if not any(map(is_number, answers)):
        return True
    if not all(map(is_integer, answers)):
        return False
    called = {_callee(node) for node in ast.walk(function) if isinstance(node, ast.Call)}
    if called & _ROUNDING and not called & _SEARCHING:
        return False
    if function.returns is not None:
        return "float" not in ast.unparse(function.returns)
    return not _RATING.search(function.name)


def no_pick_in(function: ast.FunctionDef, answers: Sequence[Any]) -> str | None:
    """What the seed answers, or would answer, when there is nothing to pick."""
    if any(answer is None for answer in answers):
        return "None"
    returns = [n.value for n in ast.walk(function) if isinstance(n, ast.Return) and n.value]
    last = {ast.unparse(value) for value in returns}
    # As in `best = -1`, `default=None` and `x if x else None`.
    for node in ast.walk(function):
        match node:
            case ast.Assign([ast.Name(name)], value) if name in last:
                last.add(ast.unparse(value))
            case ast.keyword("default", value) | ast.IfExp(orelse=value):
                last.add(ast.unparse(value))
    if all(is_integer(a) and a >= -1 for a in answers) and ("-1" in last or -1 in answers):
        return "-1" if "-1" in ast.unparse(function) else None
    return "None" if "None" in last else None


def refuse_removal(function: ast.FunctionDef) -> None:
    """A task whose seed takes its pick out of a list may count on that, and never end without."""
    arguments = {node.arg for node in ast.walk(function.args) if isinstance(node, ast.arg)}
    statements = [s for s in function.body if not isinstance(s, ast.For | ast.While)]
    nodes = [node for statement in statements for node in ast.walk(statement)]
    arguments -= {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
    for call in (n for n in nodes if isinstance(n, ast.Call) and _callee(n) in _REMOVING):
        owner = call.args[0] if _callee(call) == "heappop" else getattr(call.func, "value", call)
        if (name := ast.unparse(owner)) in arguments:
            raise UnsupportedTaskError(
                f"its heuristic also takes the pick out of `{name}`", "leave that to the task"
            )


@dataclass(frozen=True)
class Frame:
    """How a program ends.

    Attributes:
        kind: One of the options, all of them in order, a score for each, or a single number.
        ending: The lines that turn `score` into the answer.
        multiplicative: The answer holds positive weights, and `score` is their logarithm.
        equals: The operator that finds a pick among the options.
        no_pick: The answer when there are no options, if there may be none.
        reading: How a single answer becomes a number, with `{}` for the answer.
        has_level: The answer is a count or a verdict, so adding a constant to the score changes it.
    """

    kind: Kind
    ending: tuple[str, ...]
    multiplicative: bool = False
    equals: str = "=="
    no_pick: str | None = None
    reading: str = "{}"
    has_level: bool = False


def choice_frame(options: Sequence[Any], answers: Sequence[Any]) -> Frame | None:
    """The frame that picks or orders the options, if that is what the answers do."""
    if picks(answers, options):
        pick = "options[np.argmax(score)]"
        ending = f"return int({pick})" if all(map(is_integer, answers)) else f"return {pick}"
        plain = is_number(answers[0]) or isinstance(answers[0], str | tuple)
        return Frame("choice", (ending,), equals="==" if plain else "is")
    if orders(answers, options):
        order = "[options[place] for place in np.argsort(-score, kind='stable')]"
        as_array = isinstance(answers[0], np.ndarray)
        return Frame("order", (f"return np.array({order})" if as_array else f"return {order}",))
    return None


def number_frame(
    function: ast.FunctionDef, answers: Sequence[Any]
) -> tuple[Frame, list[Any]] | None:
    """The frame for a verdict, a number or a sort key, and those answers as numbers."""
    if all(isinstance(answer, bool | np.bool_) for answer in answers):
        frame = Frame("number", ("return bool(score > 0)",), reading="1.0 if {} else -1.0")
        return replace(frame, has_level=True), [1.0 if answer else -1.0 for answer in answers]
    if all(map(is_number, answers)):
        promised = function.returns and ast.unparse(function.returns)
        is_whole = promised == "int" if promised else all(map(is_integer, answers))
        if is_whole and min(answers) >= 0 and not _SORT_KEY.search(function.name):
            ending = f"return max(round(score), {min(int(min(answers)), 1)})"
            return Frame("number", (ending,), has_level=True), list(answers)
        ending = "return round(score)" if promised == "int" else "return float(score)"
        return Frame("number", (ending,)), list(answers)
    keys = all(isinstance(answer, tuple) and is_number(answer[0]) for answer in answers)
    if keys and _SORT_KEY.search(function.name) and len(set(map(len, answers))) == 1:
        frame = Frame("number", ("return (float(score),)",), reading="{}[0]")
        return frame, [answer[0] for answer in answers]
    return None


def score_frame(parts: Sequence[Part], answers: Sequence[Any], length: str | None) -> Frame:
    """The frame that returns many scores. With a `length`, only the options are scored."""
    for part in parts if all(is_pandas(answer, "Series") for answer in answers) else ():
        pairs = zip(part.samples, answers, strict=True)
        if all(is_pandas(table, "DataFrame") and table.index.equals(a.index) for table, a in pairs):
            return Frame("array", (f"return {part.text}.assign(score=score)['score']",))
    lengths = [len(answer) if isinstance(answer, tuple) else -1 for answer in answers]
    if min(lengths) > 0 and not any(part.has_lengths(lengths) for part in parts):
        raise UnsupportedTaskError(
            "its heuristic returns several values at once",
            f"if they are one of a few combinations, {DECLARE_OPTIONS}",
        )
    if not all(is_sequence(answer) and is_numeric(answer) for answer in answers):
        raise UnsupportedTaskError(
            "its heuristic returns neither numbers nor members of one of its arguments",
            DECLARE_OPTIONS,
        )
    as_list = "" if isinstance(answers[0], np.ndarray) else ".tolist()"
    if length is not None:
        fill = f"answer = np.full({length}, score.min() - 1.0)"
        return Frame("array", (fill, "answer[options] = score", f"return answer{as_list}"))
    values = np.concatenate([np.ravel(answer) for answer in answers])
    # A matrix of weights often has a zero diagonal.
    if np.all(values > 0) or (np.ndim(answers[0]) > 1 and np.all(values >= 0)):
        weights = "np.exp(np.clip(score - np.median(score), -50, 50))"
        return Frame("array", (f"return {weights}{as_list}",), multiplicative=True)
    return Frame("array", (f"return score{as_list}",))
