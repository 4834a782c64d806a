"""Features: named expressions over the heuristic's arguments."""

import ast
import builtins
import keyword
import math
import warnings
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from types import CodeType
from typing import Any

import numpy as np

from dgs_core.errors import InputError

OPTIONS = "options"
SCORE = "score"
MODULES = {"np": np, "math": math}
RESERVED = frozenset({SCORE, "answer", *MODULES, *keyword.kwlist, *dir(builtins)})


class UnsupportedTaskError(Exception):
    """The built-in generator cannot write for this task.

    Attributes:
        remedy: What would let it, if anything would.
    """

    def __init__(self, reason: str, remedy: str = "") -> None:
        super().__init__(reason)
        self.remedy = remedy


def free_names(tree: ast.AST) -> frozenset[str]:
    """The names that a piece of code reads and does not itself bind."""
    read, bound = set[str](), set[str]()
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            (read if isinstance(node.ctx, ast.Load) else bound).add(node.id)
        elif isinstance(node, ast.arg):
            bound.add(node.arg)
    return frozenset(read - bound)


@dataclass(frozen=True)
class Feature:
    """One line of a program. `prominence` is its relative chance to be drawn for a term."""

    name: str
    expression: str
    prominence: float = 1.0

    @cached_property
    def needs(self) -> frozenset[str]:
        return free_names(ast.parse(self.expression, mode="eval"))

    @cached_property
    def _code(self) -> CodeType:
        return compile(self.expression, self.name, "eval")

    def evaluate(self, scopes: Sequence[dict[str, Any]]) -> list[Any]:
        """Its value in each call. The value joins that call's scope, for later features."""
        with np.errstate(all="raise", under="ignore"), warnings.catch_warnings():
            warnings.simplefilter("error")
            # These come from whatever the garbage collector happens to free meanwhile.
            warnings.simplefilter("ignore", ResourceWarning)
            for scope in scopes:
                scope[self.name] = eval(self._code, scope)
        return [scope[self.name] for scope in scopes]


def bad_feature(task: str, name: object, problem: str) -> InputError:
    return InputError(f"Task {task!r}, FEATURES[{name!r}]: {problem}")


def declared_features(
    task: str, entries: Mapping[str, Any], arguments: Collection[str]
) -> list[Feature]:
    """Check the form of a task's `FEATURES`, without running any."""
    features: list[Feature] = []
    for name, text in entries.items():
        if not isinstance(name, str) or not name.isidentifier() or name in RESERVED:
            problem = "the name must be a Python identifier that is not reserved. Rename it."
            raise bad_feature(task, name, problem)
        if not isinstance(text, str):
            problem = f'expected an expression in a string, such as "a / b", but got {text!r}.'
            raise bad_feature(task, name, problem)
        try:
            expression = ast.unparse(ast.parse(text.strip(), mode="eval"))
        except (SyntaxError, ValueError) as error:
            problem = f"{text!r} is not one Python expression ({error.args[0]}). Correct it."
            raise bad_feature(task, name, problem) from None
        if name in arguments and expression != name:
            raise bad_feature(task, name, "the name would hide an argument. Rename it.")
        feature = Feature(name, expression, prominence=0.0 if name.startswith("_") else 1.0)
        known = [*arguments, *(earlier.name for earlier in features), *MODULES]
        if unknown := sorted(feature.needs.difference(known, dir(builtins))):
            problem = (
                f"{unknown[0]!r} is not an argument or an earlier feature. "
                f"Use one of: {', '.join(known)}."
            )
            raise bad_feature(task, name, problem)
        features.append(feature)
    return features
