"""`eval`: scores heuristics without searching."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, Literal

from msgspec import Struct

from dgs.api.searching import given_values
from dgs.attending import attended
from dgs_core.config import SandboxChoice, TestSets
from dgs_core.errors import InputError, unknown_name
from dgs_core.records import Evaluation, Failure
from dgs_core.reprs import brief_repr
from dgs_core.store.workspace import StrPath
from dgs_core.text_files import read_text


class FileScore(Struct, frozen=True):
    """One heuristic's result.

    Attributes:
        file: As it was named, or `seed`.
        score: The set's score; over several test sets, the mean of theirs.
        instance_scores: In each instance's own units, set after set.
    """

    file: str
    valid: bool
    score: float | None
    instance_scores: tuple[float, ...]
    set_scores: dict[str, float | None]
    error: Failure | None

    __repr__ = brief_repr("file valid score set_scores error")


@attended
def eval(
    task: StrPath,
    *files: StrPath,
    split: Literal["train", "test"] = "train",
    instances: Sequence[StrPath] | None = None,
    test_sets: TestSets | None = None,
    sandbox: SandboxChoice | None = None,
    timeout: float | None = None,
    set: Mapping[str, Any] | None = None,
) -> list[FileScore]:
    """Score each file, or else the task's seed, on a split or on `instances` files."""
    from dgs.equipment import open_bench, task_of
    from dgs_core.configure import to_settings
    from dgs_core.extraction import complete_program

    if split not in ("train", "test"):
        raise unknown_name("split", split, ["train", "test"])
    if instances and split == "test":
        raise InputError("--instances and --split both choose the instances. Give only one.")
    if test_sets and split != "test":
        raise InputError("--test-sets has no effect on the training set. Add --split test.")
    settings = to_settings(
        given_values(
            set,
            task=os.fspath(task),
            train=instances,
            test_sets=test_sets,
            sandbox=sandbox,
            timeout=timeout,
        )
    )
    texts = [(os.fspath(file), read_text(Path(file))) for file in files]
    loaded = task_of(settings)
    sets = [loaded.train] if split == "train" else loaded.test_sets(settings.test_sets)
    if not sets:
        raise InputError(f"{loaded.brief.name} has no test set. Use --split train or --instances.")
    scores = []
    with open_bench(loaded, settings.sandbox, trusted=not files) as bench:
        evaluators = {each.name: bench.evaluator(settings, each) for each in sets}
        for name, text in texts:
            program = complete_program(text, loaded.brief)
            results = {
                set_name: Evaluation(failure=program)
                if isinstance(program, Failure)
                else evaluator.evaluate(program.code)
                for set_name, evaluator in evaluators.items()
            }
            scores.append(_file_score(name, results))
        if not all(score.valid for score in scores):
            # So that a fault in the task is never blamed on a heuristic.
            bench.evaluator(settings).check_seed()
        return scores or [_file_score("seed", {n: e.check_seed() for n, e in evaluators.items()})]


def _file_score(file: str, results: Mapping[str, Evaluation]) -> FileScore:
    by_set = {name: result.score for name, result in results.items()}
    if failure := next((r.failure for r in results.values() if r.failure), None):
        return FileScore(file, False, None, (), by_set, failure)
    instance_scores = tuple(score for r in results.values() for score in r.instance_scores)
    mean = fmean(score for score in by_set.values() if score is not None)
    return FileScore(file, True, mean, instance_scores, by_set, None)
