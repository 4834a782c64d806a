"""A study's analysis as its report shows it. The numbers are the analysis's own."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from dgs_core.analysis.figures import Images
from dgs_core.analysis.formats import cells, is_numeric
from dgs_core.analysis.report import Findings
from dgs_core.report.page import Cell, Table, data_url

_TONES = {"higher": "good", "lower": "bad"}


@dataclass(frozen=True)
class ShownAnalysis:
    """
    Attributes:
        by_task: Each long table, split into one for each task, under a heading.
        figures: As images, in which nothing can run.
    """

    ranks: Table
    by_task: dict[str, list[tuple[str, Table]]]
    captions: dict[str, str]
    figures: dict[str, str]


def shown_analysis(findings: Findings) -> ShownAnalysis:
    tables, captions = findings.tables, findings.captions
    by_task = {
        name: [_of_task(task, own) for task, own in tables[name].groupby("task", sort=False)]
        for name in captions
        if name != "ranks" and not tables[name].empty
    }
    figures = {name: _image(images) for name, images in findings.figures.items()}
    return ShownAnalysis(_ranks(tables["ranks"], captions["ranks"]), by_task, captions, figures)


def _ranks(ranks: pd.DataFrame, caption: str) -> Table:
    header, *texts = cells(ranks)
    numbers = ranks.iloc[:, 1:].to_numpy()
    firsts = numbers == numbers.min(axis=0)
    rows: list[list[Cell | str]] = [
        [method, *(Cell(text, "first" * bool(f)) for text, f in zip(own, first, strict=True))]
        for (method, *own), first in zip(texts, firsts, strict=True)
    ]
    return Table(header, rows, range(1, len(header)), caption)


def _of_task(task: str, own: pd.DataFrame) -> tuple[str, Table]:
    own = own.drop(columns="task").dropna(axis="columns", how="all")
    header, *texts = cells(own)
    rows: Sequence[Sequence[Cell | str]] = texts
    if "verdict" in own:
        tones = [_TONES.get(row[-1].split()[0], "quiet") for row in texts]
        rows = [[*row[:-1], Cell(row[-1], tone)] for row, tone in zip(texts, tones, strict=True)]
        found = Counter(tones)
        task += f": {found['good']} higher, {found['bad']} lower, {found['quiet']} unclear"
    numbers = [column for column, is_number in enumerate(is_numeric(own)) if is_number]
    return task, Table([title.replace("_", " ") for title in header], rows, numbers)


def _image(images: Images) -> str:
    """SVG is sharper, but grows with the number of points."""
    if len(images["svg"]) < 2 * len(images["png"]):
        return data_url(images["svg"], "image/svg+xml")
    return data_url(images["png"], "image/png")
