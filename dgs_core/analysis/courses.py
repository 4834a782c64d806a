"""How the searches went: best-so-far curves, operators, and the surrogates' forecasts."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from dgs_core.analysis.outcomes import Forecast, Grid, Outcome

_MOST_POINTS = 1000
_PAIR = ["task", "method"]


def curves(grid: Grid) -> pd.DataFrame:
    """The best training score that each run had reached `at` so many samples, calls or dollars."""
    costs = [run.samples[-1].cost for run in grid.outcomes if run.samples]
    axes = ["samples", *(["calls"] if grid.has_llm else [])]
    # A sum is NaN if any price is unknown.
    axes += ["cost"] if grid.has_llm and sum(costs) > 0 else []
    parts = [
        _band(runs, by).assign(task=task, method=method, by=by)
        for by in axes
        for (task, method), runs in grid.runs.items()
    ]
    return pd.concat(parts, ignore_index=True)[[*_PAIR, "by", "at", "mean", "min", "max"]]


def _band(runs: Sequence[Outcome], by: str) -> pd.DataFrame:
    """It starts once every run has a valid program. A run that has ended keeps its best."""
    spent = [
        np.cumsum([not s.is_free for s in run.samples])
        if by == "samples"
        else np.array([getattr(s, by) for s in run.samples])
        for run in runs
    ]
    at = np.unique(np.concatenate(spent)).astype(float)
    at = at[np.linspace(0, len(at) - 1, min(len(at), _MOST_POINTS)).round().astype(int)]
    best = np.array(
        [
            np.array([None, *(s.best for s in run.samples)], float)[own.searchsorted(at, "right")]
            for run, own in zip(runs, spent, strict=True)
        ]
    )
    band = {"at": at, "mean": best.mean(axis=0), "min": best.min(axis=0), "max": best.max(axis=0)}
    return pd.DataFrame(band).dropna()


def sequences(grid: Grid) -> pd.DataFrame:
    """Every step's operator. `improved` marks a new best, other than a run's first valid one."""
    rows = []
    for (task, method), runs in grid.runs.items():
        for run in runs:
            before = None
            for number, step in enumerate(run.samples, 1):
                improved = before is not None and step.best != before
                facts = step.operator, step.score, step.is_valid, improved
                rows.append((task, method, run.seed, number, *facts))
                before = step.best
    columns = [*_PAIR, "seed", "sample", "operator", "score", "valid", "improved"]
    return pd.DataFrame(rows, columns=columns).astype({"score": float})


def operators(samples: pd.DataFrame) -> pd.DataFrame:
    """From `sequences`."""
    table = samples.groupby([*_PAIR, "operator"], sort=False).agg(
        samples=("sample", "size"), valid=("valid", "sum"), improved=("improved", "sum")
    )
    totals = table["samples"].groupby(_PAIR).transform("sum")
    table.insert(1, "share", table["samples"] / totals)
    return table.reset_index()


def window_for(budget: int) -> int:
    return max(5, budget // 10)


def usage(samples: pd.DataFrame, window: int) -> pd.DataFrame:
    """From `sequences`: each operator's share of the last `window` samples, over all seeds."""
    parts = []
    for (task, method), own in samples.groupby(_PAIR, sort=False):
        counts = own.groupby(["sample", "operator"]).size().unstack(fill_value=0)
        recent = counts.rolling(window, min_periods=1).sum()
        shares = recent.div(recent.sum(axis=1), axis=0).melt(value_name="share", ignore_index=False)
        parts.append(shares.reset_index().assign(task=task, method=method))
    return pd.concat(parts, ignore_index=True)[[*_PAIR, "sample", "operator", "share"]]


def forecasts(grid: Grid) -> pd.DataFrame:
    rows = [
        (task, method, run.seed, *forecast)
        for (task, method), runs in grid.runs.items()
        for run in runs
        for forecast in run.forecasts
    ]
    return pd.DataFrame(rows, columns=[*_PAIR, "seed", *Forecast._fields]).astype({"score": float})


def unseen(children: pd.DataFrame) -> pd.DataFrame:
    """Of `forecasts`, those that have a score and were new to the surrogates."""
    return children[children["score"].notna() & ~children["is_repeat"].astype(bool)]


def calibration(children: pd.DataFrame) -> pd.DataFrame:
    """From `forecasts`."""
    rows = []
    for (task, method), own in children.groupby(_PAIR, sort=False):
        new, repeats = unseen(own), int(own["is_repeat"].sum())
        errors = new["predicted"] - new["score"]
        rows.append(
            {
                "task": task,
                "method": method,
                "children": len(new),
                "repeats": repeats,
                "invalid": len(own) - len(new) - repeats,
                "bias": errors.mean(),
                "error": errors.abs().mean(),
                "parents_error": (new["parents"] - new["score"]).abs().mean(),
                "spearman": _spearman(new, "predicted"),
                "parents_spearman": _spearman(new, "parents"),
            }
        )
    return pd.DataFrame(rows)


def _spearman(children: pd.DataFrame, forecast: str) -> float:
    """Within each run, since pooling would credit a forecast for knowing which run it is in."""
    runs = [run[[forecast, "score"]] for _, run in children.groupby("seed")]
    found = [run.corr("spearman", min_periods=3).iloc[0, 1] for run in runs]
    return float(pd.Series(found or [math.nan]).mean())
