"""Results as text for a terminal."""

import math
import shlex
from collections.abc import Sequence

from dgs import FileScore, Pages, RunSummary, Tuned
from dgs_core.export import format_score, in_words, score_rows
from dgs_core.plurals import counted
from dgs_core.records import BUILT_IN
from dgs_core.report.plain import printable
from dgs_core.report.words import DROPPED, spend
from dgs_core.store.history import EDITED


def table(rows: Sequence[Sequence[str]], indent: str = "") -> list[str]:
    rows = [[printable(cell).replace("\n", "\\n") for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    padded = ("  ".join(map(str.ljust, row, widths)) for row in rows)
    return [indent + line.rstrip() for line in padded]


def command(words: str, workspace: str | None) -> str:
    return f"dgs {words}" + (f" --workspace {shlex.quote(workspace)}" if workspace else "")


def describe_run(run: RunSummary, workspace: str | None, tuned: Tuned | None = None) -> str:
    writer = in_words(run.generator)
    failures = ", ".join(f"{count} {kind}" for kind, count in run.failures.items())
    samples = f"{run.samples} of {counted(run.budget, 'sample')}, {run.valid} valid"
    samples += f" ({failures}), " if failures else ", "
    lines = [
        f"Run {run.run_id} {run.status}. {run.message}",
        f"{run.task}, method {run.method}, programs by {writer}, sandbox {run.sandbox}"
        + (f", forked from {run.parent_run_id}" if run.parent_run_id else ""),
        ("" if run.generator == EDITED else samples)
        + (f"{counted(run.free_edits, 'free edit')}, " if run.free_edits else "")
        + counted(round(run.evaluations, 1), "evaluation"),
    ]
    if run.dropped:
        dropped = ", ".join(f"{count} {DROPPED[why]}" for why, count in run.dropped.items())
        lines.append(f"Not evaluated in full: {dropped}")
    if run.generator not in (BUILT_IN, EDITED):
        lines.append(f"{counted(run.llm_calls, 'LLM call')}, {spend(run.tokens, run.cost_usd)}")
        if run.tokens_at_most > (run.tokens or 0):
            at_most = spend(run.tokens_at_most, run.cost_usd_at_most)
            lines.append(f"With calls whose usage was not reported, at most {at_most}")
    lines += ["", *_against_given(tuned)] if tuned else _winner(run)
    lines += ["", f"Report: {run.report}"] if run.report else []
    return "\n".join([*lines, "", "Next:", *_next_commands(run, workspace)])


def _winner(run: RunSummary) -> list[str]:
    best = run.best
    if best is None:
        return []
    rows = [
        ("Higher is better", "best", "seed", "gain" if best.test_gains else ""),
        *score_rows(run, best),
    ]
    lines = ["", f"Best: {best.id}, from step {best.step}. {best.idea}"]
    lines += [f"File: {best.path}"] if best.path else []
    lines += ["", *table(rows, "  ")]
    lines += [f"It failed on {name}: {fail.message}" for name, fail in best.test_failures.items()]
    lines += ["", f"Warning: {best.warning}"] if best.warning else []
    return lines


def _next_commands(run: RunSummary, workspace: str | None) -> list[str]:
    if run.best:
        suggestions = [(f"lineage {run.run_id}", "how the best program came about")]
    else:
        suggestions = [(f"lineage {run.run_id} 0", "the first reply")] if run.samples else []
    if run.status == "running":
        suggestions.append((f"show {run.run_id}", "see how far it is"))
    elif run.samples == run.budget and run.status != "stopped":
        more = "" if run.generator == EDITED else f" --budget {2 * run.budget}"
        more += f" --max-evals {2 * math.ceil(run.evaluations)}" if run.free_edits else ""
        suggestions.append((f"resume {run.run_id}{more}", "search further"))
    else:
        remedy = "add a higher cap to go on" if run.status == "finished" else "go on from here"
        suggestions.insert(0, (f"resume {run.run_id}", remedy))
    suggestions.append(("ui", "the Prefect and MLflow pages"))
    return table([(command(words, workspace), f"# {why}") for words, why in suggestions], "  ")


def describe_tuned(tuned: Tuned) -> str:
    run, evaluations = tuned.run, counted(round(tuned.evaluations, 2), "evaluation")
    tried = f"Run {run.run_id} tried {counted(run.free_edits, 'version')} in {evaluations}."
    return "\n".join([f"{tried} {run.message}", *_against_given(tuned)])


def _against_given(tuned: Tuned) -> list[str]:
    run, before = tuned.run, tuned.test_scores_before
    tests = run.best.test_scores.items() if run.best else ()
    scores = [
        ("train", tuned.score, tuned.score_before),
        *((n, s, before.get(n)) for n, s in tests),
    ]
    shown = [(name, format_score(now), format_score(then)) for name, now, then in scores]
    lost = [
        name for name, now, then in scores[1:] if then is not None and (now is None or now < then)
    ]
    lines = [f"File: {tuned.path}", ""] if tuned.path else []
    lines += table([("Higher is better", "tuned", "before"), *shown], "  ")
    if tuned.score <= tuned.score_before:
        lines += ["", "No version beat yours, so the file holds your own constants."]
    elif lost:
        lines += ["", f"Warning: your own version does better on {', '.join(lost)}."]
    return lines


def list_runs(runs: Sequence[RunSummary]) -> str:
    if not runs:
        return "No runs yet. Start one with: dgs run tsp"
    heading = ("RUN", "STARTED (UTC)", "STATUS", "TASK", "METHOD", "GENERATOR", "SAMPLES", "BEST")
    rows = [
        (
            run.run_id,
            run.started[:16].replace("T", " "),
            run.status,
            run.task,
            run.method,
            run.generator,
            f"{run.samples}/{run.budget}",
            format_score(run.best.score) if run.best else "-",
        )
        for run in runs
    ]
    return "\n".join(table([heading, *rows]))


def describe_scores(scores: Sequence[FileScore]) -> str:
    lines = []
    for scored in scores:
        if scored.error:
            lines.append(f"{scored.file}: invalid ({scored.error.kind}). {scored.error.message}")
        else:
            lines.append(f"{scored.file}: {scored.score:.10g}")
        if len(scored.set_scores) > 1:
            lines += table([(name, format_score(s)) for name, s in scored.set_scores.items()], "  ")
        elif 1 < len(scored.instance_scores) <= 20:
            lines.append("  by instance: " + " ".join(f"{s:.8g}" for s in scored.instance_scores))
    return "\n".join(lines)


def describe_pages(pages: Pages, workspace: str | None) -> str:
    rows = [
        (name, page.url, f"sign in with {page.login}" if page.login else "")
        for name, page in (("Prefect", pages.prefect), ("MLflow", pages.mlflow))
    ]
    return "\n".join(
        [
            *table(rows),
            f"Runs made with --engine inline reach MLflow by: {command('mirror', workspace)}",
            f"To stop the servers: {command('stop', workspace)}",
        ]
    )
