"""Every action's acquisition value at one step, as CSV: MLflow's page shows that as a table."""

import csv
import io
from collections.abc import Iterable
from heapq import nlargest

from dgs_core.records import Action
from dgs_core.stages import Acquisition

_NUMBERS = ("value", "utility", "utility_bonus", "transition_bonus", "predicted_score")


def to_csv(table: Iterable[Acquisition]) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["operator", "parents", *_NUMBERS, "pending"])
    for row in table:
        numbers = [getattr(row, name) for name in _NUMBERS]
        writer.writerow([row.action.operator, " ".join(row.action.parents), *numbers, row.pending])
    return text.getvalue().encode()


def from_csv(data: bytes, *, best: int | None = None) -> list[Acquisition]:
    """All the rows in their order, or just the `best` few, best first."""
    _, *rows = csv.reader(io.StringIO(data.decode()))
    if best is not None:
        rows = nlargest(best, rows, key=lambda row: float(row[2]))
    return [
        Acquisition(
            Action(operator, tuple(parents.split())),
            **dict(zip(_NUMBERS, map(float, numbers), strict=True)),
            pending=pending == "True",
        )
        for operator, parents, *numbers, pending in rows
    ]
