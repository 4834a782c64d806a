"""A scored pool and the searches on it, and the files that report them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import msgspec
import numpy as np

from dgs_core.errors import InputError
from dgs_core.offline.pool import Member
from dgs_core.offline.regret import Floats, simple_regret
from dgs_core.offline.result import RESULT_FILE, Design, GpUcbResult, LeftOut, PoolSummary
from dgs_core.store.files import write_atomically

FILES = (
    "regret.csv",
    "comparisons.csv",
    "choices.csv",
    "pool.csv",
    "regret.svg",
    "regret.png",
    RESULT_FILE,
)
_REASONS_SHOWN = 5


def check_size(programs: int, left_out: Sequence[LeftOut], design: Design) -> None:
    # With one program left there would be nothing to choose.
    needed = design.initial + 2
    if programs < needed:
        reasons = [f"\n  {each.source}: {each.error.message}" for each in left_out]
        raise InputError(
            f"The pool holds {programs} distinct usable programs, and {design.initial} initial "
            f"ones need at least {needed}. Add programs, or lower --initial."
            + (f" Left out: {len(reasons)}." if reasons else "")
            + "".join(reasons[:_REASONS_SHOWN])
        )


@dataclass(frozen=True)
class ScoredPool:
    """The valid programs, a row each.

    Attributes:
        instance_scores: Weighted as in a search, so that a row's mean is the program's score.
        origins: Whether each score was `recorded`, `cached` or `new`.
    """

    members: list[Member]
    scores: Floats
    instance_scores: Floats
    origins: list[str]
    left_out: list[LeftOut]

    def reveal(self, row: int) -> tuple[float, Floats]:
        return float(self.scores[row]), self.instance_scores[row]


@dataclass(frozen=True)
class Findings:
    """`revealed` holds, for each representation and start, the pool's rows in the order chosen."""

    design: Design
    pool: ScoredPool
    duplicates: int
    unprobed: int
    revealed: dict[str, list[list[int]]]

    @cached_property
    def regrets(self) -> dict[str, Floats]:
        return {
            name: simple_regret(self.pool.scores, rows, self.design.initial)
            for name, rows in self.revealed.items()
        }

    def pool_summary(self) -> PoolSummary:
        pool, best = self.pool, int(np.argmax(self.pool.scores))
        return PoolSummary(
            programs=len(pool.members),
            best_score=float(pool.scores[best]),
            best_source=pool.members[best].source,
            writers=dict(Counter(member.writer for member in pool.members).most_common()),
            scores_from=dict(Counter(pool.origins).most_common()),
            duplicates=self.duplicates,
            unprobed=self.unprobed,
            left_out=tuple(pool.left_out),
        )

    def write(self, result: GpUcbResult) -> None:
        import pandas as pd

        from dgs_core.analysis.formats import to_csv
        from dgs_core.offline.figure import draw

        tables = [
            result.table.reset_index(),
            result.comparison_table,
            pd.DataFrame(self._choices()),
            pd.DataFrame(self._programs()),
        ]
        contents = [to_csv(table).encode() for table in tables]
        images = draw(result)
        contents += [images["svg"], images["png"]]
        contents.append(msgspec.json.format(msgspec.json.encode(result)))
        for name, content in zip(FILES, contents, strict=True):
            write_atomically(Path(result.folder) / name, content)

    def _choices(self) -> list[dict[str, object]]:
        """The initial programs all stand at reveal 0."""
        ids = [member.id for member in self.pool.members]
        return [
            {
                "representation": name,
                "start": start,
                "reveal": (reveal := max(place + 1 - self.design.initial, 0)),
                "program": ids[row],
                "score": self.pool.scores[row],
                "regret": self.regrets[name][start, reveal],
            }
            for name, starts in self.revealed.items()
            for start, rows in enumerate(starts)
            for place, row in enumerate(rows)
        ]

    def _programs(self) -> list[dict[str, object]]:
        valid: list[dict[str, object]] = [
            {"program": m.id, "source": m.source, "writer": m.writer, "score": score, "error": None}
            for m, score in zip(self.pool.members, self.pool.scores, strict=True)
        ]
        return valid + [
            {"source": each.source, "error": f"{each.error.kind}: {each.error.message}"}
            for each in self.pool.left_out
        ]
