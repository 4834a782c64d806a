"""Travels to the sandbox, to repeat a program's answers to a task without the program."""

from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from typing import Any

Frame = Callable[[Any, Any], Any]


def noting(frame: Frame) -> Frame:
    """A frame that returns the heuristic's answers if `frame` raises, and otherwise None."""

    def run(heuristic: Callable[..., Any], instance: Any) -> list[Any] | None:
        answers = []

        def noted(*args: Any, **kwargs: Any) -> Any:
            answer = heuristic(*args, **kwargs)
            answers.append(_as_pick(answer, [*args, *kwargs.values()]) or [deepcopy(answer)])
            return answer

        with suppress(Exception):
            frame(noted, instance)
            return None
        return answers

    return run


def repeating(frame: Frame, answers: list[Any]) -> Frame:
    """A frame that gives `frame` those answers, whatever heuristic it is handed."""

    def run(_: Callable[..., Any], instance: Any) -> None:
        rest, given = iter(answers), []

        def repeated(*args: Any, **kwargs: Any) -> Any:
            noted = next(rest)
            is_pick = len(noted) == 2
            given.append([*args, *kwargs.values()][noted[0]][noted[1]] if is_pick else noted[0])
            return given[-1]

        try:
            frame(repeated, instance)
        except AttributeError as error:
            if not any(error.obj is answer for answer in given):  # else it has the wrong type
                raise

    return run


def _as_pick(answer: Any, arguments: list[Any]) -> list[int] | None:
    """An object of the task's cannot leave the sandbox, but its place in a list can."""
    if type(answer).__module__ not in ("builtins", "numpy"):
        for position, argument in enumerate(arguments):
            for index, item in enumerate(argument if isinstance(argument, list | tuple) else ()):
                if item is answer:
                    return [position, index]
    return None
