"""Reads a CSV file with one row for each operation.

It needs the columns job, machine, hours and due. These may be left out:

    week     Each week is scheduled apart from the others. Without it, the file is one instance.
    step     The operation's place in its job. Without it, a job's rows are in order.
    release  When the job can start; 0 without it.
    weight   The cost of each hour that the job is late; 1 without it.

A job's release, due time and weight need stand in only one of its rows.
"""

import csv
import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

NEEDED = ("job", "machine", "hours", "due")


class Operation(NamedTuple):
    job: str
    machine: str
    hours: float
    is_first: bool
    steps_left: int
    work_left: float
    release: float
    due: float
    weight: float


class Week(NamedTuple):
    """A job's operations follow one another in `operations`."""

    machines: list[str]
    operations: list[Operation]


class Row(NamedTuple):
    line: int
    cells: dict[str, str]
    delimiter: str

    def error(self, problem: str) -> ValueError:
        return ValueError(f"line {self.line}: {problem}")

    def text(self, column: str) -> str:
        if not self.cells.get(column):
            raise self.error(f"{column} is empty")
        return self.cells[column]

    def name(self, column: str) -> str:
        """`Drill` and `drill.` are one machine, however they were typed."""
        return unicodedata.normalize("NFKC", self.text(column)).casefold().removesuffix(".")

    def number(self, column: str, above: float = -math.inf) -> float:
        text = self.text(column)
        # The mark in 1,250 may set off thousands, and so may that in 1.250 beside semicolons.
        if re.fullmatch(rf"[1-9]\d?\d?[{'.,' if self.delimiter == ';' else ','}]\d\d\d", text):
            raise self.error(f"{column} {text!r} is ambiguous: leave out thousands separators")
        try:
            value = float(text.replace(",", "."))
        except ValueError:
            raise self.error(f"{column} must be a plain number, not {text!r}") from None
        if not above < value < math.inf:
            raise self.error(f"{column} cannot be {text}")
        return value


def _rows(path: Path) -> Iterator[Row]:
    """Those below the header, whose delimiter they share."""
    lines = path.read_text("utf-8-sig", "backslashreplace").splitlines(keepends=True)
    for skipped, line in enumerate(lines[:20]):
        for delimiter in ",;\t|":
            names = [name.strip(' "\n\t\xa0').lower() for name in line.split(delimiter)]
            if set(NEEDED) <= set(names):
                reader = csv.reader(
                    lines[skipped + 1 :], delimiter=delimiter, skipinitialspace=True
                )
                for cells in ([cell.strip() for cell in cells] for cells in reader):
                    named = dict(zip(names, cells, strict=False))
                    row = Row(skipped + 1 + reader.line_num, named, delimiter)
                    if any(cells[len(names) :]):
                        raise row.error("there are more cells than columns")
                    if any(cells) and not cells[0].startswith("# "):
                        yield row
                return
    raise ValueError(f"expected UTF-8 text with a header that names {', '.join(NEEDED)}")


def _of_job(rows: list[Row], column: str, default: float | None, above: float = -math.inf) -> float:
    if default is not None and column not in rows[0].cells:
        return default
    first, *others = [row for row in rows if row.cells.get(column)] or rows
    for row in others:
        if row.number(column) != first.number(column):
            raise row.error(f"{column} differs from the same job's on line {first.line}")
    return first.number(column, above)


def _operations(job: str, rows: list[Row]) -> Iterator[Operation]:
    if "step" in rows[0].cells:
        by_step: dict[float, Row] = {}
        for row in rows:
            if by_step.setdefault(row.number("step"), row) is not row:
                raise row.error(f"job {job} has step {row.text('step')} twice")
        rows = [by_step[step] for step in sorted(by_step)]
    terms = _of_job(rows, "release", 0), _of_job(rows, "due", None), _of_job(rows, "weight", 1, 0)
    hours = [row.number("hours", above=0) for row in rows]
    for step, row in enumerate(rows):
        left = len(rows) - step, sum(hours[step:])
        yield Operation(job, row.name("machine"), hours[step], step == 0, *left, *terms)


def read_weeks(path: Path) -> list[Week]:
    weeks: dict[str, dict[str, list[Row]]] = defaultdict(lambda: defaultdict(list))
    for row in _rows(path):
        weeks[row.name("week") if "week" in row.cells else ""][row.name("job")].append(row)
    listed = [
        [operation for job in sorted(jobs) for operation in _operations(job, jobs[job])]
        for jobs in weeks.values()
    ]
    return [Week(sorted({each.machine for each in week}), week) for week in listed]
