"""A study's tables and figures, each with a caption that says what it rests on."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from dgs_core.analysis import courses, standings
from dgs_core.analysis.figures import Images, draw_all
from dgs_core.analysis.formats import to_csv, to_latex, to_markdown
from dgs_core.analysis.intervals import FEWEST_PAIRS
from dgs_core.analysis.outcomes import Grid
from dgs_core.plurals import counted
from dgs_core.store.files import write_atomically, writing

# Only some studies have these, so an earlier analysis may have left them behind.
_OCCASIONAL = ("differences.*", "calibration.*", "forecasts.csv", "curves.csv", "curves-*.*")
_SUFFIXES = (".csv", ".md", ".tex", ".svg", ".png")


@dataclass(frozen=True)
class Findings:
    """An analysis before it is written. Only the tables that are short enough have captions."""

    grid: Grid
    note: str
    tables: dict[str, pd.DataFrame]
    captions: dict[str, str]
    figures: dict[str, Images]


@dataclass(frozen=True)
class Analysis:
    """`note` names the generator, and says how much of the study had finished.

    Attributes:
        report: The study's HTML file.
    """

    note: str
    tables: dict[str, pd.DataFrame]
    folder: Path
    files: tuple[str, ...]
    report: Path | None = None


def tables_of(grid: Grid) -> dict[str, pd.DataFrame]:
    samples, children = courses.sequences(grid), courses.forecasts(grid)
    return {
        "ranks": standings.ranks(grid),
        "scores": standings.scores(grid),
        "differences": standings.differences(grid),
        "operators": courses.operators(samples),
        "calibration": courses.calibration(children),
        "curves": courses.curves(grid),
        "sequences": samples,
        "usage": courses.usage(samples, courses.window_for(grid.budget)),
        "forecasts": children,
    }


def findings_of(grid: Grid) -> Findings:
    tables, note = tables_of(grid), _note(grid)
    return Findings(grid, note, tables, _captions(grid), draw_all(grid, tables, note))


def write_analysis(findings: Findings, folder: Path) -> Analysis:
    files = {name: text.encode() for name, text in _texts(findings)}
    for name, images in findings.figures.items():
        files |= {f"{name}.{suffix}": image for suffix, image in images.items()}
    for name, content in files.items():
        write_atomically(folder / name, content)
    for path in (path for pattern in _OCCASIONAL for path in folder.glob(pattern)):
        if path.name not in files and path.suffix in _SUFFIXES:
            with writing(path):
                path.unlink(missing_ok=True)
    return Analysis(findings.note, findings.tables, folder, tuple(files))


def _note(grid: Grid) -> str:
    done = len(grid.outcomes)
    partial = f" Partial: {done} of {grid.cells} cells are finished." if done < grid.cells else ""
    writer = grid.generator if grid.has_llm else "the built-in generator; no LLM was involved"
    parts = "; ".join(f"in {method}, {part}" for method, part in grid.inert.items())
    inert = f" That leaves inert: {parts}." if parts else ""
    samples = counted(grid.budget, "sample")
    return f"Study {grid.name}, {samples} a run.{partial} Programs by {writer}.{inert}"


def _texts(findings: Findings) -> Iterator[tuple[str, str]]:
    captions, note = findings.captions, findings.note
    for name, table in findings.tables.items():
        if table.empty:
            continue
        yield f"{name}.csv", to_csv(_labelled(table, findings.grid))
        if name in captions:
            yield f"{name}.md", to_markdown(table, f"{captions[name]} {note}")
            yield f"{name}.tex", to_latex(table, f"{captions[name]} {note}")


def _labelled(table: pd.DataFrame, grid: Grid) -> pd.DataFrame:
    """A CSV file has no place for a caption, so each row carries what matters of it."""
    labels = pd.DataFrame(index=table.index)
    labels["generator"] = grid.generator if grid.has_llm else "built-in (no LLM)"
    if grid.inert:
        # In the table of ranks, a task might be named `method` too.
        labels["inert"] = table[["method"]].iloc[:, 0].map(grid.inert)
    return pd.concat([table, labels], axis=1)


def _captions(grid: Grid) -> dict[str, str]:
    bases = ", ".join(
        f"{task} {len(standings.shared_seeds(grid, task))}"
        + ("" if grid.test_sets[task] else " (on its training set, for want of test sets)")
        for task in grid.tasks
    )
    return {
        "ranks": "Average rank of the seed means over each task's test sets; lower is better. "
        "A method with more failed winners on a set ranks behind one with fewer. "
        f"Seeds that all methods finished: {bases}.",
        "scores": "The winners' scores; higher is better. The figures cover the valid winners "
        "alone. An optimum or best known score is shown only for exactly these instances.",
        "differences": f"Score minus that of {grid.methods[0]} on the same seed, with a 95% paired "
        f"bootstrap interval, not corrected for the many comparisons. Below {FEWEST_PAIRS} pairs "
        "an interval is too narrow, and no difference counts as clear.",
        "operators": "Each operator's samples over all seeds, how many were valid, and how many "
        "improved on the best so far.",
        "calibration": "The surrogates' forecasts of children that they had not been trained on: "
        "mean signed and absolute error, and rank correlation within a run. The parents' mean "
        "score is the forecast to beat. Repeats and invalid children are only counted.",
    }
