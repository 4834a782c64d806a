"""Scores the winners of `half_cost`'s larger runs on the whole test sets that others report on.

python -m benchmarks.published
"""

from fnmatch import fnmatch
from pathlib import Path
from statistics import fmean

from benchmarks.half_cost import finished
from dgs.equipment import open_bench
from dgs_core.configure import to_settings
from dgs_evaluators.loading import load_task

# The test sets over which a published figure is the mean.
SETS = {"tsp": "tsp50", "obp": "obp*"}


def rows(name):
    task = load_task(name)
    sets = [each for each in task.test_sets("full") if fnmatch(each.name, SETS[name])]
    with open_bench(task, "auto", trusted=True) as bench:
        evaluators = [bench.evaluator(to_settings({"task": name}), each) for each in sets]
        for plan in ("equal-budget", "large"):
            if runs := finished(plan, name).values():
                codes = [Path(run.best.path).read_text() for run in runs]
                tests = [fmean(each.evaluate(code).score for each in evaluators) for code in codes]
                spent = [fmean(run.samples for run in runs), fmean(run.evaluations for run in runs)]
                train = fmean(run.best.score for run in runs)
                yield (
                    f"| {name} | {len(runs)} | {spent[0]:.0f}, {spent[1]:.0f} | {train:.3f} | "
                    f"{fmean(tests):.3f} ({min(tests):.3f} to {max(tests):.3f}) |"
                )


if __name__ == "__main__":
    print("| Task | Seeds | Spent | Train | Test (worst to best) |")
    for name in SETS:
        print(*rows(name), sep="\n", flush=True)
