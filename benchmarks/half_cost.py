"""Compares dgs-plus, at half the cost, with the best other method on each task.

    python -m benchmarks.half_cost [STUDY...]

The studies resume, in the usual workspace. The table covers the seeds that both sides have.
"""

import sys
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

import dgs
from dgs.studies.record import StudyFolder, summarise
from dgs_core.analysis.intervals import paired_difference
from dgs_core.store.workspace import Workspace

# The best mean training score in the paper's studies; see docs/results.md.
BARS = {"tsp": "h3", "kp": "eoh", "obp": "h3", "asp": "eoh", "cvrp-aco": "hill-climb"}
SEEDS = list(range(100, 110))
# Each study's method, tasks, samples and evaluations.
STUDIES = {
    **{f"bar-{task}": (method, [task], 200, 200) for task, method in BARS.items()},
    "half-samples": ("dgs-plus", list(BARS), 100, 200),
    "half-evaluations": ("dgs-plus", list(BARS), 400, 100),
    "equal-budget": ("dgs-plus", ["tsp", "obp"], 200, 200),
    "control": ("eoh-edits", list(BARS), 100, 200),
}


def finish(name):
    method, tasks, budget, max_evals = STUDIES[name]
    with TemporaryDirectory() as folder:
        file = Path(folder, f"{name}.toml")
        file.write_text(f'methods = ["{method}"]\n')
        dgs.study(
            file, tasks=tasks, seeds=SEEDS, budget=budget, max_evals=max_evals, engine="inline"
        )


def finished(name, task):
    workspace = Workspace()
    record = StudyFolder(workspace, name).read()
    cells = summarise(workspace, record, "", {}).cells if record else ()
    return {c.seed: c.run for c in cells if c.task == task and c.status == "finished"}


def difference(ours, theirs):
    found = paired_difference(ours, theirs)
    return f"{found.mean:+.3g} ({found.low:+.2g} to {found.high:+.2g})"


def row(task, name, rival):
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
    cells = name, task, STUDIES[rival][0], len(seeds), spent, *means, difference(*train)
    return f"| {' | '.join(map(str, cells))} | {difference(*test)} |"


def main(names):
    for name in names or STUDIES:
        finish(name)
    print("| Study | Task | Against | Seeds | Spent | Train | Theirs | Difference | On test |")
    pairs = [(task, name, f"bar-{task}") for name in STUDIES if "bar" not in name for task in BARS]
    pairs += [(task, "half-samples", "control") for task in BARS]
    print("\n".join(filter(None, (row(*pair) for pair in pairs))))


if __name__ == "__main__":
    main(sys.argv[1:])
