"""The lead term: the feature that best explains the seed heuristic's recorded answers."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dgs_core.generators.builtin.formula import Term, number
from dgs_core.generators.builtin.survey import Survey, Table, spread

SAME = 0.999


class Lead(NamedTuple):
    """What stands for the seed heuristic in a formula.

    Attributes:
        term: None for a seed that no feature explains.
        exact: The term gives the seed's answer in every sample call.
        unit: The typical gap between two options' scores, which sizes every new term.
        names: The term's feature, and the others that explain the seed just as well.
    """

    term: Term | None
    exact: bool
    unit: float
    names: tuple[str, ...] = ()


class _Fit(NamedTuple):
    quality: float
    name: str
    term: Term
    offset: float = 0.0


def find_lead(survey: Survey) -> Lead:
    if survey.frame.kind == "choice":
        fits = [
            _Fit(share, name, Term(sign, (name,)))
            for name, shares in survey.agreement.items()
            for sign, share in zip((1.0, -1.0), shares, strict=True)
        ]
        return _best(fits, _unit(survey.tables[max(fits, key=_quality).name]))
    target = survey.preference
    usable = np.isfinite(target)
    if survey.frame.multiplicative:
        usable &= target > 0
        target = np.log(np.where(usable, target, 1.0))
    unit = _unit(_centred(target, usable))
    if not unit:
        level = abs(float(target[0, 0])) if survey.frame.kind == "number" and usable.all() else 0.0
        return Lead(None, not level, level or 1.0)
    if survey.frame.has_level:
        # A count is wrong long before it is off by its whole spread, but rounding hides under one.
        unit = max(unit / 4, min(unit, 1.0))
    return _best(list(_regressions(survey, target, usable)), unit)


def _unit(table: Table) -> float:
    """The spread, less what a heavy tail adds to it, as a ratio's does."""
    low, high = np.percentile(table, (25, 75), axis=1)
    # For a normal sample, the two measures agree.
    middle = 0.6 * float(np.median(high - low))
    return min(spread(table), middle or np.inf)


def _quality(fit: _Fit) -> float:
    return round(fit.quality, 6)


def _best(fits: Sequence[_Fit], unit: float) -> Lead:
    if not fits:
        return Lead(None, False, unit)
    best = max(fits, key=_quality)
    names = tuple(dict.fromkeys(fit.name for fit in fits if _quality(fit) == _quality(best)))
    return Lead(best.term, best.quality > SAME and abs(best.offset) < unit / 100, unit, names)


def _regressions(survey: Survey, target: Table, usable: NDArray[np.bool_]) -> Iterator[_Fit]:
    """How much of the seed's scores each feature explains, and with what slope."""
    y = _centred(target, usable)
    for name in survey.varying:
        forms = {name: survey.tables[name]}
        if survey.frame.multiplicative:
            forms[f"np.log(abs({name}) + 1e-09)"] = np.log(abs(forms[name]) + 1e-9)
        for factor, values in forms.items():
            x = _centred(values, usable)
            if spread(x) and (slope := float((x * y).sum() / (x * x).sum())):
                # A single number may be a quantity, whose level matters as much as its order.
                level = (target - slope * values)[usable].mean()
                offset = float(level) if survey.frame.kind == "number" else 0.0
                explained = slope * float((x * y).sum() / (y * y).sum())
                yield _Fit(explained, name, Term(float(number(slope)), (factor,)), offset)


def _centred(table: Table, usable: NDArray[np.bool_]) -> Table:
    """Deviations from each call's mean, and zero where the seed's answer is not usable."""
    counts = np.maximum(usable.sum(axis=1, keepdims=True), 1)
    kept = np.where(usable, table, 0.0)
    centred = np.where(usable, kept - kept.sum(axis=1, keepdims=True) / counts, 0.0)
    return np.where(abs(centred) > 1e-9 * abs(kept), centred, 0.0)
