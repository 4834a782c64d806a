"""The transition surrogate, and the expected improvement of each action under both surrogates."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dgs_core.methods.plus.utility import Floats, Utility
from dgs_core.records import Action
from dgs_core.stages import Acquisition

# For each operator, how far its latest children moved from their parents, in utility. A child that
# was invalid, a repeat or screened out is -inf.
Moves = dict[str, Floats]

_REMEMBERED = 100
# Every operator is credited with one success, so that none is ever given up.
_HOPE = 1.0
# The deviation of a parent's drawn utility.
_DOUBT = 0.3


class Child(NamedTuple):
    """`parent` is its first parent's score, and `record` the best before it."""

    operator: str
    parent: float
    record: float
    score: float | None


def fit_moves(utility: Utility, children: Iterable[Child]) -> Moves:
    """Only a new record counts as a gain. A slightly better copy of a lesser parent is too easy."""
    pairs = defaultdict(list)
    for operator, parent, record, score in children:
        if score is None or score == parent:
            score = np.nan
        pairs[operator].append((parent, min(score, parent) if score <= record else score))
    moves = {}
    for operator, scores in sorted(pairs.items()):
        before, after = utility.of_scores(scores[-_REMEMBERED:]).T
        moves[operator] = np.where(np.isnan(after), -np.inf, after - before)
    return moves


def value_actions(
    utility: Utility,
    moves: Moves,
    pool: Mapping[str, tuple[float, NDArray[np.float32]]],
    actions: Sequence[Action],
    pending: Sequence[Action],
    seed: int,
) -> list[Acquisition]:
    """Thompson sampling: the expected improvement under one draw from each surrogate.

    Args:
        pool: The score and the vector of each possible first parent.
    """
    random = np.random.default_rng(seed)
    scores, vectors = zip(*pool.values(), strict=True)
    # A score holds luck on these instances, and a prediction says how its neighbours fare.
    expected = (utility.of_scores(scores) + utility.predict(np.stack(vectors))) / 2
    drawn = expected + _DOUBT * random.standard_normal(len(pool))
    place = {program: row for row, program in enumerate(pool)}
    terms, typical = {}, {}
    for operator in dict.fromkeys(action.operator for action in actions):
        seen = np.append(moves.get(operator, ()), _HOPE)
        plain, with_doubt = (
            np.maximum(parents[:, None] + seen - parents.max(), 0) for parents in (expected, drawn)
        )
        # The Bayesian bootstrap: a draw of how likely each move is.
        value = with_doubt @ random.dirichlet(np.ones(len(seen)))
        terms[operator] = np.stack([value, plain.mean(axis=1), with_doubt.mean(axis=1)], axis=1)
        typical[operator] = np.median(seen[np.isfinite(seen)])
    table = []
    for action in actions:
        row = place[action.parents[0]]
        value, mean, middle = terms[action.operator][row].round(9).tolist()
        score = utility.as_score(utility.of_scores(scores[row]) + typical[action.operator])
        table.append(
            Acquisition(
                action, value, mean, middle - mean, value - middle, score, action in pending
            )
        )
    return table
