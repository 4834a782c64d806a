"""A study's runs with one seed begin with the same programs. In line, each is scored only once."""

import threading
from collections.abc import Callable
from typing import Any

from cachetools import LRUCache

from dgs_core.records import Evaluation
from dgs_core.stages import Result, Stage, is_repeatable

_REMEMBERED_SCORES = 2_000_000
# What an evaluation takes besides its scores, in their units.
_OVERHEAD = 100


class ScoreCache:
    """An executor that does for evaluations, in memory, what Prefect's cache does on disk."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._known: LRUCache[str, Any] = LRUCache(
            _REMEMBERED_SCORES, lambda evaluation: len(evaluation.instance_scores) + _OVERHEAD
        )

    def run(
        self, stage: Stage[Result], label: str, key: str, work: Callable[[str | None], Result]
    ) -> tuple[Result, str | None]:
        with self._lock:
            if key in self._known:
                return self._known[key], None
        result = work(None)
        if isinstance(result, Evaluation) and is_repeatable(result):
            with self._lock:
                self._known[key] = result
        return result, None
