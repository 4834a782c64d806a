"""The four stages in which `dgs-plus` learns from the archive and chooses an action."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load, save

from dgs_core.acquisitions import to_csv
from dgs_core.keys import digest
from dgs_core.methods.encoding import encoded_news
from dgs_core.methods.plus.transition import Child, fit_moves, value_actions
from dgs_core.methods.plus.utility import Utility
from dgs_core.methods.training_data import read_embeddings
from dgs_core.records import Action, Candidate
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
from dgs_core.store.blobs import Blobs

# The surrogates learn from this many of the latest programs, so a step's cost does not grow.
_LATEST_PROGRAMS = 150
_LATEST_CHILDREN = 700
ARITHMETIC = f"numpy {np.__version__}"


def value_table(
    blobs: Blobs,
    utility: str,
    transition: str,
    pool: Mapping[str, tuple[float, NDArray[np.float32]]],
    actions: Sequence[Action],
    pending: Sequence[Action],
    seed: int,
) -> list[Acquisition]:
    """From the stored surrogates, so that an audit computes just what the search did."""
    surrogates = Utility.from_bytes(blobs.get(utility)), load(blobs.get(transition))
    return value_actions(*surrogates, pool, actions, pending, seed)


class Guide:
    """Attributes:
    version: The blob of the utility surrogate, after `update`.
    """

    def __init__(self, context: Context) -> None:
        self._context, self._archive = context, context.archive
        self._blobs = context.services.blobs
        self._encoder: str | None = None
        self._vectors: dict[str, NDArray[np.float32]] = {}
        self._known: dict[str, float] = {}
        self._children: list[Child] = []
        self._record = -math.inf
        self._digest = self.version = self._moves = ""

    @property
    def utility(self) -> Utility:
        return Utility.from_bytes(self._blobs.get(self.version))

    def known(self, pool: Sequence[str]) -> tuple[NDArray[np.float32], list[float]]:
        """The vectors and scores, estimated ones too, that the utility surrogate learns from."""
        programs = dict.fromkeys((*pool, *list(self._known)[-_LATEST_PROGRAMS:]))
        return np.stack([self._vectors[p] for p in programs]), [self._known[p] for p in programs]

    def update(self, pool: Sequence[str]) -> None:
        context, stage = self._context, self._context.recorder.stage
        new, encoded = encoded_news(context, len(self._vectors), self._encoder)
        if encoded.encoder != self._encoder:
            self._encoder, self._vectors, self._known, self._children = encoded.encoder, {}, {}, []
            self._record = -math.inf
        self._vectors |= read_embeddings(self._blobs, encoded)
        self._digest = digest(self._digest, encoded, [child.best_guess for child in new])
        for child in new:
            self._note(child)
        self.version = stage(TRAIN_UTILITY, context.step, lambda: self._train_utility(pool)).utility
        self._moves = stage(TRAIN_TRANSITION, context.step, self._train_transition).transition

    def choose(self, pool: tuple[str, ...], actions: Sequence[Action]) -> Action:
        context = self._context
        pending, seed = context.pending, context.seed(SCORE_ACTIONS.name)

        def compute() -> Scored:
            parents = {p: (self._archive.scores[p], self._vectors[p]) for p in pool}
            versions = self.version, self._moves
            table = value_table(self._blobs, *versions, parents, actions, pending, seed)
            # Every operator draws at random, so an action in flight may well be taken again.
            chosen = max(table, key=lambda row: row.value)
            return Scored(chosen, self._blobs.put(to_csv(table)), pool, seed, ARITHMETIC)

        job = Job((self._digest, self.version, self._moves, pool, actions, pending, seed), compute)
        return context.recorder.stage(SCORE_ACTIONS, context.step, lambda: job).chosen.action

    def _note(self, child: Candidate) -> None:
        if child.best_guess is not None:
            self._known[child.id] = child.best_guess
        if child.action.parents and child.action.parents[0] in self._archive.scores:
            score = self._archive.scores[child.action.parents[0]]
            self._children.append(
                Child(child.action.operator, score, self._record, child.best_guess)
            )
        if child.score is not None:
            self._record = max(self._record, child.score)

    def _train_utility(self, pool: Sequence[str]) -> Job[UtilityVersion]:
        def compute() -> UtilityVersion:
            blob = self._blobs.put(Utility.fit(*self.known(pool)).to_bytes())
            # The vectors are used as they are, so there is no representation apart from this.
            return UtilityVersion(blob, blob, full=False)

        return Job((self._digest, pool, ARITHMETIC), compute)

    def _train_transition(self) -> Job[TransitionVersion]:
        def compute() -> TransitionVersion:
            moves = fit_moves(self.utility, self._children[-_LATEST_CHILDREN:])
            return TransitionVersion(self._blobs.put(save(moves)))

        return Job((self._digest, self.version), compute)
