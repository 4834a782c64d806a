"""Whether the winner can be trusted: a sentence, and the evidence set by set."""

from collections.abc import Iterator
from typing import NamedTuple

from dgs_core.export import format_score
from dgs_core.gains import Gain
from dgs_core.records import Evaluation
from dgs_core.report.page import Cell, Table
from dgs_core.report.words import duration
from dgs_core.store.history import SEED, History
from dgs_core.summary import Best, RunSummary


class Verdict(NamedTuple):
    tone: str
    headline: str
    detail: str = ""
    command: str = ""


def verdict_on(run: RunSummary) -> Verdict:
    best, is_running = run.best, run.status == "running"
    if best is None and is_running:
        return Verdict("open", "No valid program yet.")
    resume = "To finish the run:", f"dgs resume {run.run_id}"
    if best is None and run.status == "stopped":
        return Verdict("open", "It stopped before any program was valid.", *resume)
    if best is None:
        return Verdict("bad", "No program was valid, so there is nothing to ship.")
    if best.warning:
        return Verdict("bad", best.warning, "The search is still running." * is_running)
    untested = "The winner has not been tested on unseen instances."
    if is_running and not best.test_scores:
        return Verdict("open", untested, "The search is still running, and tests it at the end.")
    if is_running:
        return Verdict("open", "The winner's testing is not finished.", "The run is going on.")
    if run.status != "finished":
        headline = "The winner's testing is not finished." if best.test_scores else untested
        return Verdict("open", headline, *resume)
    if not best.test_scores:
        command = "dgs eval TASK best.py --split test"
        return Verdict("open", untested, "This run used no test sets. To test it:", command)
    gains = [best.test_gains.get(name) for name in best.test_scores]
    if all(gain and gain.low is not None for gain in gains):
        return Verdict(
            "good",
            "The winner beats the seed heuristic on unseen instances.",
            "On each test set, the 95% interval of its gain lies above zero.",
        )
    return Verdict(
        "open",
        "The winner passes every test set, but not every gain has an interval.",
        "An interval needs the seed's score, on a set of two or more instances.",
    )


def evidence(history: History, best: Best) -> Table:
    train = history.candidates[best.id].evaluation
    assert train, "A program with a score was evaluated"
    rows = [["Training", *_compared(history.started.seed_evaluation, train, None)]]
    for name, test in history.tested[best.id].items():
        seed = history.tested[SEED].get(name, Evaluation())
        label = "Test" if name == "test" else f"Test: {name}"
        rows.append([label, *_compared(seed, test, best.test_gains.get(name))])
    minimises = history.started.task.brief.minimise
    sign = "This task minimises, and its scores are negated" if minimises else "Scores are signed"
    header = "Instances", "Seed", "Winner", "Gain", "95% interval", "Better / same / worse"
    return Table(
        (*header, "Worst loss", "CPU: seed, winner"),
        rows,
        range(1, 8),
        f"{sign} so that higher is better. The winner was picked on the training set, which "
        "flatters it there. Better, same, worse and the worst loss are by instance. CPU time is "
        "one measurement of the whole set, with the task's own work.",
    )


def _compared(seed: Evaluation, winner: Evaluation, gain: Gain | None) -> Iterator[Cell | str]:
    for score in (seed.score, winner.score):
        yield Cell(format_score(score), "bad" if score is None else "")
    if seed.score is None or winner.score is None:
        yield from [""] * 5
        return
    mean = winner.score - seed.score
    percent = f" ({mean / abs(seed.score):+.1%})" if seed.score else ""
    is_clear = gain is not None and gain.low is not None and gain.low > 0
    yield Cell(f"{mean:+.4g}{percent}", "bad" if mean <= 0 else "good" if is_clear else "")
    yield f"{gain.low:+.4g} to {gain.high:+.4g}" if gain and gain.low is not None else ""
    changes = [a - b for a, b in zip(winner.instance_scores, seed.instance_scores, strict=True)]
    better, worse = sum(change > 0 for change in changes), sum(change < 0 for change in changes)
    yield f"{better:,} / {len(changes) - better - worse:,} / {worse:,}"
    yield f"{min(changes):+.4g}" if worse else "none"
    yield f"{duration(seed.cpu_seconds)}, {duration(winner.cpu_seconds)}"
