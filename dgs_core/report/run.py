"""A run's report. It needs neither NumPy nor a plotting library: the browser draws the charts."""

from collections.abc import Iterator, Sequence
from math import isnan

from dgs_core.analysis.outcomes import Forecast, outcome_of
from dgs_core.audit.lineage import ancestry
from dgs_core.audit.stored import StoredRun
from dgs_core.export import format_score
from dgs_core.plurals import counted
from dgs_core.report import provenance, tallies
from dgs_core.report.lineage import lineage_of, packed
from dgs_core.report.page import data_url, render
from dgs_core.report.verdict import evidence, verdict_on
from dgs_core.report.words import DROPPED, credit, spend, writer
from dgs_core.store.blobs import Blobs, blob_name
from dgs_core.store.events import Ended
from dgs_core.store.history import History
from dgs_core.store.journal import last_event
from dgs_core.summary import Best, RunSummary


def run_report(stored: StoredRun) -> str:
    history, run = stored.history, _summary(stored)
    candidates = list(history.candidates.values())
    outcome = outcome_of(history, run.task, run.method, run.seed)
    unseen = [f for f in outcome.forecasts if f.score is not None and not f.is_repeat]
    return render(
        "run.html",
        run=run,
        brief=history.started.task.brief,
        credit=credit(run.generator),
        inert="" if history.has_used_an_llm else outcome.inert,
        verdict=verdict_on(run),
        winner=run.best and _winner(stored, run.best),
        pictures=pictures_of(history, stored.blobs),
        lineages=[lineage_of(history, stored.blobs, [history.seed, *candidates])],
        operators=tallies.operators(outcome.samples),
        forecasts=unseen and packed([(candidates[f.sample - 1].id, f.predicted) for f in unseen]),
        accuracy=_accuracy(unseen, len(outcome.forecasts)),
        failures=tallies.failures(candidates),
        spend=" ".join(_spend(history, run)),
        models=tallies.models(history),
        stages=tallies.stages(run.seconds),
        origins=provenance.origins(history),
        settings=provenance.settings(history),
    )


def pictures_of(history: History, blobs: Blobs) -> list[tuple[str, str]]:
    """Captions and images. A run that was extended also holds its earlier winners' pictures."""
    pictures = []
    for title, program in (("Seed", history.seed), ("Winner", history.best)):
        if program and (name := history.pictures.get(program.id)):
            scores = program.evaluation.instance_scores if program.evaluation else ()
            caption = f"{title}: {format_score(scores[0])}" if scores else title
            pictures.append((caption, data_url(blobs.get(name), "image/png")))
    return pictures


def _summary(stored: StoredRun) -> RunSummary:
    history, folder = stored.history, stored.folder
    if history.ended:
        return history.summarise(history.ended.status, history.ended.summary.message)
    # It may have ended since its journal was read.
    if folder and (folder.is_locked() or isinstance(last_event(folder.journal), Ended)):
        return history.summarise("running", "This page shows it as it was when it was written.")
    return history.summarise("stopped", "The process was killed.")


def _winner(stored: StoredRun, best: Best) -> dict[str, object]:
    history = stored.history
    program = history.candidates[best.id]
    # The file on disk may have been edited, or hold the winner of before a resume.
    is_exported = history.ended and blob_name(stored.winner or b"") == history.ended.exported
    code = stored.winner if is_exported and stored.winner else history.text_of(program).encode()
    ancestors = len(ancestry(history, program)) - 1
    given = (c.score for c in history.candidates.values() if history.start_at(c.step))
    start = max((score for score in given if score is not None), default=None)
    return {
        "evidence": evidence(history, best),
        "code": code.decode(errors="replace"),
        "download": data_url(code, "text/x-python"),
        "origin": f"Written by {writer(best.generator)} at step {best.step}"
        + (f", with {counted(ancestors, 'ancestor')}." if ancestors else "."),
        "start": "" if start is None else format_score(start),
    }


def _accuracy(unseen: Sequence[Forecast], guided: int) -> str:
    if not guided:
        return "No surrogate chose a step of this run, so nothing was predicted."
    if not unseen:
        return "No guided step brought a new valid program, so no forecast can be judged."
    left_out = (
        f" Left out as repeats or for want of a score: {guided - len(unseen):,} of {guided:,}."
    )
    scored = [(f.predicted, f.parents, f.score) for f in unseen if f.score is not None]
    errors = [predicted - score for predicted, _, score in scored]
    plain = [abs(parents - score) for _, parents, score in scored if not isnan(parents)]
    rival = f" The parents' mean score, which needs no surrogate, was off by {_mean(plain):.3g}."
    return (
        f"Forecasts were off by {_mean([*map(abs, errors)]):.3g} on average, with a bias of "
        f"{_mean(errors):+.3g}.{rival if plain else ''}{left_out if guided > len(unseen) else ''}"
    )


def _mean(values: Sequence[float]) -> float:
    return sum(values) / max(len(values), 1)


def _spend(history: History, run: RunSummary) -> Iterator[str]:
    if not history.is_tuning:
        yield f"Samples: {run.samples:,} of {run.budget:,}."
    yield f"Evaluations: {round(run.evaluations, 1):,g}."
    if run.free_edits:
        yield f"Free edits, which take no sample: {run.free_edits:,}."
    if run.dropped:
        dropped = ", ".join(f"{number:,} {DROPPED[why]}" for why, number in run.dropped.items())
        yield f"Not evaluated in full: {dropped}."
    if history.is_tuning:
        return
    if not history.has_used_an_llm:
        yield "The built-in generator makes no LLM calls, and costs nothing."
        return
    yield f"{counted(run.llm_calls, 'LLM call')}: {spend(run.tokens, run.cost_usd)}."
    if run.unanswered_calls:
        yield f"{counted(run.unanswered_calls, 'attempt')} brought no reply."
    if run.tokens_at_most > (run.tokens or 0):
        at_most = spend(run.tokens_at_most, run.cost_usd_at_most)
        yield f"With calls whose usage was not reported, at most {at_most}."
    if run.parent_run_id:
        yield f"Calls that it inherited from run {run.parent_run_id} are not counted."
