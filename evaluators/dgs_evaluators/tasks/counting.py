"""Travels to the sandbox, to count a heuristic's calls."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from dgs_evaluators.tasks.replay import Frame


def counting(frame: Frame) -> Frame:
    def run(heuristic: Callable[..., Any], instance: Any) -> int:
        calls = 0

        @wraps(heuristic)
        def counted(*args: Any, **kwargs: Any) -> Any:
            nonlocal calls
            calls += 1
            return heuristic(*args, **kwargs)

        frame(counted, instance)
        return calls

    return run
