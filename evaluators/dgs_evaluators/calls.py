"""Records calls of a task's own seed heuristic, for those who must know what it is given."""

import random
from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from typing import Any

import numpy as np

from dgs_core.records import HeuristicCall
from dgs_evaluators.harness.sampling import Recorder, SeenEnough


def record_calls(
    frame: Callable[[Any, Any], Any], seed: Callable[..., Any], instance: Any, most: int
) -> list[HeuristicCall]:
    """At most `most` calls, evenly spread over the run on one instance."""
    recorder = Recorder(seed, most)
    python_state, numpy_state = random.getstate(), np.random.get_state()
    random.seed(0)
    np.random.seed(0)
    try:
        with suppress(SeenEnough), np.errstate(all="ignore"):
            frame(recorder, deepcopy(instance))
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
    return [HeuristicCall(*call) for call in recorder.kept]
