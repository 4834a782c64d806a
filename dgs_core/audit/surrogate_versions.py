"""Loads the surrogates as they were at one step."""

from collections.abc import Sequence

from dgs_core.acquisitions import from_csv
from dgs_core.audit.stored import StoredRun
from dgs_core.errors import InputError
from dgs_core.methods import makes_edits
from dgs_core.methods.training_data import embedded_operators, read_embeddings, score_table
from dgs_core.records import Action
from dgs_core.stages import (
    ENCODE,
    SCORE_ACTIONS,
    TRAIN_TRANSITION,
    TRAIN_UTILITY,
    Acquisition,
)


class SurrogateVersion:
    """The surrogates that chose one step's action.

    Attributes:
        pool: The ids of the step's possible parents, best first.
        logged: Every action's acquisition value, as recorded.
    """

    def __init__(self, run: StoredRun, step: int) -> None:
        history = run.history
        scored = history.result(SCORE_ACTIONS, step)
        utility = history.result(TRAIN_UTILITY, step)
        transition = history.result(TRAIN_TRANSITION, step)
        if not (scored and utility and transition):
            guided = sorted(s for s, stage, _ in history.staged if stage == SCORE_ACTIONS.name)
            choice = f"Choose from {guided[0]} to {guided[-1]}." if guided else "None did."
            raise InputError(f"No surrogate chose step {step} of run {history.run_id}. {choice}")
        self.step = step
        self.pool = scored.pool
        self.utility = utility
        self.transition = transition
        self.settings = history.settings_at(step, SCORE_ACTIONS.name).surrogate
        self.logged = from_csv(run.blobs.get(scored.table))
        self._seed = scored.seed
        self._scores = {program: history.candidates[program].score for program in self.pool}
        self._is_plus = makes_edits(history.settings)
        self._operators = embedded_operators(history)
        self._blobs = run.blobs
        self._embeddings = {}
        for earlier, stage, call in sorted(history.staged):
            encoded = history.result(ENCODE, earlier, call) if stage == ENCODE.name else None
            if earlier <= step and encoded and not set(self.pool).isdisjoint(encoded.programs):
                self._embeddings.update(read_embeddings(run.blobs, encoded))

    def acquisitions(self, actions: Sequence[Action] | None = None) -> list[Acquisition]:
        """Value actions again from the stored weights: the logged ones, or others on the pool."""
        actions = actions or [row.action for row in self.logged]
        pending = [row.action for row in self.logged if row.pending]
        if self._is_plus:
            from dgs_core.methods.plus.guide import value_table

            pool = {p: (s, self._embeddings[p]) for p, s in self._scores.items() if s is not None}
            versions = self.utility.utility, self.transition.transition
            return value_table(self._blobs, *versions, pool, actions, pending, self._seed)
        return score_table(
            self._blobs,
            self.utility,
            self.transition,
            {program: self._embeddings[program] for program in self.pool},
            actions,
            pending,
            self.settings,
            self._seed,
            self._operators,
        )
