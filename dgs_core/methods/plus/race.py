"""Scores a program on more and more instances, and stops once it is unlikely to beat a rival."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from scipy.special import stdtr

from dgs_core.protocols import Evaluator
from dgs_core.records import Evaluation, Failure, weighted_mean
from dgs_core.search.context import Context

# A program is judged each time that it has had about this share of an evaluation.
_RUNGS = (1 / 16, 1 / 8, 1 / 4, 2 / 5, 3 / 5, 4 / 5)
# Scoring as the rival does is no proof of being the same program, so it takes this much of it.
_SHARE_FOR_A_TIE = 1 / 8
# From this share on, the risk is halved: less is left to save, and more to lose.
_LATE = 1 / 4
_FEWEST_TO_LEARN_FROM = 4
_MOST_TO_LEARN_FROM = 40
# Among more instances than this, their differences in sensitivity are mostly chance.
_FEW_INSTANCES = 16
# A few differences understate their scatter, so that of earlier programs counts as this many more.
_BORROWED = 5


class Race(Struct, frozen=True):
    """Each tuple but `cuts` is by instance.

    Attributes:
        rival: The scores to beat.
        order: The instances in the order in which they are tried.
        cuts: After how many of them the program is judged.
        shares: What each costs, as a share of an evaluation.
        sensitivity: How much programs usually differ on each, in its weighted score.
        scatter: The usual deviation between one program's differences, in those units.
        risk: The chance of beating the rival, below which a program is dropped.
        trusts_ties: Whether a program may be dropped for scoring just as the rival does.
    """

    rival: tuple[float, ...]
    order: tuple[int, ...]
    cuts: tuple[int, ...]
    shares: tuple[float, ...]
    sensitivity: tuple[float, ...]
    scatter: float
    risk: float
    trusts_ties: bool

    def run(self, code: str, evaluator: Evaluator) -> Evaluation:
        scores: dict[int, float] = {}
        spent = Evaluation(share=0.0)
        for start, stop in pairwise((0, *self.cuts, len(self.order))):
            part = evaluator.evaluate(code, self.order[start:stop])
            spent = Evaluation(
                share=math.fsum(self.shares[index] for index in self.order[:stop]),
                cpu_seconds=spent.cpu_seconds + part.cpu_seconds,
                output=spent.output or part.output,
            )
            if failure := part.failure or _too_slow(spent, evaluator.cpu_limit):
                return replace(spent, failure=failure)
            scores |= zip(self.order[start:stop], part.instance_scores, strict=True)
            if stop < len(self.order):
                lead, chance = self._outlook(scores, evaluator.weights, spent.share)
                if chance < (self.risk if spent.share < _LATE else self.risk / 2):
                    estimate = weighted_mean(evaluator.weights, self.rival) + lead
                    return replace(spent, dropped="raced", estimate=estimate)
        whole = tuple(scores[index] for index in range(len(self.order)))
        score = weighted_mean(evaluator.weights, whole)
        return replace(spent, share=1.0, score=score, instance_scores=whole)

    def _outlook(
        self, scores: dict[int, float], weights: Sequence[float], share: float
    ) -> tuple[float, float]:
        """The expected lead over the rival on all instances, and the chance that there is one."""
        leads = np.array([weights[i] * (score - self.rival[i]) for i, score in scores.items()])
        if not leads.any():
            return 0.0, float(share < _SHARE_FOR_A_TIE or not self.trusts_ties)
        sensitivity, count = np.array(self.sensitivity), len(scores)
        units, rest = leads / sensitivity[list(scores)], sensitivity[list(self.order[count:])]
        freedom, borrowed = count - 1 + _BORROWED, math.sqrt(_BORROWED) * self.scatter
        scatter = math.hypot(*(units - units.mean()), borrowed) / math.sqrt(freedom)
        lead = float(leads.sum() + units.mean() * rest.sum())
        error = scatter * math.sqrt(rest @ rest + rest.sum() ** 2 / count)
        return lead, float(stdtr(freedom, lead / error)) if error else float(lead > 0)


def _too_slow(spent: Evaluation, limit: float) -> Failure | None:
    """Each part has the whole limit, but a winner has to keep to it on all instances at once."""
    if spent.cpu_seconds <= limit:
        return None
    return Failure("timeout", f"The program used more than its {limit:g} s of CPU time.")


def _are_coarse(rows: Sequence[Sequence[float]]) -> bool:
    """Where different instances share scores, as with counts or passes, unlike programs tie too."""
    levels = [set(column) for column in zip(*rows, strict=True)]
    pooled = set[float]().union(*levels)
    return len(pooled) <= len(levels) or len(pooled) + 1 < sum(map(len, levels))


def race_against(context: Context, rival: str, *, trusts_ties: bool = True) -> Race | None:
    """None where there is nothing to save, or too little known to judge by."""
    archive, task, risk = context.archive, context.task, context.settings.search.race_risk
    recent = archive.instance_scores(_MOST_TO_LEARN_FROM)
    if not risk or len(task.instance_shares) < 2 or len(recent) < _FEWEST_TO_LEARN_FROM:
        return None
    target = archive.scores_of(rival)
    leads = (np.array(recent) - target) * task.weights
    sizes = np.abs(leads).max(axis=1)
    if not sizes.any():
        return None
    leads, sensitivity = leads[sizes > 0], np.ones(len(target))
    if len(target) <= _FEW_INSTANCES:
        shapes = np.square(leads / sizes[sizes > 0, None])
        shapes /= shapes.mean(axis=1, keepdims=True)
        sensitivity = np.sqrt((shapes.sum(axis=0) + 0.25) / (len(shapes) + 0.25))
    scatter = float(np.median([math.hypot(*(row - row.mean())) for row in leads / sensitivity]))
    # Telling and cheap instances come first. A fixed order would breed programs for its first few.
    shares = np.array(task.instance_shares)
    luck = 0.3 * np.random.default_rng(context.seed("race")).gumbel(size=len(target))
    order = np.argsort(np.log(shares / sensitivity**2) - luck, kind="stable")
    reached = np.searchsorted(shares[order].cumsum(), np.add(_RUNGS, 1e-9))
    return Race(
        target,
        tuple(order.tolist()),
        tuple(sorted(set(reached.clip(1, len(target) - 1).tolist()))),
        task.instance_shares,
        tuple(sensitivity.tolist()),
        scatter / math.sqrt(len(target) - 1),
        risk,
        trusts_ties and not _are_coarse(recent),
    )
