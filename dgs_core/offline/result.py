"""What the offline study is asked, and what it finds. Importing this loads no heavy library."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Any

from msgspec import Meta, Struct, to_builtins

from dgs_core.records import BUILT_IN, Failure
from dgs_core.reprs import brief_repr

if TYPE_CHECKING:
    import pandas as pd

RESULT_FILE = "result.json"
LEARNED, FROZEN, NGRAMS, BEHAVIOUR, RANDOM = "learned", "frozen", "ngrams", "behaviour", "random"
SETTINGS = ("task", "seed", "encoder", "sandbox", "timeout", "memory_mb", "train")


def bears_on_result(setting: str) -> bool:
    """The other settings belong to a search."""
    return setting in SETTINGS or setting.startswith(("options.", "surrogate."))


class Design(Struct, frozen=True):
    """Each of `starts` searches is given `initial` random programs, then chooses `reveals`."""

    starts: Annotated[int, Meta(ge=1, le=1000)] = 30
    reveals: Annotated[int, Meta(ge=1, le=500)] = 40
    initial: Annotated[int, Meta(ge=2, le=500)] = 5


class LeftOut(Struct, frozen=True):
    source: str
    error: Failure


class PoolSummary(Struct, frozen=True):
    """The distinct valid programs.

    Attributes:
        writers: How many each wrote: `built-in`, a model's name, `edit` or `unknown`.
        scores_from: How many scores were `recorded` by a run, `cached`, or `new`.
        duplicates: Programs that repeated another, and so count once.
        unprobed: Programs that gave no decision at all on the recorded states.
    """

    programs: int
    best_score: float
    best_source: str
    writers: dict[str, int]
    scores_from: dict[str, int]
    duplicates: int
    unprobed: int
    left_out: tuple[LeftOut, ...]


class Regret(Struct, frozen=True):
    """One representation's simple regret, as a mean over the starts. Lower is better.

    Attributes:
        curve: Before the first choice, and after each.
        mean: Over all the choices, so it rewards finding a good program early.
        found_best: The share of starts that revealed a program with the pool's best score.
    """

    representation: str
    curve: tuple[float, ...]
    mean: float
    final: float
    found_best: float


class Comparison(Struct, frozen=True):
    """The `mean` or `final` regret of `representation` minus that of `against`, start by start.

    Attributes:
        low: With `high`, the 95% interval. A single start has none.
        verdict: `lower`, which is better, `higher`, or `no clear difference`.
    """

    representation: str
    against: str
    regret: str
    difference: float
    low: float | None
    high: float | None
    verdict: str


class GpUcbResult(Struct, frozen=True):
    """A finished offline study.

    Attributes:
        design: As it ran: a small pool allows fewer reveals than were asked for.
        settings: All others that bear on the result, by their dotted names.
        folder: Holds `files`: the tables, the figure and this result.
    """

    study_id: str
    task: str
    sources: tuple[str, ...]
    encoder: str
    sandbox: str
    design: Design
    settings: dict[str, Any]
    pool: PoolSummary
    regrets: tuple[Regret, ...]
    comparisons: tuple[Comparison, ...]
    folder: str
    files: tuple[str, ...]

    __repr__ = brief_repr("study_id task encoder design folder")

    @property
    def table(self) -> pd.DataFrame:
        """Mean simple regret, by number of reveals (rows) and representation (columns)."""
        import pandas as pd

        curves = {regret.representation: regret.curve for regret in self.regrets}
        return pd.DataFrame(curves).rename_axis("reveals")

    @property
    def comparison_table(self) -> pd.DataFrame:
        import pandas as pd

        return pd.DataFrame(to_builtins(self.comparisons))

    @property
    def written_by(self) -> str:
        """Who wrote the pool, as the end of a sentence that begins "Programs"."""
        phrases = {
            BUILT_IN: "by the built-in generator",
            "edit": "edited by dgs",
            "unknown": "from files, writer unknown",
        }
        counts = self.pool.writers.items()
        return "; ".join(f"{count} {phrases.get(name, f'by {name}')}" for name, count in counts)
