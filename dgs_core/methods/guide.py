"""The four stages in which the surrogates learn from the archive and choose an action.

A stage that is on record costs nothing here: its tables are built only when it really runs.
"""

from collections.abc import Callable, Sequence

from dgs_core.acquisitions import to_csv
from dgs_core.changes import surrogate_settings_read_by
from dgs_core.methods.encoding import encoded_news
from dgs_core.methods.training_data import (
    OPERATOR_ROWS,
    TrainingData,
    embedded_operators,
    score_table,
)
from dgs_core.records import Action
from dgs_core.search.context import Context
from dgs_core.search.recorder import Job
from dgs_core.stages import (
    SCORE_ACTIONS,
    TRAIN_TRANSITION,
    TRAIN_UTILITY,
    Acquisition,
    Scored,
    TransitionVersion,
    UtilityVersion,
)
from dgs_core.surrogates.settings import SHAPE_SETTINGS

# Picks one row of a step's table.
Rule = Callable[[Sequence[Acquisition]], Acquisition]


def highest_value(table: Sequence[Acquisition]) -> Acquisition:
    """An action that is still in flight gives way to the next best."""
    return max(table, key=lambda row: (not row.pending, row.value))


class Guide:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._blobs = context.services.blobs
        self._data = self._no_data()
        self._shape: object = None
        self._updates = 0
        self._utility: UtilityVersion | None = None
        self._transition: TransitionVersion | None = None

    def update(self) -> None:
        """Lines 9 and 10 of Algorithm 1."""
        context, recorder = self._context, self._context.recorder
        self._encode_new_candidates()
        settings = context.settings
        shape = self._data.encoder, [getattr(settings.surrogate, name) for name in SHAPE_SETTINGS]
        if shape != self._shape:
            # At the first update, and in a fork whose settings the old weights do not fit.
            self._shape, self._updates, self._utility, self._transition = shape, 0, None, None
        full = self._updates % settings.search.full_update_every == 0
        self._updates += 1
        utility = recorder.stage(TRAIN_UTILITY, context.step, lambda: self._train_utility(full))
        self._transition = recorder.stage(
            TRAIN_TRANSITION, context.step, lambda: self._train_transition(utility)
        )
        self._utility = utility

    def choose(
        self, pool: tuple[str, ...], actions: Sequence[Action], rule: Rule = highest_value
    ) -> Action:
        """Lines 12 to 16."""
        context = self._context
        scored = context.recorder.stage(
            SCORE_ACTIONS, context.step, lambda: self._score_actions(pool, actions, rule)
        )
        return scored.chosen.action

    def _no_data(self) -> TrainingData:
        operators = embedded_operators(self._context.recorder.history)
        return TrainingData(self._blobs, self._context.task.weights, operators)

    def _encode_new_candidates(self) -> None:
        new, encoded = encoded_news(self._context, len(self._data), self._data.encoder)
        if self._data.encoder not in (None, encoded.encoder):
            self._data = self._no_data()
        self._data.extend(new, encoded)

    def _train_utility(self, full: bool) -> Job[UtilityVersion]:
        from dgs_core.surrogates.updates import train_utility

        before, seed = self._utility, self._context.seed(TRAIN_UTILITY.name)

        def compute() -> UtilityVersion:
            representation, utility = train_utility(
                self._data.table(),
                self._blobs.get(before.representation) if before else None,
                self._blobs.get(before.utility) if before else None,
                self._context.settings.surrogate,
                full=full,
                seed=seed,
            )
            return UtilityVersion(self._blobs.put(representation), self._blobs.put(utility), full)

        return Job(self._inputs(TRAIN_UTILITY.name, before, full, seed), compute)

    def _train_transition(self, utility: UtilityVersion) -> Job[TransitionVersion]:
        from dgs_core.surrogates.updates import train_transition

        before, seed = self._transition, self._context.seed(TRAIN_TRANSITION.name)

        def compute() -> TransitionVersion:
            transition = train_transition(
                self._data.table().embeddings,
                self._data.transitions,
                self._blobs.get(utility.representation),
                self._blobs.get(before.transition) if before else None,
                self._context.settings.surrogate,
                operator_count=OPERATOR_ROWS,
                full=utility.full,
                seed=seed,
            )
            return TransitionVersion(self._blobs.put(transition))

        inputs = before, utility.representation, utility.full, seed
        return Job(self._inputs(TRAIN_TRANSITION.name, *inputs), compute)

    def _score_actions(
        self, pool: tuple[str, ...], actions: Sequence[Action], rule: Rule
    ) -> Job[Scored]:
        from dgs_core.surrogates.updates import arithmetic

        assert self._utility and self._transition, "`update` comes first"
        versions = self._utility, self._transition
        pending, seed = self._context.pending, self._context.seed(SCORE_ACTIONS.name)
        # A path reaches back to programs that have left the pool.
        parents = {*pool, *(parent for action in actions for parent in action.parents)}
        pool = self._context.archive.best_first(parents)
        # No key can describe a function, so another rule's choice is never shared between runs.
        owner = None if rule is highest_value else self._context.recorder.history.run_id

        def compute() -> Scored:
            table = score_table(
                self._blobs,
                *versions,
                self._data.embeddings_of(pool),
                actions,
                pending,
                self._context.settings.surrogate,
                seed,
                self._data.operators,
            )
            return Scored(rule(table), self._blobs.put(to_csv(table)), pool, seed, arithmetic())

        inputs = versions, actions, pending, seed, owner
        return Job(self._inputs(SCORE_ACTIONS.name, *inputs), compute)

    def _inputs(self, stage: str, *particular: object) -> object:
        from dgs_core.surrogates.updates import arithmetic

        settings = surrogate_settings_read_by(stage, self._context.settings)
        return self._data.digest, self._data.operators, settings, arithmetic(), particular
