"""The encoder `behaviour`: a program's vector is what it decides in recorded states."""

import numpy as np
from numpy.typing import NDArray

from dgs_core.encoders.base import TextEncoder
from dgs_core.errors import InputError
from dgs_core.offline.decisions import SIGNS_PER_STATE, decision_vector
from dgs_evaluators.behaviour import STATES, Prober
from dgs_evaluators.loading import Task
from dgs_evaluators.sandboxes.base import Sandbox
from dgs_evaluators.scoring import TaskEvaluator

# A probe's shares of an evaluation. It exceeds the usual one only to have enough states to go by.
_USUAL_SHARE = 0.0125
_LARGEST_SHARE = 0.04
_FEWEST_STATES = 32


class BehaviourEncoder(TextEncoder):
    """`share` is what one probe costs, as a share of an evaluation's calls."""

    def __init__(self, prober: Prober, calls: int) -> None:
        super().__init__()
        self._prober = prober
        self.share = len(prober.seed) / calls

    def _load(self) -> tuple[str, int]:
        return f"behaviour {self._prober.fingerprint}", len(self._prober.seed) * SIGNS_PER_STATE

    def _embed(self, text: str) -> NDArray[np.float32]:
        return decision_vector(self._prober.probe(text), self._prober.seed)


def behaviour_encoder(
    task: Task, evaluator: TaskEvaluator, sandbox: Sandbox, calls: int
) -> BehaviourEncoder | None:
    """None if the heuristic is called too rarely, keeps state, or has arguments that cannot travel.

    Args:
        calls: The seed's, in one whole evaluation.
    """
    states = max(min(STATES, int(calls * _USUAL_SHARE)), _FEWEST_STATES)
    if states > calls * _LARGEST_SHARE:
        return None
    try:
        prober = Prober(task.reloaded(), evaluator, sandbox, states)
    except InputError:
        return None
    # A seed that answers otherwise out of turn depends on more than its arguments.
    is_stateless = list(prober.probe(task.brief.template).readings) == prober.seed
    return BehaviourEncoder(prober, calls) if is_stateless else None
