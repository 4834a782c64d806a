"""The winner against the seed heuristic: how much better it is, and whether that can be trusted."""

import math
from collections.abc import Mapping, Sequence

from msgspec import Struct

from dgs_core.records import Evaluation

CONFIDENCE = 0.95


class Gain(Struct, frozen=True):
    """The winner's score less the seed's on one set, and its 95% interval over the instances.

    A set of one instance has no interval.
    """

    mean: float
    low: float | None
    high: float | None
    instances: int


def gain_over(seed: Evaluation, winner: Evaluation, weights: Sequence[float]) -> Gain | None:
    """Student's interval on the paired differences. None if either program failed."""
    if seed.score is None or winner.score is None:
        return None
    mean, count = winner.score - seed.score, len(weights)
    if count == 1:
        return Gain(mean, None, None, count)
    from scipy.special import stdtrit

    rows = zip(weights, winner.instance_scores, seed.instance_scores, strict=True)
    error = math.hypot(*(weight * (won - given - mean) for weight, won, given in rows))
    quantile = float(stdtrit(count - 1, (1 + CONFIDENCE) / 2))
    margin = quantile * math.sqrt(count / (count - 1)) * error
    return Gain(mean, mean - margin, mean + margin, count)


def doubts_about(gains: Mapping[str, Gain], failed: Sequence[str]) -> list[str]:
    """A sentence for each way in which the test sets fail to confirm a gain in training."""
    lost = [name for name, gain in gains.items() if gain.mean <= 0]
    unclear = [n for n, g in gains.items() if g.low is not None and g.low <= 0 < g.mean]
    findings = (
        (failed, "The gain does not carry over to {}: the winner fails there."),
        (lost, "The gain does not carry over to {}: the seed does as well or better there."),
        (unclear, "The gain may not carry over to {}: its 95% interval includes zero."),
    )
    return [sentence.format(_listed(names)) for names, sentence in findings if names]


def _listed(names: Sequence[str]) -> str:
    if list(names) == ["test"]:
        return "the test set"
    return f"the test set{'s' if len(names) > 1 else ''} {', '.join(names)}"
