"""Runs an OpenEvolve evaluator, with its cascade."""

import math
import sys
from collections.abc import Callable, Collection, Mapping
from importlib import import_module
from itertools import takewhile
from numbers import Real
from pathlib import Path
from typing import Any

from dgs_evaluators.foreign.inside import common
from dgs_evaluators.foreign.inside.stand_ins import PACKAGE, EvaluationResult


def set_up(request: Mapping[str, Any]) -> common.Adapted:
    settings, module = request["settings"], import_module(f"{PACKAGE}.evaluator")
    sys.modules["evaluation_module"] = module  # the name that OpenEvolve gives it
    staged = (getattr(module, f"evaluate_stage{number}", None) for number in (1, 2, 3))
    stages: list[Any] = list(takewhile(callable, staged)) if settings["cascade_evaluation"] else []
    stages = stages[: len(settings["cascade_thresholds"]) + 1]
    keywords: dict[str, Any] = {}
    unused = list(settings["evaluator_args"])
    if not stages:
        if not callable(getattr(module, "evaluate", None)):
            raise common.refusal("It defines no evaluate. Add `def evaluate(program_path)`.")
        stages = [module.evaluate]
        keywords, unused = common.keywords_for(
            module.evaluate, request["options"], settings["evaluator_args"], skip=1
        )
    elif request["options"]:
        raise common.refusal("The stages of a cascade take no options. Leave them out.")

    def score(code: str, path: Path, begin_stage: Callable[[], None]) -> float:
        path.write_text(code, "utf-8")
        metrics: dict[str, Any] = {}
        so_far = math.nan
        for number, stage in enumerate(stages):
            if number:
                if not so_far >= settings["cascade_thresholds"][number - 1]:
                    break
                begin_stage()
            result = _as_result(stage(str(path), **keywords))
            metrics |= result.metrics
            so_far = _score(metrics, result, settings["feature_dimensions"])
        return so_far

    facts = {
        "stages": len(stages),
        "ignored": [f"evaluator.evaluator_args.{name}" for name in unused],
    }
    return common.Adapted(facts, score)


def _as_result(answer: Any) -> Any:
    """An evaluator may bring its own copy of `EvaluationResult`."""
    if isinstance(answer, Mapping):
        return EvaluationResult(dict(answer))
    if isinstance(getattr(answer, "metrics", None), Mapping):
        return EvaluationResult(dict(answer.metrics), getattr(answer, "artifacts", None) or {})
    raise common.refusal(f"The evaluator returned a {type(answer).__name__}, not a dict of metrics")


def _score(metrics: Mapping[str, Any], latest: Any, features: Collection[str]) -> float:
    """The score of all the metrics so far, unless the latest stage reports a failure."""
    if latest.metrics.get("timeout") is True:
        raise common.Verdict("timeout", "The evaluator reported that the program took too long")
    numbers = {
        name: float(value)
        for name, value in metrics.items()
        if isinstance(value, Real) and not isinstance(value, bool)
    }
    counted = [value for name, value in numbers.items() if name not in features and value == value]
    if metrics.get("combined_score") is not None:
        score = float(metrics["combined_score"])
    else:
        score = math.fsum(counted) / len(counted) if counted else math.nan
    # `"error": None` says that there was none.
    errors = [part["error"] for part in (latest.metrics, latest.artifacts) if "error" in part]
    errors = [error for error in errors if error is not None and error is not False and error != ""]
    if errors and (score == 0 or not counted):
        raise common.Verdict(
            "exception", f"The evaluator reported an error: {max(map(str, errors), key=len)}"
        )
    if not counted and "combined_score" not in metrics:
        raise common.refusal("The evaluator returned no metric that is a number")
    return score
