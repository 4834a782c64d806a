"""Compares dgs-plus, at half the cost, with the best other method on each task.

    python -m benchmarks.half_cost [NAME...]

A name is one of `PLANS`, or that and a task, as in `bar-tsp`. Each of the latter is a study, and
resumes, in the usual workspace. The table covers the seeds that both sides have.
"""

import sys
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import NamedTuple

import dgs
from dgs.studies.record import StudyFolder, summarise
from dgs_core.analysis.intervals import paired_difference
from dgs_core.store.workspace import Workspace

# The best mean training score in the paper's studies; see docs/results.md.
BARS = {"tsp": "h3", "kp": "eoh", "obp": "h3", "asp": "eoh", "cvrp-aco": "hill-climb"}
FIRST_SEED = 200
TWO = ("tsp", "obp")


class Plan(NamedTuple):
    samples: int
    evaluations: int
    against: str | None
    tasks: tuple = tuple(BARS)
    seeds: int = 10
    method: str | None = "dgs-plus"
    changes: dict | None = None


def ablation(whole, tasks=TWO, **changes):
    return whole._replace(tasks=tasks, seeds=5, changes=changes)


A, B = Plan(100, 200, "half-samples"), Plan(400, 100, "half-evaluations")
PLANS = {
    "bar": Plan(200, 200, None, method=None),
    "half-samples": A._replace(against="bar"),
    "half-evaluations": B._replace(against="bar"),
    "equal-budget": Plan(200, 200, "bar", TWO),
    "control": A._replace(method="eoh-edits"),
    # Each part is taken away in the regime that it is there for.
    "no-edits": ablation(A, edits=[], operators=["m1", "m2", "e1", "e2"]),
    "no-tune": ablation(A, edits=["splice"], operators=["m1", "m2", "e1", "e2"]),
    "no-splice": ablation(A, edits=["tune"]),
    "no-racing": ablation(B, race_risk=0),
    "no-screening": ablation(B, ("obp", "asp"), encoder="ngrams"),
    "no-guidance": ablation(B, guided=False),
    "large": Plan(600, 600, "bar", TWO, seeds=3),
}


def finish(name, task):
    plan = PLANS[name]
    with TemporaryDirectory() as folder:
        file = Path(folder, f"{name}-{task}.toml")
        file.write_text(f'methods = ["{plan.method or BARS[task]}"]\n')
        dgs.study(
            file,
            tasks=[task],
            seeds=range(FIRST_SEED, FIRST_SEED + plan.seeds),
            budget=plan.samples,
            max_evals=plan.evaluations,
            set=plan.changes,
            engine="inline",
        )


def finished(name, task):
    workspace = Workspace()
    record = StudyFolder(workspace, f"{name}-{task}").read()
    cells = summarise(workspace, record, "", {}).cells if record else ()
    return {cell.seed: cell.run for cell in cells if cell.status == "finished"}


def difference(ours, theirs):
    found = paired_difference(ours, theirs)
    return f"{found.mean:+.3g} ({found.low:+.2g} to {found.high:+.2g})"


def row(name, task):
    rival = PLANS[name].against
    ours, theirs = finished(name, task), finished(rival, task)
    if len(seeds := sorted(ours.keys() & theirs.keys())) < 3:
        return None
    sides = [[side[seed] for seed in seeds] for side in (ours, theirs)]
    train = [[run.best.score for run in side] for side in sides]
    test = [[fmean(run.best.test_scores.values()) for run in side] for side in sides]
    spent = (
        f"{fmean(r.samples for r in sides[0]):.0f}, {fmean(r.evaluations for r in sides[0]):.0f}"
    )
    means = (f"{fmean(side):.6g}" for side in train)
    cells = name, task, rival, len(seeds), spent, *means, difference(*train)
    return f"| {' | '.join(map(str, cells))} | {difference(*test)} |"


def main(names):
    studies = [(name, task) for name, plan in PLANS.items() for task in plan.tasks]
    if unknown := set(names) - PLANS.keys() - {f"{name}-{task}" for name, task in studies}:
        sys.exit(f"Unknown: {', '.join(sorted(unknown))}. Choose from: {', '.join(PLANS)}.")
    for name, task in studies:
        if not names or name in names or f"{name}-{task}" in names:
            finish(name, task)
    print("| Study | Task | Against | Seeds | Spent | Train | Theirs | Difference | On test |")
    print("\n".join(filter(None, (row(*study) for study in studies if PLANS[study[0]].against))))


if __name__ == "__main__":
    main(sys.argv[1:])
